import type { Case } from "@evalfarm/protocol";
import { groupBy, pValue, pluralize, sum } from "@evalfarm/util";
import { splitNames } from "../../figures.ts";
import { listIds } from "../../scores/comparison.ts";
import { type GroupedValue, clustersOf, withoutRounding } from "../../stats/intervals.ts";
import { signFlipTest } from "../../stats/sign-flip.ts";
import { type CountedCheck, fell, isFlaky, isMixed, wentFromAlwaysToNever } from "./check-history.ts";
import { barnardTest, binomialTail, retryLossPValue } from "./exact-tests.ts";

// Significance tests for a regression. Each returns a reason if it finds one, with a false-positive rate of at most
// `alpha`.

/** Weighted Bonferroni: the overall rate and each promptfoo column get this many times a split's share of `alpha`. */
const MAIN_WEIGHT = 4;

/** Here and below, a case's checks are neighbours. */
export function casesOfChecks(checks: readonly CountedCheck[]): Case[] {
  return checks.map(({ runs }) => runs.item).filter((item, at, items) => item !== items[at - 1]);
}

/** Each case's change in the share of its checks that passed. */
export function caseDifferences(checks: readonly CountedCheck[]): (GroupedValue & { item: Case })[] {
  const differences: ReturnType<typeof caseDifferences> = [];
  let start = 0;
  checks.forEach(({ runs: { item } }, at) => {
    if (checks[at + 1]?.runs.item === item) return;
    const own = checks.slice(start, (start = at + 1));
    const share = (side: "before" | "after"): number =>
      sum(own, (check) => check[side].passed) / sum(own, (check) => check[side].total);
    differences.push({ item, group: item.group, value: withoutRounding(share("after") - share("before")) });
  });
  return differences;
}

/** promptfoo's providers and prompts are variants in one file. A case's id is its group, then its column. */
function columnOf({ id, group }: Case): string | undefined {
  return group !== undefined && id.startsWith(group)
    ? /^ [@/] (.+)/.exec(id.slice(group.length))?.[1]
    : undefined;
}

/** A sign-flip test on all cases, then on each split and column, so that a rise in one cannot hide a drop in another. */
export function findRateDrop(checks: readonly CountedCheck[], alpha: number): string | undefined {
  const all = caseDifferences(checks);
  const slices = (weight: number, nameOf: (item: Case) => string | undefined): typeof whole => {
    const groups = [...groupBy(all, ({ item }) => nameOf(item) ?? "")];
    return groups
      .filter(([name]) => name !== "" && groups.length > 1)
      .map(([name, differences]) => ({ name, weight, differences }))
      .sort((a, b) => (a.name < b.name ? -1 : 1));
  };
  const whole = [{ name: "pass rate", weight: MAIN_WEIGHT, differences: all }];
  const tests = [
    ...whole,
    ...slices(1, ({ split }) => split && `${splitNames([split])} rate`),
    ...slices(MAIN_WEIGHT, (item) => columnOf(item) && `pass rate of ${columnOf(item)}`),
  ];
  const weights = sum(tests, ({ weight }) => weight);
  for (const { name, weight, differences } of tests) {
    const { p_fall } = signFlipTest(clustersOf(differences).map(({ score }) => score));
    if (p_fall <= (alpha * weight) / weights) return `the ${name} fell beyond noise (${pValue(p_fall)})`;
  }
  return undefined;
}

/** The checks that both passed and failed. Only these can drop by chance, so only these count as multiple comparisons. */
export function varyingChecks(checks: readonly CountedCheck[]): CountedCheck[] {
  return checks.filter(
    ({ runs, before, after }) =>
      !runs.isDuplicate &&
      isMixed({ passed: before.passed + after.passed, total: before.total + after.total }),
  );
}

function countClusters(checks: readonly CountedCheck[]): number {
  return new Set(checks.map(({ runs: { item } }) => item.group ?? item)).size;
}

/**
 * Finds more cases going from always passing to never than chance allows (binomial test), or one case with a
 * significant drop (Barnard's test with a Bonferroni correction).
 */
export function findCaseDrop(checks: readonly CountedCheck[], alpha: number): string | undefined {
  const varying = varyingChecks(checks);

  const collapsed = varying.filter(wentFromAlwaysToNever);
  if (collapsed.length > 0) {
    const clusters = countClusters(varying);
    const expected = sum(varying, ({ before, after }) =>
      barnardTest({ ...before, passed: before.total }, { ...after, passed: 0 }),
    );
    const p = binomialTail(countClusters(collapsed), clusters, expected / clusters);
    const cases = casesOfChecks(collapsed);
    if (p <= alpha) {
      return `${pluralize(cases.length, "case")} went from always passing to never (${pValue(p)}): ${listIds(cases)}`;
    }
  }

  const fallen = varying.filter(
    (check) => fell(check) && barnardTest(check.before, check.after) * varying.length <= alpha,
  );
  if (fallen.length === 0) return undefined;
  return `${pluralize(casesOfChecks(fallen).length, "case")} fell beyond noise: ${listIds(casesOfChecks(fallen))}`;
}

/**
 * Finds tests that passed first time and now fail every try, under a runner that retries only failures. A test that was
 * not retried has no evidence of flakiness, and always counts.
 */
export function findRetryDrop(
  lost: readonly CountedCheck[],
  checks: readonly CountedCheck[],
  alpha: number,
): string | undefined {
  if (lost.length === 0) return undefined;
  const tries = lost.reduce((min, { after }) => Math.min(min, after.total), Infinity);
  if (tries > 1 && retryLossPValue(lost.length, tries, checks.filter(isFlaky)) > alpha) return undefined;
  return `${pluralize(lost.length, "test")} passed before and failed every try now: ${listIds(casesOfChecks(lost))}`;
}
