import { createWriteStream, existsSync } from "node:fs";
import { chmod, mkdir, rm, symlink } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import type { SnapshotContent } from "../sandbox.ts";
import type { SnapshotStore } from "../snapshot-cache.ts";
import { foldersOf } from "../tree-tar.ts";

/** Keeps each snapshot in a folder that the sandbox's user can read, inside one that only we can enter. */
export function folderStore(root: string): SnapshotStore {
  let created = 0;
  const remove = (location: string): Promise<void> => rm(location, { recursive: true, force: true });
  return {
    has: (location) => Promise.resolve(existsSync(location)),
    remove,
    async fill(content, signal) {
      const location = join(root, String((created += 1)));
      await write(content, location, signal).catch(async (error: unknown) => {
        await remove(location);
        throw error;
      });
      return location;
    },
  };
}

/** Sets each mode with chmod, so that the umask does not affect it. */
async function write(content: SnapshotContent, location: string, signal: AbortSignal): Promise<void> {
  for (const folder of ["", ...foldersOf(content.tree)]) {
    await mkdir(join(location, folder));
    await chmod(join(location, folder), 0o755);
  }
  for (const entry of content.tree) {
    const path = join(location, entry.path);
    if (entry.kind === "link") await symlink(entry.target, path);
    if (entry.kind !== "file") continue;
    await pipeline(content.open(entry), createWriteStream(path, { flags: "wx" }), { signal });
    await chmod(path, entry.executable ? 0o755 : 0o644);
  }
}
