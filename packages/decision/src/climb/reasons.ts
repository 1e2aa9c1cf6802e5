import type { CostChange, Rules } from "@evalfarm/protocol";
import { type Pair, listIds } from "../scores/comparison.ts";

// The wording that the `paired` and `strict` rules share.

export const OVERFIT = "the tuning rate rose and the held-out rate did not";
export const NO_GAIN = "the tuning rate did not rise";
export const CHOSEN_ON_HELD_OUT =
  "The held-out cases took part in choosing what to keep, so their figure may flatter the result.";

/** For a reason that is true only with errors counted as failures. */
export function withErrorsFailed(reason: string): string {
  return `with its errors counted as failures, ${reason}`;
}

export function brokenSuite(broken: readonly Pair[]): string {
  return `regression cases that always passed now fail: ${listIds(broken.map(({ before }) => before))}`;
}

export function unknownCost({ objective }: Rules): string {
  return `an attempt reported no ${objective}, or the ${objective} rose from zero`;
}

export function costRatio({ ratio }: CostChange, { objective, max_cost_ratio }: Rules): string {
  return `${objective} is ${ratio.toFixed(3)}× the baseline's, and max_cost_ratio is ${max_cost_ratio}`;
}
