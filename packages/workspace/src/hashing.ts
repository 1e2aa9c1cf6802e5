import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import type { Hash } from "@evalfarm/protocol";

export function hashOf(content: Uint8Array | string): Hash {
  return createHash("sha256").update(content).digest("hex");
}

/** @param highWaterMark bytes per read. Larger reads are faster for large files. */
export async function hashFile(path: string, highWaterMark?: number): Promise<Hash> {
  const hash = createHash("sha256");
  for await (const chunk of createReadStream(path, { highWaterMark })) hash.update(chunk as Buffer);
  return hash.digest("hex");
}
