import { formatBytes, formatCount } from "./format.ts";
import { LIMITS } from "./limits.ts";

// A parser takes many times a text's size for tiny values, and cannot be stopped. So each text is weighed before it.

/** About what each takes in memory, beside its text. docs/limits.md lists them. */
export const PARSED_BYTES = {
  value: 16,
  /** A list, an object or a table's row. */
  container: 64,
  /** A comment, a control character or a reference such as `&lt;`. */
  xmlDetail: 32,
  xmlAttribute: 64,
  xmlElement: 256,
  /** A scalar or a mark such as `-` or `:`. */
  yamlToken: 256,
} as const;

export interface ParseLimits {
  entries: number;
  parsedBytes: number;
}

/** Past the limit on nesting, on the entries of one list or object, or on the parsed size. */
export type Excess = "deep" | "wide" | "large";

/** The rest of a sentence that starts with what was read. */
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
