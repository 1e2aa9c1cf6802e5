import type { Change, Split } from "@evalfarm/protocol";
import { pValue } from "@evalfarm/util";
import { type Difference, clustersOf, differenceInterval } from "./intervals.ts";
import { type ErrorReading, withErrorsAsFailures } from "./left-out.ts";
import { type CaseTally, type ScoreTally, type Scores, byId } from "./measurement.ts";
import { leftOutOf, rateOf } from "./rates.ts";
import { signFlipTest } from "./sign-flip.ts";

/** A p-value at or below this is beyond noise. */
export const SIGNIFICANT = 0.05;

export interface Pair<Tally extends ScoreTally = CaseTally> {
  before: Tally;
  after: Tally;
}

/** A case with nothing but mishaps has failed the checks that the other version names. */
function withChecksOfMishaps<Tally extends ScoreTally>(tally: Tally, other: Tally): Tally {
  if (tally.checks.size > 0) return tally;
  const failed = { passed: 0, assessed: tally.mishaps };
  return { ...tally, checks: new Map([...other.checks.keys()].map((name) => [name, failed])) };
}

/** The cases that both versions have a score on, with `after`'s errors read as `errors` says. */
export function pairUp<Tally extends ScoreTally>(
  before: readonly Tally[],
  after: readonly Tally[],
  errors: ErrorReading = "left_out",
): Pair<Tally>[] {
  let later: Map<string, Tally> | undefined;
  const pairs: Pair<Tally>[] = [];
  for (const [at, tally] of before.entries()) {
    // Two measurements nearly always list the same cases in the same order, and then need no index.
    const found = after[at]?.id === tally.id ? after[at] : (later ??= byId(after)).get(tally.id);
    const match = found && errors === "failed" ? withErrorsAsFailures(found, tally) : found;
    if (!match || tally.score === null || match.score === null) continue;
    pairs.push({ before: withChecksOfMishaps(tally, match), after: withChecksOfMishaps(match, tally) });
  }
  return pairs;
}

export function side<Tally extends ScoreTally>(pairs: readonly Pair<Tally>[], which: keyof Pair): Tally[] {
  return pairs.map((pair) => pair[which]);
}

/** Sums of thirds and the like differ in their last bits, which must not read as a rise or a fall. */
export function withoutRounding(difference: number): number {
  return Math.abs(difference) < 1e-10 ? 0 : difference;
}

/** Each case's change of score. */
export function differencesOf(pairs: readonly Pair<ScoreTally>[]): Difference[] {
  return pairs.map(({ before, after }) => ({
    group: before.group,
    value: withoutRounding((after.score ?? 0) - (before.score ?? 0)),
  }));
}

export function changeOf(pairs: readonly Pair<ScoreTally>[]): Change {
  const baseline = rateOf(side(pairs, "before"));
  const current = rateOf(side(pairs, "after"));
  const differences = differencesOf(pairs);
  const clusters = clustersOf(differences);
  return {
    ...current,
    baseline,
    delta: withoutRounding((current.pass_rate ?? 0) - (baseline.pass_rate ?? 0)),
    delta_interval_95: differenceInterval(clusters, 0.975),
    rose: differences.filter(({ value }) => value > 0).length,
    fell: differences.filter(({ value }) => value < 0).length,
    ...signFlipTest(clusters.map((cluster) => cluster.score)),
  };
}

/**
 * The change with errors left out. Unlike `changeOf`, it sees the cases that could not be paired, and so gives
 * each side's whole `left_out`.
 * @param splits all of them, where none is given.
 */
export function changeBetween(before: Scores, after: Scores, splits?: readonly Split[]): Change {
  const [earlier = [], later = []] = [before, after].map((scores) =>
    splits ? scores.filter(({ split = "tuning" }) => splits.includes(split)) : scores,
  );
  const change = changeOf(pairUp(earlier, later));
  return { ...change, ...leftOutOf(later), baseline: { ...change.baseline, ...leftOutOf(earlier) } };
}

export function pairsIn(pairs: readonly Pair[], ...splits: readonly Split[]): Pair[] {
  return pairs.filter(({ before }) => splits.includes(before.split ?? "tuning"));
}

export function changeOn(pairs: readonly Pair[], ...splits: readonly Split[]): Change {
  return changeOf(pairsIn(pairs, ...splits));
}

/** Why a change counts as a real fall under the `paired` rules, if it does. */
export function describeFall({ delta, rose, p_fall }: Change, rate: string): string | undefined {
  if (delta >= 0) return undefined;
  if (p_fall <= SIGNIFICANT) return `the ${rate} fell beyond noise (${pValue(p_fall)})`;
  return rose === 0 ? `the ${rate} fell while no case rose` : undefined;
}

/** Compares shares, not counts: the two versions may have had different numbers of assessed attempts. */
export function lostAPass({ before, after }: Pair): boolean {
  return [...before.checks].some(([name, earlier]) => {
    const later = after.checks.get(name) ?? { passed: 0, assessed: 1 };
    return later.passed * earlier.assessed < earlier.passed * later.assessed;
  });
}

export function brokeRegressionCase({ before, after }: Pair): boolean {
  return before.suite === "regression" && before.score === 1 && after.score !== 1;
}
