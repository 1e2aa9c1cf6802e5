const SIGNATURES: readonly [type: string, start: RegExp][] = [
  ["image/png", /^\x89PNG/],
  ["image/jpeg", /^\xff\xd8\xff/],
  ["image/gif", /^GIF8[79]a/],
  ["image/webp", /^RIFF.{4}WEBP/s],
  ["application/pdf", /^%PDF-/],
];

/** The type of an attachment, by its content, since providers refuse one whose stated type is wrong. */
export function mediaTypeOf(content: Uint8Array): string | undefined {
  const start = String.fromCharCode(...content.subarray(0, 12));
  return SIGNATURES.find(([, signature]) => signature.test(start))?.[0];
}
