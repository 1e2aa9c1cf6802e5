import tCdf from "@stdlib/stats-base-dists-t-cdf";
import { groupBy } from "@evalfarm/util";
import { type Pair, withoutRounding } from "./comparison.ts";
import { sum } from "./intervals.ts";

function meanOf(values: readonly number[]): number {
  return sum(values, (value) => value) / values.length;
}

/** By how much each repeat of one version was slower than its cases usually are. */
function slownessOfRepeats(pairs: readonly Pair[], which: keyof Pair): number[] {
  const excesses = pairs.flatMap((pair) => {
    const usual = meanOf([...pair.before.durations.values(), ...pair.after.durations.values()]);
    return [...pair[which].durations].map(([repeat, duration]) => ({ repeat, excess: duration - usual }));
  });
  return [...groupBy(excesses, ({ repeat }) => repeat).values()].map((ofRepeat) =>
    meanOf(ofRepeat.map(({ excess }) => excess)),
  );
}

/**
 * A busy machine or provider slows all the cases of a run together, so they are no independent
 * witnesses. This is a one-sided t test with each repeat as one. Null without two on each side.
 */
export function chanceOfQuickerRuns(pairs: readonly Pair[]): number | null {
  const [before, after] = [slownessOfRepeats(pairs, "before"), slownessOfRepeats(pairs, "after")];
  if (before.length < 2 || after.length < 2) return null;
  const squares = (values: number[]): number => sum(values, (value) => (value - meanOf(values)) ** 2);
  const freedom = before.length + after.length - 2;
  const variance = ((squares(before) + squares(after)) / freedom) * (1 / before.length + 1 / after.length);
  const change = withoutRounding(meanOf(after) - meanOf(before));
  return change === 0 ? 1 : tCdf(change / Math.sqrt(variance), freedom);
}
