import type { Change, Interval, Measure, MetricChange, TestedSlice } from "@evalfarm/protocol";
import { sum } from "@evalfarm/util";
import { type Pair, pairUp } from "../scores/comparison.ts";
import { hasLeftOut } from "../scores/left-out.ts";
import type { ScoreTally, Scores } from "../scores/tally.ts";
import { holmAdjusted } from "../stats/holm.ts";
import {
  type GroupedValue,
  SIGNIFICANCE_LEVEL,
  clustersOf,
  differenceInterval,
  withoutRounding,
} from "../stats/intervals.ts";
import { skewAwareInterval } from "../stats/metric-interval.ts";
import { scoreChangeInterval } from "../stats/score-intervals.ts";
import { signFlipTest } from "../stats/sign-flip.ts";
import { largestSlices } from "./breakdown.ts";
import {
  type PairedValue,
  indexByName,
  isBounded,
  isScoredIn,
  namesIn,
  pairedValues,
} from "./paired-values.ts";

/** A change with its signs turned so that a rise is an improvement. */
export type Gain = Pick<Change, "delta" | "rose" | "fell" | "p_rise" | "p_fall">;

/** One measure, compared between two versions. */
export interface Reading {
  measure: Measure;
  values: PairedValue[];
  /** Each case's improvement, in the order of `values`. */
  gains: GroupedValue[];
  change: MetricChange;
  gain: Gain;
  /** The one-sided 95% bounds on the mean improvement. Null if there are too few cases for any. */
  gainBounds: Interval | null;
}

export function readMeasure(pairs: readonly Pair<ScoreTally>[], measure: Measure): Reading {
  const values = pairedValues(pairs, measure);
  const bounded = isBounded(
    measure,
    pairs.map(({ before }) => before),
  );
  const largest = values.reduce(
    (max, { before, after }) => Math.max(max, Math.abs(before.mean), Math.abs(after.mean)),
    0,
  );
  // Rounding errors are relative, and a metric can be of any size. Dividing by a power of two adds none.
  const scale = bounded || largest === 0 ? 1 : 2 ** Math.ceil(Math.log2(largest));
  const differences = values.map(({ pair, before, after }) => ({
    group: pair.before.group,
    value: withoutRounding((after.mean - before.mean) / scale),
  }));
  const clusters = clustersOf(differences);
  const cases = Math.max(1, values.length);
  const baseline_mean = sum(values, ({ before }) => before.mean) / cases;
  const hasScores = values.some(
    ({ pair }) => isScoredIn(pair.before, measure) || isScoredIn(pair.after, measure),
  );
  const intervalAt = (level: number, factor: number): Interval | null => {
    const interval = !bounded
      ? skewAwareInterval(clusters, level)
      : hasScores
        ? scoreChangeInterval(clusters, baseline_mean, level)
        : differenceInterval(clusters, level);
    return interval && (interval.map((end) => end * factor || 0).sort((a, b) => a - b) as Interval);
  };
  const change = {
    ...measure,
    cases: values.length,
    baseline_mean,
    mean: sum(values, ({ after }) => after.mean) / cases,
    delta: withoutRounding(sum(differences, ({ value }) => value) / cases) * scale,
    delta_interval_95: intervalAt(0.975, scale),
    rose: differences.filter(({ value }) => value > 0).length,
    fell: differences.filter(({ value }) => value < 0).length,
    ...signFlipTest(clusters.map(({ score }) => score)),
  };
  const toGain = measure.direction === "max" ? scale : -scale;
  const { delta, rose, fell, p_rise, p_fall } = change;
  return {
    measure,
    values,
    gains: differences.map(({ group, value }) => ({ group, value: value * toGain })),
    change,
    gain: toGain > 0 ? change : { delta: -delta, rose: fell, fell: rose, p_rise: p_fall, p_fall: p_rise },
    gainBounds: intervalAt(0.95, toGain),
  };
}

/** The pairs under the name of each check, metric or tag. A lone check is left out, since it is the score. */
export function pairsByName<Paired extends Pair<ScoreTally>>(
  pairs: readonly Paired[],
  kind: Measure["kind"],
): Map<string, Paired[]> {
  const index = indexByName(pairs, ({ before }) => namesIn(before, kind));
  return kind === "check" && index.size === 1 ? new Map() : index;
}

/**
 * The p-value of a change that must also hold where it is least flattered: with the leader's errors as failures, and
 * with a metric's missing values at either extreme, since which way is better is not known.
 */
function cautiousPValue(
  change: MetricChange,
  pairs: readonly Pair<ScoreTally>[],
  whole: [Scores, Scores],
): number {
  const { kind, name, delta } = change;
  const [trailing, leading] = delta > 0 ? whole : [whole[1], whole[0]];
  const others: MetricChange[] = [];
  if (kind === "metric") others.push(readMeasure(pairs, { kind, name, direction: "min" }).change);
  if (change.p_value <= SIGNIFICANCE_LEVEL && leading.some(hasLeftOut)) {
    const counted = readMeasure(pairUp(trailing, leading, "failed"), { kind, name, direction: "max" }).change;
    others.push({ ...counted, delta: delta > 0 ? counted.delta : -counted.delta });
  }
  return Math.max(change.p_value, ...others.map((other) => (other.delta * delta > 0 ? other.p_value : 1)));
}

/**
 * Compares each check, metric and tag between two versions. They are for reading, so only those that survive a
 * correction for their number are marked.
 * @param comparisons how many such comparisons are shown together.
 */
export function compareSlices(before: Scores, after: Scores, comparisons = 1): TestedSlice[] {
  const pairs = pairUp(before, after);
  const tested = (["check", "metric", "tag"] as const).flatMap((kind) =>
    largestSlices(pairsByName(pairs, kind)).flatMap(([name, own]) => {
      const { change } = readMeasure(own, { kind, name, direction: "max" });
      return change.cases > 0 ? { change, p: cautiousPValue(change, own, [before, after]) } : [];
    }),
  );
  const adjusted = holmAdjusted(tested.map(({ p }) => p));
  return tested.map(({ change: { direction: _, ...change }, p }) => {
    const p_adjusted = Math.min(1, comparisons * (adjusted.get(p) ?? 1));
    const marked = change.delta > 0 ? "higher" : "lower";
    return { ...change, p_adjusted, verdict: p_adjusted <= SIGNIFICANCE_LEVEL ? marked : "within_noise" };
  });
}
