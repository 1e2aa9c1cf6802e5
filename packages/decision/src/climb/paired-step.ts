import { type GuardrailResult, type Rules, type Split, isSaving, stepName } from "@evalfarm/protocol";
import { pValue, percent, points } from "@evalfarm/util";
import { splitNames } from "../figures.ts";
import { describeBlocking } from "../guardrails/outcome.ts";
import { changeOf, pairsIn } from "../scores/comparison.ts";
import type { ErrorPolicy } from "../scores/left-out.ts";
import type { Gain } from "../slices/slice-change.ts";
import { SIGNIFICANCE_LEVEL, withoutRounding } from "../stats/intervals.ts";
import { checkGuardrails } from "./guardrail-check.ts";
import { type Measurer, isUnsealed } from "./measurer.ts";
import { describeFall, readObjective, wordingOf } from "./objective.ts";
import { confirmedBreaks } from "./regression-suite.ts";
import * as reasons from "./reasons.ts";
import { type StepContext, type StepDecision, type VersionComparison, compare } from "./rule-set.ts";

/** The significance level to keep a step. Looser than a merge's, since the final test catches steps that were kept by luck. */
const KEEP_SIGNIFICANCE = 0.1;
/** The same for one repeat, after a race that has already shown a lead. */
const FRUGAL_SIGNIFICANCE = 0.5;
/** A drop with a p-value this low is not measured again. */
const NO_RECHECK_P_VALUE = 0.01;
/** A step that raises quality may multiply the kept version's cost or latency by at most this. */
const MAX_COST_GROWTH = 1.1;

const UNSEALED_SPLITS = ["held_out", "tuning"] as const;

function dropSinceBaseline(overall: VersionComparison, rules: Rules): string | undefined {
  const { max_quality_drop } = rules;
  const split = UNSEALED_SPLITS.find((name) => withoutRounding(overall[name].delta + max_quality_drop) < 0);
  return (
    split &&
    `the ${splitNames([split])} ${wordingOf(overall.pairs, rules).noun} is ${points(overall[split].delta)} against the baseline, and max_quality_drop is ${percent(max_quality_drop)}`
  );
}

/** The objective's change on each split. */
function gainsOf({ pairs, ...scores }: VersionComparison, rules: Rules): Record<"tuning" | "held_out", Gain> {
  if (typeof rules.objective !== "object") return scores;
  const gainIn = (split: Split): Gain => readObjective(pairsIn(pairs, split), rules).gain;
  return { tuning: gainIn("tuning"), held_out: gainIn("held_out") };
}

export function decideOnGain(comparison: VersionComparison, rules: Rules, isFrugal = false): StepDecision {
  const { tuning, held_out } = gainsOf(comparison, rules);
  const words = wordingOf(comparison.pairs, rules);
  if (tuning.delta <= 0) return { decision: "rollback_no_gain", reason: reasons.noGain(words) };
  if (held_out.delta <= 0) return { decision: "rollback_overfit", reason: reasons.overfit(words) };
  const { fell, p_rise } = readObjective(comparison.pairs, rules).gain;
  const rise = `${words.both} ${words.rose}`;
  if (fell === 0) return { decision: "keep", reason: `${rise} and no case ${words.fell}` };
  return p_rise <= (isFrugal ? FRUGAL_SIGNIFICANCE : KEEP_SIGNIFICANCE)
    ? { decision: "keep", reason: `${rise} (${pValue(p_rise)})` }
    : { decision: "rollback_no_gain", reason: `${rise}, but within noise (${pValue(p_rise)})` };
}

function decideOnSaving(step: VersionComparison, overall: VersionComparison, rules: Rules): StepDecision {
  const { cost } = step;
  if (!cost || !overall.cost) return { decision: "rollback_no_gain", reason: reasons.unknownCost(rules) };
  const measure = `${reasons.spending(rules)} is ${cost.ratio.toFixed(3)}× the kept version's`;
  if (cost.ratio < 1 && cost.p_fall <= SIGNIFICANCE_LEVEL) {
    return { decision: "keep", reason: `${measure}, which is beyond noise (${pValue(cost.p_fall)})` };
  }
  const rise = decideOnGain(step, rules);
  if (rise.decision === "rollback_overfit") return rise;
  if (rise.decision !== "keep") {
    return { ...rise, reason: `${reasons.spending(rules)} did not fall beyond noise, and ${rise.reason}` };
  }
  if (withoutRounding(cost.ratio - MAX_COST_GROWTH) <= 0 && overall.cost.ratio <= 1) {
    return { decision: "keep", reason: `${rise.reason}; ${measure}` };
  }
  const reason = `${wordingOf(step.pairs, rules).both} rose, but ${measure} and ${overall.cost.ratio.toFixed(3)}× the baseline's`;
  return { decision: "rollback_no_gain", reason };
}

/**
 * An equally good version often measures a few points worse by chance, so a saving's drop in quality is measured again
 * before it counts.
 */
