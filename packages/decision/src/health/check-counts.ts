import { type RunHealth, isAppFailure } from "@evalfarm/protocol";
import type { CaseTally } from "../measurement.ts";
import type { SurveyedAttempt } from "./surveyed.ts";

export type CheckCounts = RunHealth["checks"];

/** Counts every verdict of one case's attempts. An attempt that was never graded still counts for one. */
export function addCheckCounts(
  counts: CheckCounts,
  tally: CaseTally,
  attempts: readonly SurveyedAttempt[],
): void {
  counts.failed += tally.mishaps * Math.max(1, tally.checks.size);
  for (const { status, checks } of attempts) {
    if (isAppFailure(status)) continue;
    const verdicts = Object.values(checks);
    if (status === "error" && verdicts.length === 0) counts.unassessed += 1;
    for (const { pass } of verdicts) counts[pass === null ? "unassessed" : pass ? "passed" : "failed"] += 1;
  }
}
