import { LIMITS } from "./limits.ts";
import { type Excess, type ParseLimits, PARSED_BYTES } from "./parsed-size.ts";

/** Far above the nesting limit of one value, which is checked after parsing, when the error can name its case. */
const MAX_TEXT_DEPTH = 100 * LIMITS.nesting;

/** Checks a text against the parse limits, since `JSON.parse` has none. The text need not be valid, and may be JSONL. */
export function excessInJson(json: string, limits: ParseLimits = LIMITS): Excess | null {
  return json.length <= MAX_TEXT_DEPTH ? null : excessInJsonPieces([json], limits);
}

/** The same for a text in pieces, none of which ends inside a string. */
export function excessInJsonPieces(
  pieces: Iterable<string>,
  { entries, parsedBytes }: ParseLimits = LIMITS,
): Excess | null {
  const outerCommas: number[] = [];
  let commas = 0;
  let bytes = 0;
  for (const json of pieces) {
    for (let index = 0; index < json.length && bytes <= parsedBytes; index += 1) {
      const character = json[index];
      if (character === '"') {
        index = endOfString(json, index) - 1;
      } else if (character === ",") {
        commas += 1;
        if (commas >= entries) return "wide";
        bytes += PARSED_BYTES.value;
      } else if (character === "[" || character === "{") {
        if (outerCommas.push(commas) > MAX_TEXT_DEPTH) return "deep";
        commas = 0;
        bytes += PARSED_BYTES.container;
      } else if (character === "]" || character === "}") {
        commas = outerCommas.pop() ?? 0;
      }
    }
  }
  return bytes > parsedBytes ? "large" : null;
}

/** Not a regular expression, which would overflow its stack on a long string full of escapes. */
export function endOfString(json: string, opening: number): number {
  for (let quote = json.indexOf('"', opening + 1); quote >= 0; quote = json.indexOf('"', quote + 1)) {
    let backslashes = 0;
    while (json[quote - backslashes - 1] === "\\") backslashes += 1;
    if (backslashes % 2 === 0) return quote + 1;
  }
  return json.length;
}
