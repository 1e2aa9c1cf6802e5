import { createHash } from "node:crypto";

/** The hash by which a Content Security Policy allows an inline script or style. */
export function cspHash(text: string): string {
  return createHash("sha256").update(text).digest("base64");
}
