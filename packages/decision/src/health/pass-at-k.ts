import type { RunHealth } from "@evalfarm/protocol";
import type { Scores } from "../scores/tally.ts";
import { groupBy } from "@evalfarm/util";

const MAX_K = 10;

type PassAtK = Pick<RunHealth, "pass_at_k" | "pass_hat_k">;

/** The hypergeometric probability that `k` attempts drawn from `total` all come from a given subset of size `some`. */
function probabilityAllFrom(some: number, total: number, k: number): number {
  let probability = 1;
  for (let drawn = 0; drawn < k; drawn++) probability *= Math.max(0, some - drawn) / (total - drawn);
  return probability;
}

/** The mode, or 0 for an empty list. The larger count wins a tie, since errors only ever remove attempts. */
function mode(counts: readonly number[]): number {
  const groups = [...groupBy(counts, (count) => count).values()];
  return groups.sort((a, b) => b.length - a.length || b[0] - a[0])[0]?.[0] ?? 0;
}

/**
 * The unbiased estimators of pass@k (any of k attempts passes) and pass^k (all do), averaged over the cases with at
 * least k assessed attempts.
 */
export function passAtK(measurement: Scores): PassAtK {
  const counts = measurement.map(({ moments }) => moments.count).filter((count) => count > 0);
  const largest = Math.min(MAX_K, mode(counts));
  const result: PassAtK = { pass_at_k: {}, pass_hat_k: {} };
  for (let k = 1; k <= largest; k++) {
    let [enough, all, none] = [0, 0, 0];
    for (const { statuses, moments } of measurement) {
      const [passed, count] = [statuses.passed ?? 0, moments.count];
      if (count < k) continue;
      enough += 1;
      all += probabilityAllFrom(passed, count, k);
      none += probabilityAllFrom(count - passed, count, k);
    }
    result.pass_hat_k[k] = all / enough;
    // pass@1 equals pass^1, and must not differ from it by rounding.
    result.pass_at_k[k] = (k === 1 ? all : enough - none) / enough;
  }
  return result;
}
