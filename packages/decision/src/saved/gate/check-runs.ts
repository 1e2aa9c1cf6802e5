import { type Case, SKIPPED, isAppFailure, wasGraded } from "@evalfarm/protocol";
import type { SavedAttempt, SavedResult } from "../saved-results.ts";

/** One run of a check. Null where it was not assessed. */
type Run = boolean | null;

/** Every run of one check of one case, in the baseline and in the current result. */
export interface CheckRuns {
  item: Case;
  before: Run[];
  after: Run[];
  /** Whether the current result skipped the case every time. */
  isSkipped: boolean;
  /** Whether an earlier check of the case has the same runs, so that this one is no further evidence. */
  isDuplicate: boolean;
}

export interface PassCount {
  passed: number;
  total: number;
}

/** A check's runs, counted. */
export interface CountedCheck {
  runs: CheckRuns;
  before: PassCount;
  after: PassCount;
}

/** What becomes of runs that were not assessed. */
export type ErrorPolicy = "left_out" | "failed";

/** With no check named, an attempt passes or fails as a whole. */
function runsOf(attempts: readonly SavedAttempt[], name: string | undefined): Run[] {
  return attempts.map(({ status, checks }) => {
    if (isAppFailure(status)) return false;
    if (name === undefined) return status === "error" ? null : status === "passed";
    return checks[name]?.pass ?? null;
  });
}

function checkNames(attempts: readonly SavedAttempt[]): Set<string> {
  return new Set(attempts.filter(wasGraded).flatMap(({ checks }) => Object.keys(checks)));
}

/**
 * A suite is held to the baseline's checks, since edited code can drop those that it would fail.
 * A sweep's checks differ only where its grader changed, and then whole attempts are compared.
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

export function checkRunsOf(item: Case, baseline: SavedResult, current: SavedResult): CheckRuns[] {
  const [earlier, later] = [baseline.attempts.get(item.id) ?? [], current.attempts.get(item.id) ?? []];
  const isSkipped = later.every(({ stop_reason }) => stop_reason === SKIPPED);
  const seen = new Set<string>();
  return comparedChecks(earlier, later, current.fromSuite).flatMap((name) => {
    const [before, after] = [runsOf(earlier, name), runsOf(later, name)];
    if ([...before, ...after].every((run) => run === null)) return [];
    const pattern = `${before.join()};${after.join()}`;
    const isDuplicate = seen.has(pattern);
    seen.add(pattern);
    return { item, before, after, isSkipped, isDuplicate };
  });
}

export function hasUnassessedRun({ before, after }: CheckRuns): boolean {
  return before.includes(null) || after.includes(null);
}

export function alwaysPassed({ before }: CheckRuns): boolean {
  return before.includes(true) && !before.includes(false);
}

/** The policy holds for both sides alike, or unchanged code with a few errors would always seem to fall. */
export function countChecks(checks: readonly CheckRuns[], errors: ErrorPolicy): CountedCheck[] {
  const count = (runs: readonly Run[]): PassCount => ({
    passed: runs.filter((run) => run === true).length,
    total: errors === "failed" ? runs.length : runs.filter((run) => run !== null).length,
  });
  return checks
    .map((runs) => ({ runs, before: count(runs.before), after: count(runs.after) }))
    .filter(({ before, after }) => before.total > 0 && after.total > 0);
}

export function isMixed({ passed, total }: PassCount): boolean {
  return passed > 0 && passed < total;
}

export function disagrees({ before, after }: CountedCheck): boolean {
  return isMixed(before) || isMixed(after);
}

export function fell({ before, after }: CountedCheck): boolean {
  return after.passed * before.total < before.passed * after.total;
}

export function wentFromAlwaysToNever({ before, after }: CountedCheck): boolean {
  return before.passed === before.total && after.passed === 0;
}
