import type { Case } from "@evalfarm/protocol";
import { pluralize, groupBy, listSome, pValue } from "@evalfarm/util";
import { splitNames } from "../../figures.ts";
import { withoutRounding } from "../../comparison.ts";
import { type Difference, clustersOf, sum } from "../../intervals.ts";
import { signFlipTest } from "../../sign-flip.ts";
import { binomialTail, fallChances, rerunLossChance } from "./chance.ts";
import {
  type CountedCheck,
  type PassCount,
  disagrees,
  fell,
  isMixed,
  wentFromAlwaysToNever,
} from "./check-runs.ts";

// Tests for a fall beyond noise. Each gives the reason where it finds one, and errs at most `alpha` of the time.

/** The overall rate, and each of promptfoo's columns, gets this many times a split's share of `alpha`. */
const MAIN_WEIGHT = 4;

export function listCases(items: readonly Pick<Case, "id">[]): string {
  return listSome([...new Set(items.map(({ id }) => id))].sort(), 5);
}

export function casesOf(checks: readonly CountedCheck[]): Case[] {
  return [...new Set(checks.map(({ runs }) => runs.item))];
}

/** Each case's change in the share of its checks that passed. */
export function caseDifferences(checks: readonly CountedCheck[]): (Difference & { item: Case })[] {
  const share = (counts: readonly PassCount[]): number =>
    sum(counts, ({ passed }) => passed) / sum(counts, ({ total }) => total);
  return [...groupBy(checks, ({ runs }) => runs.item)].map(([item, own]) => ({
    item,
    group: item.group,
    value: withoutRounding(share(own.map(({ after }) => after)) - share(own.map(({ before }) => before))),
  }));
}

/** promptfoo's providers and prompts are variants in one file. A case's id is its group, then its column. */
function columnOf({ id, group }: Case): string | undefined {
  return group !== undefined && id.startsWith(group)
    ? /^ [@/] (.+)/.exec(id.slice(group.length))?.[1]
    : undefined;
}

/** The paired test on all cases, then on each split and column, so that one's rise hides no other's fall. */
export function rateFall(checks: readonly CountedCheck[], alpha: number): string | undefined {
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

/** Only a check that both passed and failed can have fallen by chance, so only those are allowed for. */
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

/** One case that fell further than chance allows, or more cases than it allows that went from always to never. */
export function caseFall(checks: readonly CountedCheck[], alpha: number): string | undefined {
  const varying = varyingChecks(checks);
  const chanceOf = fallChances();

  const collapsed = varying.filter(wentFromAlwaysToNever);
  if (collapsed.length > 0) {
    const clusters = countClusters(varying);
    const expected = sum(varying, ({ before, after }) =>
      chanceOf({ ...before, passed: before.total }, { ...after, passed: 0 }),
    );
    const p = binomialTail(countClusters(collapsed), clusters, expected / clusters);
    const cases = casesOf(collapsed);
    if (p <= alpha) {
      return `${pluralize(cases.length, "case")} went from always passing to never (${pValue(p)}): ${listCases(cases)}`;
    }
  }

  const fallen = varying.filter(
    (check) => fell(check) && chanceOf(check.before, check.after) * varying.length <= alpha,
  );
  if (fallen.length === 0) return undefined;
  return `${pluralize(casesOf(fallen).length, "case")} fell beyond noise: ${listCases(casesOf(fallen))}`;
}

/**
 * Tests that passed at the first try and now fail every try, in a suite whose runner repeats only failures.
 * One that was not tried again has no record of flakiness, and always counts.
 */
export function rerunFall(
  lost: readonly CountedCheck[],
  checks: readonly CountedCheck[],
  alpha: number,
): string | undefined {
  if (lost.length === 0) return undefined;
  const tries = lost.reduce((fewest, { after }) => Math.min(fewest, after.total), Infinity);
  if (tries > 1 && rerunLossChance(lost.length, tries, checks.filter(disagrees)) > alpha) return undefined;
  return `${pluralize(lost.length, "test")} passed before and failed every try now: ${listCases(casesOf(lost))}`;
}
