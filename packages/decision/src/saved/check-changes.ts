import { type CheckChange, type CheckCount, CHECK_CHANGE_KINDS, type Case } from "@evalfarm/protocol";
import { compareText } from "@evalfarm/util";
import { tallyCase } from "../measurement.ts";
import type { SavedAttempt, SavedResult } from "./saved-results.ts";

/** Null where no attempt names the check, and every attempt got as far as grading. */
function countsOf(item: Case, attempts: readonly SavedAttempt[]): (check: string) => CheckCount | null {
  const { checks, mishaps, statuses } = tallyCase(item, attempts);
  return (check) => {
    const isKnown =
      mishaps > 0 || statuses.error || attempts.some((attempt) => Object.hasOwn(attempt.checks, check));
    return isKnown ? { passed: 0, assessed: mishaps, ...checks.get(check), attempts: attempts.length } : null;
  };
}

function kindOf(before: CheckCount | null, after: CheckCount | null): CheckChange["kind"] | null {
  if (!before?.assessed) return after?.assessed ? "added" : null;
  if (!after) return "removed";
  if (after.assessed === 0) return "unassessed";
  const gain = after.passed * before.assessed - before.passed * after.assessed;
  if (gain < 0) return after.passed === 0 ? "regressed" : "less_reliable";
  if (gain > 0) return "improved";
  return after.assessed < before.assessed ? "less_covered" : null;
}

/** How each of one case's checks fared, with a null kind where nothing changed. */
export function checkChanges(
  item: Case,
  earlier: SavedResult,
  later: SavedResult,
): (Omit<CheckChange, "kind"> & { kind: CheckChange["kind"] | null })[] {
  const [before, after] = [earlier.attempts.get(item.id) ?? [], later.attempts.get(item.id) ?? []];
  const [was, is] = [countsOf(item, before), countsOf(item, after)];
  const names = new Set([...before, ...after].flatMap((attempt) => Object.keys(attempt.checks)));
  return [...names].map((check) => {
    const failing = after.filter(({ checks }) => checks[check]?.pass !== true);
    const [evidence = null] = failing
      .flatMap(({ checks, message }) => checks[check]?.reason ?? message ?? [])
      .sort();
    const [baseline, current] = [was(check), is(check)];
    return {
      case_id: item.id,
      split: item.split ?? null,
      check,
      kind: kindOf(baseline, current),
      baseline,
      current,
      evidence,
    };
  });
}

export function worstFirst(a: CheckChange, b: CheckChange): number {
  const rank = ({ kind }: CheckChange): number => CHECK_CHANGE_KINDS.indexOf(kind);
  const place = ({ case_id, check }: CheckChange): string => `${case_id}\n${check}`;
  return rank(a) - rank(b) || compareText(place(a), place(b));
}
