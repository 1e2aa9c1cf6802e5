import {
  type Case,
  type ImportedAttempt,
  type ImportedResults,
  type Manifest,
  type SplitFile,
  type Gate,
  hasScores,
  isSaving,
  wasGraded,
  withoutScores,
} from "@evalfarm/protocol";
import { UserError, globMatcher, groupBy } from "@evalfarm/util";
import { requireSameCases } from "../cases/same-cases.ts";
import { excludeCases, withManifest } from "../cases/selection.ts";
import { declaredSplit, withSplit } from "../cases/splits.ts";
import { matcherIn } from "../scores/tally.ts";
import { InOrderMap } from "./in-order-map.ts";

export type SavedAttempt = Omit<ImportedAttempt, "transcript">;

/** One result file that an offline command was given. */
export interface SavedResult extends Omit<ImportedResults, "attempts"> {
  name: string;
  attempts: InOrderMap<SavedAttempt[]> | Map<string, SavedAttempt[]>;
  /** Whether the result was built from another harness's rows, which may omit model calls. */
  fromRows?: boolean;
  /** The objective and guardrails that a sweep recorded. */
  gate?: Gate | undefined;
}

/** The user's split, manifest and exclusions, applied on top of the cases in the results. */
export interface Annotations {
  split: SplitFile | null;
  manifest: Manifest | null;
  exclude: readonly string[];
}

/** What a review of a climb takes from a sweep's record. A saving must be asked for, and `strict` takes neither. */
export function reviewGate(recorded: Gate | undefined, rules: string = "paired"): Gate | undefined {
  if (!recorded || rules !== "paired") return undefined;
  return isSaving(recorded.objective) ? { ...recorded, objective: "quality" } : recorded;
}

export function savedResult(name: string, { attempts, ...rest }: ImportedResults): SavedResult {
  const kept = attempts.map((attempt) =>
    attempt.transcript === null ? attempt : { ...attempt, transcript: null },
  );
  // These importers make their cases by grouping, so no id is there twice.
  const inOrder = ["inspect", "evalfarm"].includes(rest.format) && groupedInOrder(rest.cases, kept);
  return { ...rest, name, attempts: inOrder || groupBy(kept, (attempt) => attempt.case_id) };
}

/** Null unless the attempts come case by case, in the cases' order. */
function groupedInOrder(
  cases: readonly Case[],
  attempts: readonly SavedAttempt[],
): InOrderMap<SavedAttempt[]> | null {
  const ids = cases.map(({ id }) => id);
  let end = 0;
  const groups = ids.map((id) => {
    const start = end;
    while (attempts[end]?.case_id === id) end++;
    return attempts.slice(start, end);
  });
  return end === attempts.length && groups.every(({ length }) => length > 0)
    ? new InOrderMap(ids, groups)
    : null;
}

/** Whether the result is a JUnit report, or a run folder's copy of one, in which each case's input is just its name. */
export function isTestSuite({ format, fromSuite, cases }: SavedResult): boolean {
  return (
    format === "junit" || (format === "evalfarm" && fromSuite && cases.every(({ id, input }) => input === id))
  );
}

/** Turns each failed try that a test runner retried into an attempt of its own, before the final one. */
export function withRetriesAsRepeats(result: SavedResult): SavedResult {
  if (!isTestSuite(result)) return result;
  const triesOf = (attempt: SavedAttempt): SavedAttempt[] =>
    Object.entries(attempt.checks).flatMap(([name, { failed_tries = 0, reason }]) =>
      Array.from({ length: failed_tries }, () => ({
        ...attempt,
        status: "failed",
        checks: { [name]: { pass: false, reason } },
      })),
    );
  const expanded = [...result.attempts].map(
    ([id, attempts]) => [id, attempts.flatMap((attempt) => [...triesOf(attempt), attempt])] as const,
  );
  return { ...result, attempts: new Map(expanded) };
}

/**
 * Reduces results to passes and fails if only some have scores, as when version 0.1.0 stored one of them. A score of
 * 0.9 would otherwise look like a fall from a pass.
 */
