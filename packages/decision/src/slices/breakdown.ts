import type { Breakdown, Slice } from "@evalfarm/protocol";
import { LIMITS, compareText } from "@evalfarm/util";
import { assessedIn } from "../scores/rates.ts";
import type { ScoreTally, Scores } from "../scores/tally.ts";
import {
  type GroupedValue,
  boundedMean,
  clustersBy,
  clustersOf,
  meanOfClusters,
} from "../stats/intervals.ts";
import { skewAwareInterval } from "../stats/metric-interval.ts";
import { scoreInterval } from "../stats/score-intervals.ts";
import { labelBreakdown } from "./labels.ts";
import { indexByName, isScoredIn, namesIn } from "./paired-values.ts";

/** The slices to list, sorted by name. Each case may have checks or tags of its own, so their number is capped. */
export function largestSlices<Item>(index: ReadonlyMap<string, Item[]>): [string, Item[]][] {
  return [...index]
    .sort(([a, some], [b, others]) => others.length - some.length || compareText(a, b))
    .slice(0, LIMITS.listedSlices)
    .sort(([a], [b]) => compareText(a, b));
}

function scoreSlice(
  kind: "check" | "tag",
  name: string,
  cases: Scores,
  scoreOf: (tally: ScoreTally) => number,
): Slice {
  const hasScores = cases.some((tally) => isScoredIn(tally, { kind, name }));
  const { mean, interval } = boundedMean(clustersBy(cases, scoreOf), hasScores ? scoreInterval : undefined);
  return { name, cases: cases.length, mean: mean ?? 0, interval_95: interval };
}

export function metricSlice(name: string, values: readonly GroupedValue[]): Slice {
  const clusters = clustersOf(values);
  const interval = skewAwareInterval(clusters, 0.975);
  // A metric that is never negative, such as a count or an error rate, has no negative mean.
  if (interval && values.every(({ value }) => value >= 0)) interval[0] = Math.max(0, interval[0]);
  return { name, cases: values.length, mean: meanOfClusters(clusters), interval_95: interval };
}

/** A case whose attempts were all app failures names no checks. It fails those that most cases have. */
function checkSlices(assessed: Scores): Slice[] {
  const ungraded = assessed.filter(({ checks }) => checks.size === 0);
  return largestSlices(indexByName(assessed, (tally) => namesIn(tally, "check"))).map(([name, cases]) => {
    const isCommon = 2 * cases.length > assessed.length - ungraded.length;
    return scoreSlice("check", name, isCommon ? cases.concat(ungraded) : cases, ({ checks }) => {
      const check = checks.get(name);
      return check ? check.points / check.assessed : 0;
    });
  });
}

/** One version's results by check, metric, tag and label. */
export function breakdownOf(measurement: Scores): Breakdown {
  const assessed = assessedIn(measurement);
  const listed = (kind: "metric" | "tag"): [string, ScoreTally[]][] =>
    largestSlices(indexByName(assessed, (tally) => namesIn(tally, kind)));
  const meanOf = ({ group, metrics }: ScoreTally, name: string): GroupedValue => {
    const { sum = 0, reported = 1 } = metrics.get(name) ?? {};
    return { group, value: sum / reported };
  };
  return {
    checks: checkSlices(assessed),
    metrics: listed("metric").map(([name, cases]) =>
      metricSlice(
        name,
        cases.map((tally) => meanOf(tally, name)),
      ),
    ),
    tags: listed("tag").map(([name, cases]) => scoreSlice("tag", name, cases, ({ score }) => score ?? 0)),
    ...labelBreakdown(assessed),
  };
}
