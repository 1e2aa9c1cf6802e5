import { type Case, SKIPPED, isAppFailure, wasGraded } from "@evalfarm/protocol";
import { sum } from "@evalfarm/util";
import type { ErrorPolicy } from "../../scores/left-out.ts";
import type { SavedAttempt, SavedResult } from "../saved-results.ts";

/** Whether a check passed in one attempt. Null if it was not assessed. */
type Passed = boolean | null;

/** Every result of one check of one case, in the baseline and in the current result. */
export interface CheckHistory {
  item: Case;
  before: Passed[];
  after: Passed[];
  /** Whether the current result skipped the case every time. */
  isSkipped: boolean;
  /** Whether an earlier check of the case has identical results, so that this one is not independent evidence. */
  isDuplicate: boolean;
}

export interface PassCount {
  passed: number;
  total: number;
}

export interface CountedCheck {
  runs: CheckHistory;
  before: PassCount;
  after: PassCount;
}

/** One check's result in each attempt. Without a `name`, the result of each attempt as a whole. */
function resultsOf(attempts: readonly SavedAttempt[], name: string | undefined): Passed[] {
  return attempts.map(({ status, checks }) => {
    if (isAppFailure(status)) return false;
    if (name === undefined) return status === "error" ? null : status === "passed";
    return checks[name]?.pass ?? null;
  });
}

function checkNames(attempts: readonly SavedAttempt[]): Set<string> {
  const names = new Set<string>();
  for (const attempt of attempts) if (wasGraded(attempt)) for (const name in attempt.checks) names.add(name);
  return names;
}

/**
 * The checks to compare. A suite uses the baseline's, since edited code can drop checks that it would fail. A sweep's
 * checks differ only if its grader changed, and then whole attempts are compared.
 */
function comparedChecks(
  before: readonly SavedAttempt[],
  after: readonly SavedAttempt[],
  fromSuite: boolean,
): (string | undefined)[] {
  const [earlier, later] = [checkNames(before), checkNames(after)];
  const names = [...(earlier.size > 0 ? earlier : later)];
  const areSame = later.size === 0 || (later.size === names.length && names.every((name) => later.has(name)));
  return names.length > 0 && (fromSuite || areSame) ? names : [undefined];
}

export function checkHistories(item: Case, baseline: SavedResult, current: SavedResult): CheckHistory[] {
  const [earlier, later] = [baseline.attempts.get(item.id) ?? [], current.attempts.get(item.id) ?? []];
  const isSkipped = later.every(({ stop_reason }) => stop_reason === SKIPPED);
  const seen = new Set<string>();
  const names = comparedChecks(earlier, later, current.fromSuite);
  const isAssessed = (run: Passed): boolean => run !== null;
  return names
    .map((name) => {
      const [before, after] = [resultsOf(earlier, name), resultsOf(later, name)];
      const isDuplicate = names.length > 1 && seen.size === seen.add(`${before.join()};${after.join()}`).size;
      return { item, before, after, isSkipped, isDuplicate };
    })
    .filter(({ before, after }) => before.some(isAssessed) || after.some(isAssessed));
}

export function hasUnassessed({ before, after }: CheckHistory): boolean {
  return before.includes(null) || after.includes(null);
}

export function alwaysPassed({ before }: CheckHistory): boolean {
  return before.includes(true) && !before.includes(false);
}

/** Applies the error policy to both sides, or unchanged code with a few errors would always seem to regress. */
export function countChecks(checks: readonly CheckHistory[], errors: ErrorPolicy): CountedCheck[] {
  const count = (runs: readonly Passed[]): PassCount => ({
    passed: sum(runs, (run) => Number(run === true)),
    total: errors === "failed" ? runs.length : sum(runs, (run) => Number(run !== null)),
  });
  return checks
    .map((runs) => ({ runs, before: count(runs.before), after: count(runs.after) }))
    .filter(({ before, after }) => before.total > 0 && after.total > 0);
}

export function isMixed({ passed, total }: PassCount): boolean {
  return passed > 0 && passed < total;
}

export function isFlaky({ before, after }: CountedCheck): boolean {
  return isMixed(before) || isMixed(after);
}

export function fell({ before, after }: CountedCheck): boolean {
  return after.passed * before.total < before.passed * after.total;
}

export function wentFromAlwaysToNever({ before, after }: CountedCheck): boolean {
  return before.passed === before.total && after.passed === 0;
}
