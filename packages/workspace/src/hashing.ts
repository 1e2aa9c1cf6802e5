import { createHash, hash } from "node:crypto";
import { createReadStream } from "node:fs";
import type { Hash } from "@evalfarm/protocol";

export function hashOf(content: Uint8Array | string): Hash {
  return hash("sha256", content);
}

/** @param highWaterMark bytes per read. Larger reads are faster for large files. */
export async function hashFile(path: string, highWaterMark?: number): Promise<Hash> {
  const sha256 = createHash("sha256");
  for await (const chunk of createReadStream(path, { highWaterMark })) sha256.update(chunk as Buffer);
  return sha256.digest("hex");
}
