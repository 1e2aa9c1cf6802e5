import type { Finding, RunState } from "@evalfarm/protocol";
import { pluralize } from "@evalfarm/util";
import { finding } from "./finding.ts";

export function graderFlips(twice: RunState["graded_twice"]): Finding[] {
  if (!twice?.flipped.length) return [];
  const message = `The grader changed its verdict on ${twice.flipped.length} of ${pluralize(twice.outputs, "output")} when it graded them again. Make its statements or its code leave no room for doubt before you climb on it.`;
  return [finding("grader_flips", "warning", message, twice.flipped)];
}
