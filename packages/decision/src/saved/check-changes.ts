import {
  CHECK_CHANGE_KINDS,
  type Case,
  type CheckChange,
  type CheckCount,
  isAppFailure,
  wasGraded,
} from "@evalfarm/protocol";
import { compareText, pluralize, truncate } from "@evalfarm/util";
import type { SavedAttempt, SavedResult } from "./saved-results.ts";

/** Null if every attempt was graded and none has that check. */
function countOf(attempts: readonly SavedAttempt[], check: string): CheckCount | null {
  const count = { passed: 0, assessed: 0, attempts: attempts.length };
  let isKnown = false;
  for (const { status, checks } of attempts) {
    const result = Object.hasOwn(checks, check) ? checks[check] : undefined;
    isKnown ||= result !== undefined || !wasGraded({ status });
    if (status === "error") continue;
    count.passed += Number(result?.pass === true);
    count.assessed += Number(typeof result?.pass === "boolean") + Number(isAppFailure(status));
  }
  return isKnown ? count : null;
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

/** The first, in sorted order, of the reasons for which a check did not pass. */
function evidenceOf(attempts: readonly SavedAttempt[], check: string): string | null {
  let first: string | null = null;
  for (const { checks, message } of attempts) {
    const reason = checks[check]?.pass === true ? null : (checks[check]?.reason ?? message);
    if (reason !== null && (first === null || reason < first)) first = reason;
  }
  return first;
}

/** The checks of these cases that changed between two results, and how many did not. */
export function checkChanges(
  cases: readonly Case[],
  earlier: SavedResult,
  later: SavedResult,
): { changes: CheckChange[]; unchanged: number } {
  const changes: CheckChange[] = [];
  let unchanged = 0;
  for (const { id, split = null } of cases) {
    const [before, after] = [earlier.attempts.get(id) ?? [], later.attempts.get(id) ?? []];
    const names = new Set<string>();
    for (const { checks } of [...before, ...after]) for (const name in checks) names.add(name);
    for (const check of names) {
      const [baseline, current] = [countOf(before, check), countOf(after, check)];
      const kind = kindOf(baseline, current);
      if (kind === null) unchanged += 1;
      else {
        changes.push({
          case_id: id,
          split,
          check,
          kind,
          baseline,
          current,
          evidence: evidenceOf(after, check),
        });
      }
    }
  }
  return { changes, unchanged };
}

export function worstFirst(a: CheckChange, b: CheckChange): number {
  return (
    CHECK_CHANGE_KINDS.indexOf(a.kind) - CHECK_CHANGE_KINDS.indexOf(b.kind) ||
    compareText(`${a.case_id}\n${a.check}`, `${b.case_id}\n${b.check}`)
  );
}

export function isLostCheck({ kind }: CheckChange): boolean {
  return kind === "unassessed" || kind === "removed";
}

/**
 * Reports the checks that count as failed only because they went missing, since an outage or a broken fixture would
 * look like a worse app.
 */
export function lostCheckNotices(cases: readonly Case[], before: SavedResult, after: SavedResult): string[] {
  if (!after.fromSuite) return [];
  const mayHaveLost = ({ id }: Case): boolean => {
    const graded = after.attempts.get(id)?.find(wasGraded)?.checks;
    for (const attempt of before.attempts.get(id) ?? []) {
      if (!graded || !wasGraded(attempt)) return true;
      for (const name in attempt.checks) if (typeof graded[name]?.pass !== "boolean") return true;
    }
    return false;
  };
  const lost = checkChanges(cases.filter(mayHaveLost), before, after)
    .changes.filter(isLostCheck)
    .sort(worstFirst);
  const [first] = lost;
  if (!first) return [];
  const cause = truncate(first.evidence?.replace(/\s+/g, " ") ?? "it is not in the file", 200, "");
  return [
    `Counted as failed in ${after.name}: ${pluralize(lost.length, "check")} that ${before.name} assessed, now missing, skipped or in error. If the change is not to blame, run it again. The first, in "${first.case_id}": ${cause}`,
  ];
}
