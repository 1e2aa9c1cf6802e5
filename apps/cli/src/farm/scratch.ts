import { mkdir, mkdtemp, readdir, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { Owner } from "@evalfarm/sandbox";
import type { Defer } from "../cleanup.ts";

/** A temporary folder with mode 700, which keeps the sockets in it private. */
export async function scratchFolder(defer: Defer): Promise<string> {
  const folder = await mkdtemp(join(resolve(tmpdir()), "evalfarm-"));
  defer(() => rm(folder, { recursive: true, force: true }));
  return folder;
}

const CACHE = "evalfarm-cache-";

/** A worker's blob cache. Its name has the owner's id, so that a later worker can remove the cache of a killed one. */
export async function cacheFolder(defer: Defer): Promise<string> {
  const [temp, owner] = [resolve(tmpdir()), new Owner()];
  for (const name of await readdir(temp)) {
    if (!name.startsWith(CACHE) || !owner.isGone(name.slice(CACHE.length), false)) continue;
    // The folder may belong to another user.
    await rm(join(temp, name), { recursive: true, force: true }).catch(() => undefined);
  }
  const folder = join(temp, CACHE + owner.id);
  await mkdir(folder, { mode: 0o700 });
  defer(() => rm(folder, { recursive: true, force: true }));
  return folder;
}
