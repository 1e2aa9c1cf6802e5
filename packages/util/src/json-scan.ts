import { LIMITS } from "./limits.ts";
import { type Excess, type ParseLimits, PARSED_BYTES } from "./parsed-size.ts";

/** Far past the limit on a value, which is checked later and can name its case. */
const DEEPEST_TEXT = 100 * LIMITS.nesting;

/** `JSON.parse` has no limits of its own. The text need not be valid, and may be several lines of JSON. */
export function excessInJson(json: string, { entries, parsedBytes }: ParseLimits = LIMITS): Excess | null {
  if (json.length <= DEEPEST_TEXT) return null;
  const outerCommas: number[] = [];
  let commas = 0;
  let bytes = 0;
  for (let index = 0; index < json.length && bytes <= parsedBytes; index += 1) {
    const character = json[index];
    if (character === '"') {
      index = endOfString(json, index) - 1;
    } else if (character === ",") {
      commas += 1;
      if (commas >= entries) return "wide";
      bytes += PARSED_BYTES.value;
    } else if (character === "[" || character === "{") {
      if (outerCommas.push(commas) > DEEPEST_TEXT) return "deep";
      commas = 0;
      bytes += PARSED_BYTES.container;
    } else if (character === "]" || character === "}") {
      commas = outerCommas.pop() ?? 0;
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
