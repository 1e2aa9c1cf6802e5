// The plan of the final test. A sequential one shares its significance level among its looks, so that all of them
// together merge a useless version no more often than one look would.
import { type Rules, type Split, type Step, isSaving } from "@evalfarm/protocol";
import { sum } from "@evalfarm/util";
import { SIGNIFICANCE_LEVEL, withoutRounding } from "../stats/intervals.ts";
import type { CaseLabels } from "./measurement-source.ts";

/** The repeats of a final test with one look, and of a sequential one's last, as multiples of the climb's. */
export const FINAL_REPEATS_FACTORS = { single: 2, sequential: 4 } as const;
const EARLY_LEVELS = [0.003, 0.005];
/** The least level of the last look at the sealed cases, which must pass five cases that all rise (1/32). */
const LAST_LEVEL = 0.032;
/** Past this, a pooled look would pass so little that it is not worth its attempts. */
const MAX_BITS = 8;

/** The length of each answer in a prefix code. All others take four bits. */
const ANSWER_BITS: Readonly<Record<string, number>> = { keep: 1, rollback_outranked: 1, rollback_overfit: 2 };

export interface PlannedLook {
  splits: Split[];
  /** Undefined for a test with one look. */
  through?: number;
  level: number;
}

/** The splits on which the final test judges the objective. */
export function objectiveSplits(sealedCases: number, { objective }: Rules): Split[] {
  if (sealedCases === 0) return ["held_out"];
  return isSaving(objective) ? ["held_out", "sealed"] : ["sealed"];
}

/** Whether a guardrail needs a bound on its loss. A check or tag cannot lose more than 1. */
export function boundsLoss({ guardrails }: Rules): boolean {
  return guardrails.some(({ metric, max_drop }) => max_drop > 0 && (metric !== undefined || max_drop < 1));
}

/** The splits of the final test. Bounding a loss takes many cases, so a saving or a `max_drop` uses all unseen ones. */
export function finalSplits(sealedCases: number, rules: Rules): Split[] {
  return sealedCases > 0 && boundsLoss(rules) ? ["held_out", "sealed"] : objectiveSplits(sealedCases, rules);
}

export function isInFinalTest({ split = "tuning", suite }: CaseLabels, splits: readonly Split[]): boolean {
  return splits.includes(split) || suite === "regression";
}

/**
 * How much these decisions on held-out cases revealed of them. A proposer that adapts to n bits can at most multiply
 * its chance of passing a test on those cases by 2ⁿ.
 */
export function bitsRevealed(decisions: readonly string[]): number {
  return sum(decisions, (decision) => ANSWER_BITS[decision] ?? 4);
}

export function consultedHeldOut({ held_out, decision }: Step): boolean {
  return held_out !== null || decision === "rollback_fault";
}

/** Looks after each of `stages` repeats. If `bits` is set, what is left of the level goes to all unseen cases together. */
export function planLooks(stages: readonly number[], splits: Split[], bits: number | null): PlannedLook[] {
  const early = stages.slice(0, -1).map((through, at) => ({ splits, through, level: EARLY_LEVELS[at] ?? 0 }));
  const [through, left] = [
    stages.at(-1),
    withoutRounding(SIGNIFICANCE_LEVEL - sum(early, ({ level }) => level)),
  ];
  if (bits === null || bits > MAX_BITS) return [...early, { splits, through, level: left }];
  return [
    ...early,
    { splits, through, level: LAST_LEVEL },
    { splits: ["held_out", "sealed"], through, level: (left - LAST_LEVEL) / 2 ** bits },
  ];
}

/** A third, two thirds and all of these repeats. */
export function stagesOf(repeats: number): number[] {
  return [...new Set([1, 2, 3].map((third) => Math.ceil((repeats * third) / 3)))];
}