async function confirmedDrop(
  overall: VersionComparison,
  { candidate }: StepContext,
  measurer: Measurer,
  errors: ErrorPolicy,
): Promise<string | undefined> {
  const drop = dropSinceBaseline(overall, measurer.rules);
  if (!drop || !measurer.isWorthRepeating(candidate)) return drop;
  if (changeOf(overall.pairs).p_fall <= NO_RECHECK_P_VALUE) return drop;
  const { before, after } = await measurer.measureWithBaseline(candidate.version, {
    measurement: `confirm-${candidate.version}`,
    includes: isUnsealed,
    errors,
    label: `second look at step ${stepName(candidate.version)}`,
  });
  const again = compare(before.tallies, after.tallies, measurer, errors);
  return dropSinceBaseline(again, measurer.rules) && drop;
}

async function decideUnder(
  step: StepContext,
  measurer: Measurer,
  errors: ErrorPolicy,
): Promise<StepDecision> {
  const { rules } = measurer;
  const { baseline, kept, candidate, comparison } = step;
  const overall =
    kept === baseline ? comparison : compare(baseline.tallies, candidate.tallies, measurer, errors);
  // Compare with the baseline too, or one unlucky attempt of the kept version would end a regression case's protection.
  const pairs = [...comparison.pairs, ...overall.pairs];
  const broken = await confirmedBreaks(pairs, candidate, `recheck-${candidate.version}`, measurer, errors);
  if (broken.length > 0) return { decision: "rollback_regression", reason: reasons.brokenSuite(broken) };

  if (!isSaving(rules.objective)) {
    const [gains, words] = [gainsOf(comparison, rules), wordingOf(comparison.pairs, rules)];
    const reason = UNSEALED_SPLITS.map((split) =>
      describeFall(gains[split], splitNames([split]), words),
    ).find(Boolean);
    return reason
      ? { decision: "rollback_regression", reason }
      : decideOnGain(comparison, rules, step.isFrugal);
  }
  const saving = decideOnSaving(comparison, overall, rules);
  const reason =
    saving.decision === "keep"
      ? await confirmedDrop(overall, step, measurer, errors)
      : dropSinceBaseline(overall, rules);
  return reason ? { decision: "rollback_regression", reason } : saving;
}

/** Tests the guardrails against the baseline, so that harm cannot add up in small steps, and against the kept version. */
async function guardrailsOf(
  step: StepContext,
  measurer: Measurer,
  errors: ErrorPolicy,
): Promise<GuardrailResult[]> {
  const { baseline, kept, candidate: after } = step;
  const measurement = `guard-${after.version}`;
  const change = { after, includes: isUnsealed, errors };
  const stated = measurer.rules.guardrails;
  const results = await checkGuardrails({ ...change, before: baseline, stated, measurement }, measurer);
  if (kept === baseline || describeBlocking(results, "breached")) return results;
  const sinceKept = { ...change, before: kept, stated: [], measurement: `${measurement}-${kept.version}` };
  return [...results, ...(await checkGuardrails(sinceKept, measurer))];
}

/** A loss that is merely not bounded yet blocks no step, since only the final test can bound it. */
async function decideGuarded(
  step: StepContext,
  measurer: Measurer,
  errors: ErrorPolicy,
): Promise<StepDecision> {
  const decided = await decideUnder(step, measurer, errors);
  if (decided.decision !== "keep" || !measurer.hasGuardrails) return decided;
  const guardrails = await guardrailsOf(step, measurer, errors);
  const reason = describeBlocking(guardrails, "breached");
  return reason ? { decision: "rollback_guardrail", reason, guardrails } : { ...decided, guardrails };
}

/** Says why a candidate lost its race, which was on tuning cases alone. */
export async function decideOnTuning(
  { candidate, comparison, isFrugal }: StepContext,
  measurer: Measurer,
): Promise<StepDecision> {
  const { pairs } = comparison;
  const broken = await confirmedBreaks(
    pairs,
    candidate,
    `recheck-${candidate.version}`,
    measurer,
    "left_out",
  );
  const [{ gain }, words] = [readObjective(pairs, measurer.rules), wordingOf(pairs, measurer.rules)];
  if (broken.length > 0) return { decision: "rollback_regression", reason: reasons.brokenSuite(broken) };
  // One attempt each at a few flaky cases shows no regression.
  const fall = !isFrugal && describeFall(gain, "tuning", words);
  if (fall) return { decision: "rollback_regression", reason: fall };
  const reason =
    gain.delta > 0 ? `the tuning ${words.noun} ${words.rose} too little to go on` : reasons.noGain(words);
  return { decision: "rollback_no_gain", reason };
}

/** Decides whether to keep or roll back a step, under the `paired` rules. */
export async function decidePairedStep(step: StepContext, measurer: Measurer): Promise<StepDecision> {
  const { reference, candidate } = step;
  const first = await decideGuarded(step, measurer, "left_out");
  if (first.decision !== "keep" || !measurer.needsErrorCheck(candidate)) return first;
  const comparison = compare(reference, candidate.tallies, measurer, "failed");
  const second = await decideGuarded({ ...step, comparison }, measurer, "failed");
  return second.decision === "keep" ? first : { ...second, reason: reasons.withErrorsFailed(second.reason) };
}
