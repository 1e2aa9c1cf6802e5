import { formatBytes, formatCount } from "./format.ts";
import { LIMITS } from "./limits.ts";

/**
 * The approximate memory that each parsed value takes, besides its text. Tiny values take many times their size,
 * and a parser cannot be interrupted, so each text's parsed size is estimated first. `npm run docs` prints these.
 */
export const PARSED_BYTES = {
  value: 16, // An entry of a list or object, or a table cell
  container: 64, // A list, an object or a table row
  xmlDetail: 32, // An XML comment, control character or reference
  xmlAttribute: 64, // An XML attribute
  xmlElement: 256, // An XML element
  yamlToken: 256, // A YAML scalar, or a mark such as `-` or `:`
} as const;

export interface ParseLimits {
  entries: number;
  parsedBytes: number;
}

/** Which limit a text exceeds: `nesting`, `entries` or `parsedBytes`. */
export type Excess = "deep" | "wide" | "large";

/** The end of an error message, which the caller starts with the input's name. */
export function describeExcess(excess: Excess): string {
  switch (excess) {
    case "deep":
      return `is nested too deeply. Use at most ${LIMITS.nesting} levels`;
    case "wide":
      return `has over ${formatCount(LIMITS.entries)} entries in one list, object, row or element. Split it`;
    case "large":
      return `holds too many values, which would take over ${formatBytes(LIMITS.parsedBytes)} once parsed. Split it`;
  }
}
