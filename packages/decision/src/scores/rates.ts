import { type Interval, type Rate, type Status, type VariantSummary, statusSchema } from "@evalfarm/protocol";
import { sum } from "@evalfarm/util";
import { boundedMean, clustersBy, wilson } from "../stats/intervals.ts";
import { scoreInterval } from "../stats/score-intervals.ts";
import { hasLeftOut, scoreRange } from "./left-out.ts";
import { type PassTally, type ScoreTally, type Scores, hasScoredChecks, isScored } from "./tally.ts";

/**
 * Pools every check of every attempt as independent trials, as the `strict` rules do. A case with only app failures
 * weighs as much as a graded one, or crashing would shrink the pool.
 */
export function pooledChecks(measurement: Scores): PassTally {
  const checks = measurement.flatMap((tally) => [...tally.checks.values()]);
  const graded = measurement.filter((tally) => tally.checks.size > 0).length;
  const ungraded = sum(measurement, (tally) => (tally.checks.size === 0 ? tally.appFailures : 0));
  return {
    passed: sum(checks, (check) => check.passed),
    assessed: sum(checks, (check) => check.assessed) + ungraded * (graded === 0 ? 1 : checks.length / graded),
  };
}

export function pooledInterval(measurement: Scores): Interval {
  const { passed, assessed } = pooledChecks(measurement);
  return wilson(passed / assessed, assessed);
}

/** The `left_out` of a rate over these cases, to be spread into it. */
export function leftOutOf(measurement: Scores): Pick<Rate, "left_out"> {
  if (!measurement.some(hasLeftOut)) return {};
  const rangeOf = (of: "score" | "passRate"): Interval => {
    const ranges = measurement.map((tally) => scoreRange(tally, of));
    return [sum(ranges, ([low]) => low) / ranges.length, sum(ranges, ([, high]) => high) / ranges.length];
  };
  const attempts =
    countStatus(measurement, "error") + sum(measurement, (tally) => tally.partlyGraded?.attempts ?? 0);
  return {
    left_out: {
      attempts,
      of: countAttempts(measurement),
      range: rangeOf("passRate"),
      score_range: rangeOf("score"),
    },
  };
}

/** The cases that have a score. That is nearly always all, and a copy of a large run's list takes memory. */
export function assessedIn(measurement: Scores): Scores {
  const isAssessed = ({ score }: ScoreTally): boolean => score !== null;
  return measurement.every(isAssessed) ? measurement : measurement.filter(isAssessed);
}

export function rateOf(measurement: Scores): Rate {
  const assessed = assessedIn(measurement);
  const passes = boundedMean(clustersBy(assessed, ({ passRate }) => passRate ?? 0));
  const scores = isScored(assessed)
    ? boundedMean(
        clustersBy(assessed, ({ score }) => score ?? 0),
        scoreInterval,
      )
    : passes;
  return {
    cases: measurement.length,
    pass_rate: passes.mean,
    interval_95: passes.interval,
    score: scores.mean,
    score_interval_95: scores.interval,
    ...(hasScoredChecks(assessed) && { scored: true as const }),
    ...leftOutOf(measurement),
  };
}

export function countStatus(measurement: Scores, status: Status): number {
  return sum(measurement, (tally) => tally.statuses[status] ?? 0);
}

export function countAttempts(measurement: Scores): number {
  return sum(measurement, (tally) => tally.attempts);
}

/** Counts all statuses in one pass, since visiting each tally is most of the cost in a large run. */
function countStatuses(measurement: Scores): Map<string, number> {
  const counts = new Map<string, number>(statusSchema.options.map((status) => [status, 0]));
  for (const { statuses } of measurement) {
    for (const status in statuses) {
      counts.set(status, (counts.get(status) ?? 0) + (statuses[status as Status] ?? 0));
    }
  }
  return counts;
}

export function summarise(name: string, measurement: Scores): VariantSummary {
  const counts = countStatuses(measurement);
  const attempts = countAttempts(measurement);
  const passed = counts.get("passed") ?? 0;
  const unassessed = counts.get("error") ?? 0;
  // The total is unknown if any graded attempt has no cost, since a sum would count it as zero.
  const priced =
    measurement.some((tally) => tally.costUsd !== null) &&
    !measurement.some((tally) => tally.spend.cost.incomplete);
  return {
    name,
    ...rateOf(measurement),
    attempts,
    passed,
    failed: attempts - passed - unassessed,
    unassessed,
    statuses: Object.fromEntries([...counts].filter(([, count]) => count > 0)),
    cost_usd: priced ? sum(measurement, (tally) => tally.costUsd ?? 0) : null,
  };
}
