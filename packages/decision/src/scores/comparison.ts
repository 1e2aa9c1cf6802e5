import { type Change, type Interval, RULES_VERSION, type Split } from "@evalfarm/protocol";
import { listSome, sum } from "@evalfarm/util";
import {
  type Cluster,
  type GroupedValue,
  clustersOf,
  differenceInterval,
  withoutRounding,
} from "../stats/intervals.ts";
import { scoreChangeInterval } from "../stats/score-intervals.ts";
import { signFlipTest } from "../stats/sign-flip.ts";
import { type ErrorPolicy, withErrorsAsFailures } from "./left-out.ts";
import { leftOutOf, rateOf } from "./rates.ts";
import {
  type CaseTally,
  type Measurement,
  type ScoreTally,
  type Scores,
  byId,
  failedCheck,
  matcherIn,
} from "./tally.ts";

export interface Pair<Tally extends ScoreTally = CaseTally> {
  before: Tally;
  after: Tally;
}

/** A case whose attempts were all app failures has no checks, so it fails the checks of the other version. */
function withChecksOf<Tally extends ScoreTally>(tally: Tally, other: Tally): Tally {
  if (tally.checks.size > 0) return tally;
  const failed = [...other.checks].map(
    ([name, { weight }]) => [name, failedCheck(tally.appFailures, weight)] as const,
  );
  return { ...tally, checks: new Map(failed) };
}

/** Pairs the cases that have a score in both versions. `errors` applies to `after` only. */
export function pairUp<Tally extends ScoreTally>(
  before: readonly Tally[],
  after: readonly Tally[],
  errors: ErrorPolicy = "left_out",
): Pair<Tally>[] {
  const laterOf = matcherIn(after);
  const pairs: Pair<Tally>[] = [];
  before.forEach((tally, at) => {
    const found = laterOf(tally.id, at);
    const match = found && errors === "failed" ? withErrorsAsFailures(found, tally) : found;
    if (!match || tally.score === null || match.score === null) return;
    pairs.push({ before: withChecksOf(tally, match), after: withChecksOf(match, tally) });
  });
  return pairs;
}

export function side<Tally extends ScoreTally>(pairs: readonly Pair<Tally>[], which: keyof Pair): Tally[] {
  return pairs.map((pair) => pair[which]);
}

/** The paired differences: each case's score after, minus before. */
export function differencesOf(pairs: readonly Pair<ScoreTally>[]): GroupedValue[] {
  return pairs.map(({ before, after }) => ({
    group: before.group,
    value: withoutRounding((after.score ?? 0) - (before.score ?? 0)),
  }));
}

/** The interval of the mean change of score. `clusters` are those of the pairs' differences, and `level` is per bound. */
export function changeInterval(
  pairs: readonly Pair<ScoreTally>[],
  clusters: readonly Cluster[],
  level: number,
  rulesVersion: number,
): Interval {
  return pairs.some(({ before, after }) => before.score !== before.passRate || after.score !== after.passRate)
    ? scoreChangeInterval(clusters, sum(pairs, ({ before }) => before.score ?? 0) / pairs.length, level)
    : differenceInterval(clusters, level, rulesVersion);
}

export function changeOf(pairs: readonly Pair<ScoreTally>[], rulesVersion: number = RULES_VERSION): Change {
  const baseline = rateOf(side(pairs, "before"));
  const current = rateOf(side(pairs, "after"));
  const differences = differencesOf(pairs);
  const clusters = clustersOf(differences);
  return {
    ...current,
    baseline,
    delta: withoutRounding((current.score ?? 0) - (baseline.score ?? 0)),
    delta_interval_95: changeInterval(pairs, clusters, 0.975, rulesVersion),
    rose: differences.filter(({ value }) => value > 0).length,
    fell: differences.filter(({ value }) => value < 0).length,
    ...signFlipTest(clusters.map((cluster) => cluster.score)),
  };
}

/**
 * The change in score on `splits` (default: all). Unlike `changeOf`, each side's `left_out` also covers the cases
 * that could not be paired.
 */
export function changeBetween(
  before: Scores,
  after: Scores,
  splits?: readonly Split[],
  errors: ErrorPolicy = "left_out",
  rulesVersion: number = RULES_VERSION,
): Change {
  const [earlier = [], later = []] = [before, after].map((scores) =>
    splits ? scores.filter(({ split = "tuning" }) => splits.includes(split)) : scores,
  );
  const change = changeOf(pairUp(earlier, later, errors), rulesVersion);
  if (errors === "failed") return change;
  return { ...change, ...leftOutOf(later), baseline: { ...change.baseline, ...leftOutOf(earlier) } };
}

/** The first few distinct case ids, sorted, for a message. */
export function listIds(cases: readonly { id: string }[]): string {
  return listSome([...new Set(cases.map(({ id }) => id))].sort(), 5);
}

export function pairsIn(pairs: readonly Pair[], ...splits: readonly Split[]): Pair[] {
  return pairs.filter(({ before }) => splits.includes(before.split ?? "tuning"));
}

/** Pairs the cases with the errors of both versions counted as failures. Unchanged code then shows no harm. */
export function pairsWithAllErrorsFailed(before: Measurement, after: Measurement): Pair[] {
  const later = byId(after);
  const earlier = before.map((tally) => withErrorsAsFailures(tally, later.get(tally.id) ?? tally));
  return pairUp(earlier, after, "failed");
}

/** Whether any check's pass rate fell. Rates are compared, as the versions may have different numbers of assessed attempts. */
export function lostAPass({ before, after }: Pair): boolean {
  return [...before.checks].some(([name, earlier]) => {
    const later = after.checks.get(name) ?? { passed: 0, assessed: 1 };
    return later.passed * earlier.assessed < earlier.passed * later.assessed;
  });
}

export function brokeRegressionCase({ before, after }: Pair): boolean {
  return before.suite === "regression" && before.passRate === 1 && after.passRate !== 1;
}
