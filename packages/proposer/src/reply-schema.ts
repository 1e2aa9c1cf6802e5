import * as z from "zod";
import type { TextFiles } from "./files.ts";

const MAX_HYPOTHESIS_CHARS = 1000;
/** llama.cpp rejects a schema with a much higher `maxLength`. */
const MAX_NEW_CHARS = 1500;
const MIN_CHARS = 40;
/** Providers limit the size of a schema, and of its enums. */
const MAX_FILES = 8;
const MAX_LINES = 20;
const MAX_LINE_CHARS = 200;

export const ANY_EDITS = z.object({
  hypothesis: z.string().max(MAX_HYPOTHESIS_CHARS),
  edits: z.array(z.object({ path: z.string(), old: z.string(), new: z.string() })),
});

function replaceableLines(text: string, maxChars: number): string[] {
  const isReplaceable = (line: string): boolean =>
    line.trim() !== "" && line.length <= maxChars && text.indexOf(line) === text.lastIndexOf(line);
  return text
    .split(/\r?\n/, 10 * MAX_LINES)
    .filter(isReplaceable)
    .slice(0, MAX_LINES);
}

/**
 * A schema for one edit that replaces a line or appends to a file, in at most about `maxChars`.
 * Small models misquote passages and fail to stop, but any reply that fits this schema can be applied.
 */
export function oneShortEdit(files: TextFiles, maxChars: number): z.ZodType {
  const share = (part: number, max: number): number =>
    Math.floor(Math.max(MIN_CHARS, Math.min(max, part * maxChars)));
  const added = z.string().min(1).max(share(0.4, MAX_NEW_CHARS));
  const edits = [...files].map(([path, text]) =>
    z.object({
      path: z.enum([path]),
      old: z.enum(["", ...replaceableLines(text, share(0.3, MAX_LINE_CHARS))]),
      new: added,
    }),
  );
  const canList = edits.length > 0 && edits.length <= MAX_FILES;
  return z.object({
    hypothesis: z.string().min(1).max(share(0.3, MAX_HYPOTHESIS_CHARS)),
    edits: z
      .array(canList ? z.union(edits) : z.object({ path: z.string(), old: z.string(), new: added }))
      .min(1)
      .max(1),
  });
}
