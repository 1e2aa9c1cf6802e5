import { type Case, SKIPPED, THREW } from "@evalfarm/protocol";
import { UserError, groupBy, listSome, pluralize } from "@evalfarm/util";
import { requireSameCases } from "../cases/same-cases.ts";
import { idsOf } from "../cases/selection.ts";
import { matcherIn } from "../scores/tally.ts";
import {
  type Annotations,
  type SavedAttempt,
  type SavedResult,
  annotatedCases,
  isTestSuite,
  onOneScale,
  requireFinished,
} from "./saved-results.ts";

/** Two results, and which of their cases can be compared. */
export interface MatchedCases {
  baseline: SavedResult;
  current: SavedResult;
  /** The cases in both results, except those whose every attempt ended in error in both. */
  shared: Case[];
  removed: Case[];
  added: Case[];
  notices: string[];
}

/**
 * Updates the baseline's test ids. An id gains its suite's name when another suite adds a test of the same name, which
 * is not a removal. The baseline does not say which of those tests it ran, so a failing one is preferred.
 */
function withCurrentIds(baseline: SavedResult, current: SavedResult): SavedResult {
  if (!isTestSuite(baseline)) return baseline;
  const endings = current.cases
    .filter(({ id }) => !baseline.attempts.has(id))
    .flatMap(({ id }) => [...id.matchAll(/::/g)].map(({ index }) => ({ id, ending: id.slice(index + 2) })));
  const byEnding = groupBy(endings, ({ ending }) => ending);
  const fails = (id: string): boolean =>
    current.attempts.get(id)?.some(({ status }) => status !== "passed") ?? false;
  const idOf = (id: string): string => {
    const sameName = current.attempts.has(id) ? [] : (byEnding.get(id) ?? []).map((ending) => ending.id);
    return sameName.length > 1 ? (sameName.find(fails) ?? sameName[0] ?? id) : id;
  };
  return {
    ...baseline,
    cases: baseline.cases.map((item) => {
      const id = idOf(item.id);
      return id === item.id ? item : { ...item, id, input: id };
    }),
    attempts: new Map([...baseline.attempts].map(([id, attempts]) => [idOf(id), attempts])),
  };
}

/** Rejects an unfinished result, unless it only lacks modules that failed to load in the baseline too. */
function requireNoNewGap(baseline: SavedResult, current: SavedResult): void {
  const known = new Set(baseline.failedModules);
  if (known.size === 0) requireFinished(baseline);
  if (!current.failedModules?.every((name) => known.has(name))) requireFinished(current);
}

function listed(what: string, ids: readonly string[]): string[] {
  return ids.length > 0 ? [`${what}: ${listSome(ids.toSorted(), 20)}.`] : [];
}

/** @throws UserError if a result is unfinished, or the two have too few cases in common. */
export function matchCases(first: SavedResult, second: SavedResult, notes: Annotations): MatchedCases {
  requireNoNewGap(first, second);
  const scaled = onOneScale([withCurrentIds(first, second), second] as const);
  const [baseline, current] = scaled.results;
  const { cases, notices } = annotatedCases([baseline, current], notes);
  notices.push(...scaled.notices);
  const [earlier, later] = [matcherIn(baseline.cases), matcherIn(current.cases)];
  const common = cases.filter(({ id }, at) => earlier(id, at) && later(id, at));
  if (common.length === 0) {
    throw new UserError(
      `${baseline.name} and ${current.name} have no case in common, so there is nothing to compare. Give two results of one eval, with the same ids.`,
    );
  }
  const inCommon = matcherIn(common);
  const commonOf = (result: SavedResult): Case[] => result.cases.filter(({ id }, at) => inCommon(id, at));
  notices.push(...requireSameCases(commonOf(baseline), commonOf(current), current.name));

  const throughout = (isTrue: (attempt: SavedAttempt) => boolean): Case[] =>
    common.filter(({ id }) => [baseline, current].every(({ attempts }) => attempts.get(id)?.every(isTrue)));
  const inError = idsOf(
    throughout(({ status, stop_reason }) => status === "error" && stop_reason !== SKIPPED),
  );
  // An outage in both runs does not show that nothing changed. A test suite is not a sample, so one working test is
  // enough.
  if (inError.size > common.length / 2 && (!isTestSuite(baseline) || inError.size === common.length)) {
    throw new UserError(
      `${inError.size} of ${pluralize(common.length, "case")} ended in error in both results, which leaves too few to compare. Fix the cause, and run the eval again.`,
    );
  }
  const threw = idsOf(throughout(({ stop_reason }) => stop_reason === THREW));
  const removed = cases.filter(({ id }, at) => !later(id, at));
  const added = cases.filter(({ id }, at) => !earlier(id, at));
  const brokenInBoth = [...inError, ...threw, ...(current.failedModules ?? [])];
  notices.push(
    ...listed(`Only in ${baseline.name}`, [...idsOf(removed)]),
    ...listed(`Only in ${current.name}, and not gated`, [...idsOf(added)]),
    ...listed("In error in both results, which is no change", brokenInBoth),
  );
  return { baseline, current, shared: common.filter(({ id }) => !inError.has(id)), removed, added, notices };
}
