import {
  type Attempt,
  type Noise,
  type Rules,
  SKIPPED,
  type Step,
  type TriageCategory,
  attemptScore,
  reachedLimit,
  wasTruncated,
} from "@evalfarm/protocol";
import { headroomOf } from "../scores/noise.ts";
import type { CaseTally, Measurement } from "../scores/tally.ts";
import { withoutRounding } from "../stats/intervals.ts";

export const NEXT_STEPS: Readonly<Record<TriageCategory, string>> = {
  pipeline:
    "The app crashed, hit a cap or could not be graded. Read its stderr and fix that before judging its answers.",
  truncated: "The output was cut off. Raise the token limit, or ask for a shorter answer.",
  grader_inconsistent:
    "The same output both passed and failed. A person should fix the grader; no edit to the app can.",
  regressed: "An earlier kept version passed this case. Find the edit that broke it.",
  never_passes:
    "No kept version has passed this case. A person should check the case and its grader before more edits aim at it.",
  variable: "It passes only sometimes. Look for an instruction that can be read in two ways.",
  consistent_failure:
    "It fails every time. Find the cause that it shares with other failures, and state a general rule.",
  low_score:
    "It passes, but could score better. Compare its output with the expected one, and with the cases that score best.",
};

/** The part of an attempt that tells why it failed. */
export type TriageEvidence = Pick<
  Attempt,
  "status" | "checks" | "metrics" | "message" | "output" | "stop_reason"
>;

function isGradedInconsistently(attempts: readonly TriageEvidence[]): boolean {
  const statuses = new Map<string, Attempt["status"]>();
  // Empty outputs are not compared, since the real work may be in files or a transcript.
  return attempts.some(({ output, status }) => {
    const earlier = statuses.get(output) ?? status;
    statuses.set(output, status);
    return output !== "" && earlier !== status;
  });
}

/**
 * Why a case fails in the kept version, or null where it does not.
 * @param earlier the case in each version that was kept before this one.
 * @param gradesFiles whether the grader also read collected files, so that equal outputs may rightly differ.
 */
export function triage(
  attempts: readonly TriageEvidence[],
  earlier: readonly CaseTally[],
  gradesFiles = false,
): TriageCategory | null {
  const failing = attempts.filter(
    (attempt) => attempt.status !== "passed" && attempt.stop_reason !== SKIPPED,
  );
  if (failing.length === 0) {
    return attempts.some((attempt) => (attemptScore(attempt) ?? 1) < 1) ? "low_score" : null;
  }
  if (failing.some((attempt) => attempt.status !== "failed")) return "pipeline";
  if (failing.some((attempt) => wasTruncated(attempt) || reachedLimit(attempt))) return "truncated";
  if (!gradesFiles && isGradedInconsistently(attempts)) return "grader_inconsistent";
  if (earlier.some((tally) => tally.passRate === 1)) return "regressed";
  if (attempts.some((attempt) => attempt.status === "passed")) return "variable";
  // A partial score shows that the case and its grader work.
  const earnsSome = failing.some(({ checks }) =>
    Object.values(checks).some(({ pass, score = 0 }) => !pass && score > 0),
  );
  return !earnsSome && earlier.length > 0 && earlier.every((tally) => !tally.statuses.passed)
    ? "never_passes"
    : "consistent_failure";
}

/** Whether later steps build on this one. */
export function isAdvance({ decision }: Pick<Step, "decision">): boolean {
  return decision === "keep" || decision === "narrows_gap";
}

/** True each time `stall_after` more iterations in a row have kept nothing. */
export function isStalled(steps: readonly Pick<Step, "decision" | "iteration">[], rules: Rules): boolean {
  const streak = (steps.at(-1)?.iteration ?? 0) - (steps.findLast(isAdvance)?.iteration ?? 0);
  return streak > 0 && streak % rules.stall_after === 0;
}

/** Whether even fixing every tuning failure would be too small a change to detect. */
export function isBelowNoise(tuning: Measurement, noise: Noise, rules: Rules): boolean {
  return (
    rules.objective === "quality" && withoutRounding(headroomOf(tuning) - noise.tuning.resolvable_change) < 0
  );
}