export function onOneScale<Results extends readonly SavedResult[]>(
  results: Results,
): { results: Results; notices: string[] } {
  if (results.every(({ format }) => format !== "evalfarm")) return { results, notices: [] };
  const graded = results.map((result) => [...result.attempts.values()].flat().filter(wasGraded));
  const isScored = graded.map((attempts) => attempts.some(({ checks }) => hasScores(checks)));
  const plain = results.find(
    ({ format, fromRows }, index) =>
      format === "evalfarm" && !fromRows && !isScored[index] && graded[index]?.length,
  );
  if (!plain || !isScored.includes(true)) return { results, notices: [] };
  const reduced = results.map((result) => ({
    ...result,
    attempts: new Map([...result.attempts].map(([id, attempts]) => [id, attempts.map(withoutScores)])),
  }));
  const notice = `${plain.name} has no scores, so only passes and fails are compared. Regrade it to compare scores.`;
  return { results: reduced as readonly SavedResult[] as Results, notices: [notice] };
}

/** Drops the split's sealed entries for a climb's step results, which never contain the sealed cases. */
function splitFor(cases: readonly Case[], split: SplitFile, { format }: SavedResult): SplitFile {
  if (format !== "evalfarm") return split;
  const isSealed = globMatcher(split.sealed ?? []);
  return cases.some((item) => isSealed(item.id)) ? split : { ...split, sealed: [] };
}

/** A review and its page both ask for the annotated cases. */
const lastAnnotated = new WeakMap<
  Annotations,
  { lists: (readonly Case[])[]; cases: Case[]; notices: string[] }
>();

/** The union of the results' cases, with the notes applied. A split file overrides the results' own splits. */
export function annotatedCases(
  results: readonly [SavedResult, ...SavedResult[]],
  notes: Annotations,
): { cases: readonly Case[]; notices: string[] } {
  const lists = results.map(({ cases }) => cases);
  let last = lastAnnotated.get(notes);
  if (last?.lists.length !== lists.length || last.lists.some((list, at) => list !== lists[at])) {
    lastAnnotated.set(notes, (last = { lists, ...annotate(results, notes) }));
  }
  return { cases: last.cases, notices: [...last.notices] };
}

function annotate(
  results: readonly [SavedResult, ...SavedResult[]],
  { split, manifest, exclude }: Annotations,
): { cases: Case[]; notices: string[] } {
  const found: Case[] = [];
  const positions = new Map<string, number>();
  for (const result of results) {
    result.cases.forEach((item, likelyAt) => {
      // Results nearly always list their cases in one order.
      const at = found[likelyAt]?.id === item.id ? likelyAt : (positions.get(item.id) ?? found.length);
      if (at === found.length) positions.set(item.id, at);
      let first = found[at] ?? (split && item.split ? withSplit(item, undefined) : item);
      // An earlier result may be from before the case had tags.
      if (item.fields["tags"] !== undefined && first.fields["tags"] === undefined) {
        first = { ...first, fields: item.fields };
      }
      if (first.input === null && item.input !== null) first = { ...first, input: item.input };
      found[at] = first;
    });
  }
  const cases = withManifest(found, manifest);
  return excludeCases(declaredSplit(cases, split && splitFor(cases, split, results[0])) ?? cases, exclude);
}

export function requireFinished({ name, incomplete }: SavedResult): void {
  if (incomplete === null) return;
  throw new UserError(
    `${name} is from a run that stopped before its end (${incomplete}). Run it to its end, then compare.`,
  );
}

/** Throws a UserError unless all results are finished runs of the same cases. Returns notices of minor differences. */
export function requireComparable(
  results: readonly [SavedResult, ...SavedResult[]],
  cases: readonly Case[],
): string[] {
  const find = matcherIn(cases);
  const casesOf = (result: SavedResult): Case[] => result.cases.filter(({ id }, at) => find(id, at));
  for (const result of results) requireFinished(result);
  return results.slice(1).flatMap((result) => {
    // A candidate that lost its race has only some tuning cases.
    const expected = casesOf(results[0]).filter(({ id }) => !result.droppedAfter || result.attempts.has(id));
    return requireSameCases(expected, casesOf(result), result.name);
  });
}
