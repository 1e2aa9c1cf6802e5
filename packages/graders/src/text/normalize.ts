import { truncate } from "@evalfarm/util";

/** Removes differences that a reader cannot see: outer whitespace, line endings and Unicode form. */
export function normalize(text: string): string {
  return text.replaceAll("\r\n", "\n").normalize("NFC").trim();
}

/** Shortens and quotes a user's text for a message. */
export function quote(text: string): string {
  return JSON.stringify(truncate(text, 80));
}
