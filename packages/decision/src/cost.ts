import type { CostChange, Rules } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import { type Pair, side, withoutRounding } from "./comparison.ts";
import { clustersOf, sum } from "./intervals.ts";
import type { CaseTally, Measurement, Total } from "./measurement.ts";
import { chanceOfQuickerRuns } from "./run-noise.ts";
import { signFlipTest } from "./sign-flip.ts";

type Metric = CostChange["metric"];

/** A missing cost is unknown, not zero. */
function isKnown(measurement: Measurement, metric: Metric): boolean {
  return (
    measurement.some((tally) => tally.spend[metric].reported > 0) &&
    measurement.every((tally) => !tally.spend[metric].lacking)
  );
}

function usableMetric(measurement: Measurement, choice: Rules["cost_metric"]): Metric | undefined {
  const candidates: Metric[] = choice === "auto" ? ["cost", "tokens"] : [choice];
  return candidates.find(
    (metric) => isKnown(measurement, metric) && measurement.some((tally) => tally.spend[metric].sum > 0),
  );
}

const NEEDS: Readonly<Record<Rules["cost_metric"], [needed: string, cure: string]>> = {
  auto: ["a cost or a token count", "Report cost_usd or usage, or choose the latency objective."],
  cost: ["a cost", 'Report cost_usd, or choose the cost metric "tokens".'],
  tokens: ["a token count", 'Report usage, or choose the cost metric "cost".'],
  duration: ["a duration", "Have the results record each attempt's time."],
};

/**
 * The metric for a whole climb, so that no step is judged by another one than the last.
 * @throws UserError where the objective is cost or latency and the baseline has none.
 */
export function costMetricFor(baseline: Measurement, rules: Rules): Rules["cost_metric"] {
  const choice = rules.objective === "latency" ? "duration" : rules.cost_metric;
  const metric = usableMetric(baseline, choice);
  if (metric || rules.objective === "quality") return metric ?? choice;
  const [needed, cure] = NEEDS[choice];
  throw new UserError(
    `The ${rules.objective} objective needs ${needed} from every graded attempt of the baseline, not all zero. ${cure}`,
  );
}

function meanOf(total: Total): number | undefined {
  return total.reported > 0 ? total.sum / total.reported : undefined;
}

/** A mishap that reports nothing is charged what the other version paid, or crashing on dear cases would be a saving. */
function caseMean(tally: CaseTally, other: CaseTally, metric: Metric): number | undefined {
  const own = tally.spend[metric];
  const charge = meanOf(other.spend[metric]) ?? meanOf(own);
  const { count } = tally.moments;
  return charge === undefined ? undefined : (own.sum + (count - own.reported) * charge) / count;
}

/** Of the mean over cases, as for a rate. Null where either side is unknown, or where it rose from nothing. */
export function costChange(pairs: readonly Pair[], choice: Rules["cost_metric"]): CostChange | null {
  const metric = choice === "auto" ? usableMetric(side(pairs, "before"), choice) : choice;
  if (!metric || !isKnown(side(pairs, "before"), metric) || !isKnown(side(pairs, "after"), metric)) {
    return null;
  }
  const means = pairs.flatMap(({ before, after }) => {
    const [was, is] = [caseMean(before, after, metric), caseMean(after, before, metric)];
    return was === undefined || is === undefined ? [] : { group: before.group, was, is, value: is - was };
  });
  const before = sum(means, ({ was }) => was) / means.length;
  const after = sum(means, ({ is }) => is) / means.length;
  if (before === 0 && after > 0) return null;
  const { p_fall } = signFlipTest(clustersOf(means).map((cluster) => cluster.score));
  return {
    metric,
    baseline_mean: before,
    current_mean: after,
    ratio: before === 0 ? 1 : 1 + withoutRounding(after / before - 1),
    p_fall: Math.max(p_fall, metric === "duration" ? (chanceOfQuickerRuns(pairs) ?? 0) : 0),
  };
}
