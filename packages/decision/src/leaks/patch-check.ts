import type { Leak, Rules, Step } from "@evalfarm/protocol";
import { listSome } from "@evalfarm/util";
import { type LeakDetector, isUnseen } from "./leak-detector.ts";

const MAX_HITS = 50;

type PatchRejection = Pick<Step, "decision" | "reason" | "hits">;

function reject(decision: Step["decision"], what: string, hits: readonly Leak[]): PatchRejection {
  const ids = listSome([...new Set(hits.map((hit) => hit.case_id))], 5);
  return { decision, reason: `the patch adds ${what}: ${ids}`, hits: hits.slice(0, MAX_HITS) };
}

/**
 * Rejects a patch that adds case text, before it is measured. Compares the full text of all allowed files before and
 * after, not the added lines, so that text split over lines or steps is found too.
 */
export function checkPatch(
  before: string,
  after: string,
  detector: LeakDetector,
  rules: Rules,
): PatchRejection | null {
  const hits = detector.addedBetween(before, after);
  const leaked = hits.filter(isUnseen);
  if (leaked.length > 0) return reject("rollback_leakage", "the text of held-out or sealed cases", leaked);
  if (rules.paste_check && hits.length > 0) {
    return reject("rollback_pasted_case", "the text of tuning cases, in place of a rule", hits);
  }
  return null;
}
