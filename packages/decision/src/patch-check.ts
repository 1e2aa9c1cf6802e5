import type { Leak, Rules, Step } from "@evalfarm/protocol";
import { listSome } from "@evalfarm/util";
import { type CaseText, isUnseen } from "./case-text.ts";

const MAX_HITS = 50;

export type Refusal = Pick<Step, "decision" | "reason" | "hits">;

function refuse(decision: Step["decision"], what: string, hits: readonly Leak[]): Refusal {
  const ids = listSome([...new Set(hits.map((hit) => hit.case_id))], 5);
  return { decision, reason: `the patch adds ${what}: ${ids}`, hits: hits.slice(0, MAX_HITS) };
}

/**
 * Step 3: refuses a patch before anything is spent on it. Takes the text of all allowed files
 * before and after, not the added lines, so that text split over lines or steps is found too.
 */
export function checkPatch(before: string, after: string, caseText: CaseText, rules: Rules): Refusal | null {
  const hits = caseText.addedBetween(before, after);
  const leaked = hits.filter(isUnseen);
  if (leaked.length > 0) return refuse("rollback_leakage", "the text of held-out or sealed cases", leaked);
  if (rules.paste_check && hits.length > 0) {
    return refuse("rollback_pasted_case", "the text of tuning cases, in place of a rule", hits);
  }
  return null;
}
