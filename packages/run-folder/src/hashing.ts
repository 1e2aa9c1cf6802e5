import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import type { Hash } from "@evalfarm/protocol";
import { MIB } from "@evalfarm/util";

export function hashOf(content: Uint8Array | string): Hash {
  return createHash("sha256").update(content).digest("hex");
}

/** As a page's policy names a script or a style. */
export function policyDigest(text: string): string {
  return createHash("sha256").update(text).digest("base64");
}

export async function hashOfFile(path: string): Promise<Hash> {
  const hash = createHash("sha256");
  for await (const chunk of createReadStream(path, { highWaterMark: MIB })) hash.update(chunk as Buffer);
  return hash.digest("hex");
}
