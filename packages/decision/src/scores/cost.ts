import { type CostChange, type Interval, type Rules, isSaving } from "@evalfarm/protocol";
import { UserError, groupBy, sum } from "@evalfarm/util";
import tCdf from "@stdlib/stats-base-dists-t-cdf";
import { cachedTQuantile, clustersOf, withoutRounding } from "../stats/intervals.ts";
import { signFlipTest } from "../stats/sign-flip.ts";
import { type Pair, side } from "./comparison.ts";
import type { CaseTally, Measurement, MetricTotal } from "./tally.ts";

function meanOf(values: readonly number[]): number {
  return sum(values, (value) => value) / values.length;
}

/** For each repeat of one version, the mean of its durations minus each case's mean over both versions. */
function excessDurations(pairs: readonly Pair[], which: keyof Pair): number[] {
  const excesses = pairs.flatMap((pair) => {
    const usual = meanOf([...pair.before.durations.values(), ...pair.after.durations.values()]);
    return [...pair[which].durations].map(([repeat, duration]) => ({ repeat, excess: duration - usual }));
  });
  return [...groupBy(excesses, ({ repeat }) => repeat).values()].map((ofRepeat) =>
    meanOf(ofRepeat.map(({ excess }) => excess)),
  );
}

/**
 * The p-value of a one-sided two-sample t test that `after` is faster, with each repeat as one sample: a busy machine
 * or provider slows all cases of a repeat together, so they are not independent. Null unless each side has two repeats.
 */
export function repeatLatencyPValue(pairs: readonly Pair[]): number | null {
  const [before, after] = [excessDurations(pairs, "before"), excessDurations(pairs, "after")];
  if (before.length < 2 || after.length < 2) return null;
  const squares = (values: number[]): number => sum(values, (value) => (value - meanOf(values)) ** 2);
  const degreesOfFreedom = before.length + after.length - 2;
  const variance =
    ((squares(before) + squares(after)) / degreesOfFreedom) * (1 / before.length + 1 / after.length);
  const change = withoutRounding(meanOf(after) - meanOf(before));
  return change === 0 ? 1 : tCdf(change / Math.sqrt(variance), degreesOfFreedom);
}

type Metric = CostChange["metric"];

/** A missing cost is unknown, not zero. */
function isKnown(measurement: Measurement, metric: Metric): boolean {
  return (
    measurement.some((tally) => tally.spend[metric].reported > 0) &&
    measurement.every((tally) => !tally.spend[metric].incomplete)
  );
}

function usableMetric(measurement: Measurement, choice: Rules["cost_metric"]): Metric | undefined {
  const candidates: Metric[] = choice === "auto" ? ["cost", "tokens"] : [choice];
  return candidates.find(
    (metric) => isKnown(measurement, metric) && measurement.some((tally) => tally.spend[metric].sum > 0),
  );
}

const METRIC_HINTS: Readonly<Record<Rules["cost_metric"], [needed: string, fix: string]>> = {
  auto: ["a cost or a token count", "Report cost_usd or usage, or choose the latency objective."],
  cost: ["a cost", 'Report cost_usd, or choose the cost metric "tokens".'],
  tokens: ["a token count", 'Report usage, or choose the cost metric "cost".'],
  duration: ["a duration", "Have the results record each attempt's time."],
};

/**
 * Chooses the cost metric once per climb, so that all steps use the same one. Throws a UserError if the objective is
 * cost or latency and the baseline does not report it.
 */
export function costMetricFor(baseline: Measurement, rules: Rules): Rules["cost_metric"] {
  const choice = rules.objective === "latency" ? "duration" : rules.cost_metric;
  const metric = usableMetric(baseline, choice);
  if (metric || !isSaving(rules.objective)) return metric ?? choice;
  const [needed, fix] = METRIC_HINTS[choice];
  throw new UserError(
    `The ${rules.objective} objective needs ${needed} from every graded attempt of the baseline, not all zero. ${fix}`,
  );
}

function meanReported(total: MetricTotal): number | undefined {
  return total.reported > 0 ? total.sum / total.reported : undefined;
}

/**
 * An app failure that reports no cost is charged the other version's mean, or crashing on expensive cases would count
 * as a saving.
 */
function caseMean(tally: CaseTally, other: CaseTally, metric: Metric): number | undefined {
  const own = tally.spend[metric];
  const charge = meanReported(other.spend[metric]) ?? meanReported(own);
  const { count } = tally.moments;
  return charge === undefined ? undefined : (own.sum + (count - own.reported) * charge) / count;
}

/** The 95% interval of a ratio of means, by the delta method on its logarithm. Undefined without two clusters. */
function ratioInterval(
  means: readonly { group: string | undefined; earlier: number; later: number }[],
): Interval | undefined {
  const [before, after] = [sum(means, ({ earlier }) => earlier), sum(means, ({ later }) => later)];
  const residuals = clustersOf(
    means.map(({ group, earlier, later }) => ({ group, value: later / after - earlier / before })),
  );
  const { length } = residuals;
  if (length < 2 || before === 0 || after === 0) return undefined;
  const error = Math.sqrt((sum(residuals, ({ score }) => score ** 2) * length) / (length - 1));
  const factor = Math.exp(cachedTQuantile(0.975, length - 1) * error);
  return [after / before / factor, (after / before) * factor];
}

/** The change in mean cost per case, with a sign-flip test. Null if either side is unknown, or if the cost rose from zero. */
export function costChange(pairs: readonly Pair[], choice: Rules["cost_metric"]): CostChange | null {
  const metric = choice === "auto" ? usableMetric(side(pairs, "before"), choice) : choice;
  if (!metric || !isKnown(side(pairs, "before"), metric) || !isKnown(side(pairs, "after"), metric)) {
    return null;
  }
  const means = pairs.flatMap(({ before, after }) => {
    const [earlier, later] = [caseMean(before, after, metric), caseMean(after, before, metric)];
    return earlier === undefined || later === undefined
      ? []
      : { group: before.group, earlier, later, value: later - earlier };
  });
  const before = sum(means, ({ earlier }) => earlier) / means.length;
  const after = sum(means, ({ later }) => later) / means.length;
  if (before === 0 && after > 0) return null;
  const { p_fall } = signFlipTest(clustersOf(means).map((cluster) => cluster.score));
  return {
    metric,
    baseline_mean: before,
    current_mean: after,
    ratio: before === 0 ? 1 : 1 + withoutRounding(after / before - 1),
    ratio_interval_95: ratioInterval(means),
    p_fall: Math.max(p_fall, metric === "duration" ? (repeatLatencyPValue(pairs) ?? 0) : 0),
  };
}
