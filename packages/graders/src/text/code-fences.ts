import { normalize } from "./normalize.ts";

const FENCE = /^ {0,3}(?:`{3,}|~{3,})[^`]*$/;
const INLINE_BLOCK = /^```(?:json\b)?([^`]*)```$/i;

/**
 * The content of an output's only Markdown code block, and whether the block is the whole output.
 * Null if there is no block, or more than one: picking one of several would be a guess.
 */
export function fencedBlock(output: string): { content: string; isWholeOutput: boolean } | null {
  const text = normalize(output);
  if (!text.includes("```") && !text.includes("~~~")) return null;
  const lines = text.split("\n");
  const [start, end, third] = lines.flatMap((line, index) => (FENCE.test(line) ? index : []));
  if (start === undefined || end === undefined) {
    const content = INLINE_BLOCK.exec(text)?.[1];
    return content === undefined ? null : { content: content.trim(), isWholeOutput: true };
  }
  if (third !== undefined) return null;
  const content = lines.slice(start + 1, end).join("\n");
  return { content: content.trim(), isWholeOutput: start === 0 && end === lines.length - 1 };
}

/** The part of an output to parse as JSON. Valid JSON never has a fence at the start of a line, so bare JSON is left whole. */
export function jsonTextOf(output: string): string {
  return fencedBlock(output)?.content ?? output;
}
