import { type Objective, type Step, isSaving } from "@evalfarm/protocol";

const DID_NOT_HOLD = "It did not hold on unseen cases.";

const UNMEASURED: Partial<Record<Step["decision"], string>> = {
  keep: "It was kept.",
  narrows_gap: "It helped, and the files now have it, but the score must rise further.",
  rollback_outranked: "It helped, but another edit helped more.",
  no_change: "It changed no file, or only repeated another edit.",
  propose_failed: "The proposer failed.",
  rollback_leakage: "It copied the text of a case, and was not measured.",
  rollback_pasted_case: "It copied the text of a case, and was not measured.",
  rollback_fault: "It broke the app, so that it could not be measured.",
};

/**
 * Why a step won or lost, for the proposer. A step's own `reason` has held-out figures and ids, so this is worded from
 * its decision and its tuning figures alone.
 * @param breached the guardrails that tuning cases show to be breached.
 */
export function describeOutcome(
  step: Pick<Step, "decision" | "tuning_delta" | "objective"> & {
    tuning: { rose: number; fell: number } | null;
  },
  objective: Objective,
  breached: readonly string[],
): string {
  const { decision, tuning, tuning_delta } = step;
  const fixed = UNMEASURED[decision];
  if (fixed) return fixed;
  const counts = tuning ? ` Of the tuning cases, ${tuning.rose} scored higher and ${tuning.fell} lower.` : "";
  if (breached.length > 0) return `It harmed the ${breached.join(" and the ")}.${counts}`;
  if (isSaving(objective) && decision === "rollback_no_gain") return `It showed no clear saving.${counts}`;
  if (tuning_delta === null) return "It was rolled back.";
  const gain =
    typeof objective === "string" || !step.objective
      ? tuning_delta
      : step.objective.tuning.delta * (objective.direction === "min" ? -1 : 1);
  if ((gain < 0 || tuning_delta < 0) && decision !== "rollback_no_gain") {
    return `It did worse on the tuning cases.${counts}`;
  }
  if (gain <= 0 && !isSaving(objective)) return `It gained nothing on the tuning cases.${counts}`;
  return `${decision === "rollback_no_gain" ? "Its gain was too small to tell from chance." : DID_NOT_HOLD}${counts}`;
}
