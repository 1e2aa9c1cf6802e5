import type { Case, ImportedAttempt, ImportedResults, Manifest, SplitFile } from "@evalfarm/protocol";
import { UserError, globMatcher, groupBy } from "@evalfarm/util";
import { excludeCases, idsOf, withManifest } from "../case-selection.ts";
import { requireSameCases } from "../same-cases.ts";
import { declaredSplit } from "../splits.ts";

export type SavedAttempt = Omit<ImportedAttempt, "transcript">;

/** One result file that an offline command was given. */
export interface SavedResult extends Omit<ImportedResults, "attempts"> {
  name: string;
  attempts: Map<string, SavedAttempt[]>;
  /** Whether it is made of another harness's rows, which need not show its model calls. */
  fromRows?: boolean;
}

/** What the user says of the cases, beside what the results do. */
export interface CaseNotes {
  split: SplitFile | null;
  manifest: Manifest | null;
  exclude: readonly string[];
}

export function savedResult(name: string, { attempts, ...rest }: ImportedResults): SavedResult {
  const kept = attempts.map(({ transcript: _, ...attempt }) => attempt);
  return { ...rest, name, attempts: groupBy(kept, (attempt) => attempt.case_id) };
}

/** A JUnit report, or a run folder's copy of one, whose cases have no input but their names. */
export function isTestSuite({ format, fromSuite, cases }: SavedResult): boolean {
  return (
    format === "junit" || (format === "evalfarm" && fromSuite && cases.every(({ id, input }) => input === id))
  );
}

/** Each failed try that a test runner recorded becomes an attempt, before the one that gave the outcome. */
export function withRerunsAsRepeats(result: SavedResult): SavedResult {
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

/** A live climb keeps its sealed cases out of its steps' results, though its split names them. */
function splitFor(cases: readonly Case[], split: SplitFile, { format }: SavedResult): SplitFile {
  const isSealed = globMatcher(split.sealed ?? []);
  return format !== "evalfarm" || cases.some((item) => isSealed(item.id)) ? split : { ...split, sealed: [] };
}

/** Every case of any of the results, as the notes describe it. A split file replaces the results' own splits. */
export function describedCases(
  results: readonly [SavedResult, ...SavedResult[]],
  { split, manifest, exclude }: CaseNotes,
): { cases: Case[]; notices: string[] } {
  const found = new Map<string, Case>();
  for (const item of results.flatMap((result) => result.cases)) {
    if (!found.has(item.id)) found.set(item.id, split ? { ...item, split: undefined } : item);
  }
  const cases = withManifest([...found.values()], manifest);
  return excludeCases(declaredSplit(cases, split && splitFor(cases, split, results[0])) ?? cases, exclude);
}

export function requireFinished({ name, incomplete }: SavedResult): void {
  if (incomplete === null) return;
  throw new UserError(
    `${name} is of a run that stopped before its end (${incomplete}). Run it to its end, then compare.`,
  );
}

/**
 * @returns notices of lesser differences.
 * @throws UserError unless all are finished runs of the same cases.
 */
export function requireComparable(
  results: readonly [SavedResult, ...SavedResult[]],
  cases: readonly Case[],
): string[] {
  const ids = idsOf(cases);
  const casesOf = (result: SavedResult): Case[] => result.cases.filter((item) => ids.has(item.id));
  for (const result of results) requireFinished(result);
  return results.flatMap((result) => requireSameCases(casesOf(results[0]), casesOf(result), result.name));
}
