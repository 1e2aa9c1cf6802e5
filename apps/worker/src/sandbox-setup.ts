import { createHash, randomUUID } from "node:crypto";
import { lstatSync, readdirSync, readlinkSync, statSync } from "node:fs";
import { join } from "node:path";
import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import type { Hash, Mount } from "@evalfarm/protocol";

const MAX_ENTRIES = 200_000;
const ENTRIES_PER_TURN = 200;

/** A line for each path, with the times that any write changes. Reading the files themselves could take hours. */
function* stampsOf(path: string, stat = statSync): Generator<string> {
  try {
    const stats = stat(path);
    if (stats.isSymbolicLink()) yield JSON.stringify([path, readlinkSync(path)]);
    else if (!stats.isDirectory()) yield JSON.stringify([path, stats.size, stats.mtimeMs, stats.ctimeMs]);
    else {
      yield JSON.stringify([path, stats.mode]);
      for (const name of readdirSync(path).sort()) yield* stampsOf(join(path, name), lstatSync);
    }
  } catch {
    // What this user cannot read, a sandbox cannot either.
    yield JSON.stringify([path]);
  }
}

/** Hashes the state of a sandbox's mounts with the worker's own `choices`. Mounts too large to list never match. */
export async function hashSandboxSetup(mounts: readonly Mount[], choices: unknown): Promise<Hash> {
  const hash = createHash("sha256").update(JSON.stringify(choices));
  let entries = 0;
  for (const { source } of mounts) {
    for (const stamp of stampsOf(source)) {
      if (++entries > MAX_ENTRIES) return hash.update(randomUUID()).digest("hex");
      if (entries % ENTRIES_PER_TURN === 0) await yieldToEventLoop();
      hash.update(stamp);
    }
  }
  return hash.digest("hex");
}
