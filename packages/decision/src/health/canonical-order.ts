import { passedShare } from "@evalfarm/protocol";
import { compareText } from "@evalfarm/util";
import type { SurveyedAttempt } from "./surveyed.ts";

/** Sorted by every fraction that a tally adds up, since the last bits of a sum depend on its order. */
export function inCanonicalOrder(attempts: readonly SurveyedAttempt[]): SurveyedAttempt[] {
  return attempts
    .map((attempt) => ({ attempt, score: passedShare(attempt.checks) }))
    .sort(
      (a, b) =>
        compareText(a.attempt.status, b.attempt.status) ||
        a.score - b.score ||
        (a.attempt.cost_usd ?? 0) - (b.attempt.cost_usd ?? 0) ||
        (a.attempt.duration_ms ?? 0) - (b.attempt.duration_ms ?? 0),
    )
    .map(({ attempt }) => attempt);
}
