import {
  type Change,
  type CostChange,
  type GuardrailResult,
  type Headline,
  type Rules,
  type Split,
  isSaving,
  measureOf,
  nameMeasure,
  recommendsMerge,
} from "@evalfarm/protocol";
import { pValue, percent, points } from "@evalfarm/util";
import { formatMeasure, splitNames } from "../figures.ts";
import { describeBlocking, suspicions } from "../guardrails/outcome.ts";
import { type Pair, changeBetween, pairUp, pairsIn } from "../scores/comparison.ts";
import { costChange, repeatLatencyPValue } from "../scores/cost.ts";
import type { ErrorPolicy } from "../scores/left-out.ts";
import { SIGNIFICANCE_LEVEL, withoutRounding } from "../stats/intervals.ts";
import { type FinalTest, runFinalTest } from "./final-test.ts";
import { checkGuardrails } from "./guardrail-check.ts";
import { type Measurer, OutOfAttempts, isUnsealed } from "./measurer.ts";
import { describeFall, metricChangeOf, readObjective, wordingOf } from "./objective.ts";
import {
  canBoundLoss,
  canDetectGain,
  describeRequiredSize,
  designFrom,
  designOf,
  requiredSize,
  roundUp,
} from "./power.ts";
import { confirmedBreaks } from "./regression-suite.ts";
import * as reasons from "./reasons.ts";
import {
  type ClimbConclusion,
  type ClimbVersions,
  type MergeDecision,
  compare,
  headlineOf,
  mergeForObjective,
} from "./rule-set.ts";

/** The effect size for the power analysis, if no gain was observed and `min_effect` is not set. */
const DEFAULT_EFFECT_SIZE = 0.05;
const TIMED_ONCE =
  "Each version was timed in one run, so a quieter machine would look like a quicker version. Time each at least twice.";

const UNSETTLED: MergeDecision = {
  recommendation: "do_not_merge_within_noise",
  reason:
    "a guardrail or a regression case may be broken, and the budget has no room for a second look. Raise it, and add --resume",
};

function decideOnGain({ splits, level }: FinalTest, tested: readonly Pair[], rules: Rules): MergeDecision {
  const { gain: observed, gains, change } = readObjective(tested, rules);
  const { delta, p_rise } = observed;
  const [kind, words] = [splitNames(splits), wordingOf(tested, rules)];
  if (delta > 0 && p_rise <= level) {
    return {
      recommendation: "merge",
      reason: `the ${kind} ${words.noun} ${words.rose} beyond noise (${pValue(p_rise)})`,
    };
  }
  const fall = describeFall(observed, kind, words);
  if (fall) return { recommendation: "do_not_merge_regression", reason: fall };

  const needed = p_rise <= SIGNIFICANCE_LEVEL ? `, and this look needs ${level.toFixed(3)}` : "";
  const withinNoise = `the ${kind} change is within noise (${pValue(p_rise)}${needed})`;
  const isMetric = typeof rules.objective === "object";
  // A metric has no usual effect size to plan for.
  if (isMetric && delta <= 0) return { recommendation: "do_not_merge_within_noise", reason: withinNoise };
  const gain = delta > 0 ? delta : (rules.min_effect ?? DEFAULT_EFFECT_SIZE);
  const design = isMetric ? designFrom(gains, 0) : designOf(tested);
  // If no case changed, the observed variance is zero, so assume that whole cases would flip (Bernoulli variance).
  const expected = isMetric ? design : { ...design, variance: design.variance || gain * (1 - gain) };
  const required = requiredSize(expected, (larger) => canDetectGain(larger, gain));
  const to_settle = { ...required, max_quality_drop: null };
  const size = describeRequiredSize(to_settle, kind) || "over a million cases";
  const reason = `${withinNoise}; to show a gain of ${isMetric ? formatMeasure(change, gain) : points(gain)} takes ${size}`;
  return { recommendation: "do_not_merge_within_noise", reason, to_settle };
}

function decideOnSaving(
  headline: Headline,
  tested: readonly Pair[],
  cost: CostChange | null,
  { rules, rulesVersion }: Measurer,
): MergeDecision {
  const { delta, loss_bound, splits } = headline;
  const limit = `max_quality_drop is ${percent(rules.max_quality_drop)}`;
  const margin = withoutRounding(delta + rules.max_quality_drop);
  if (margin < 0) {
    const reason = `the ${splitNames(splits)} ${wordingOf(tested, rules).noun} is ${points(delta)} against the baseline, and ${limit}`;
    return { recommendation: "do_not_merge_regression", reason };
  }
  if (!cost) return { recommendation: "do_not_merge_cost", reason: reasons.unknownCost(rules) };
  if (cost.ratio >= 1 || cost.ratio > rules.max_cost_ratio) {
    return { recommendation: "do_not_merge_cost", reason: reasons.costRatio(cost, rules) };
  }
  const saving = `${reasons.spending(rules)} fell to ${cost.ratio.toFixed(3)}× the baseline's`;
  if (cost.p_fall > SIGNIFICANCE_LEVEL) {
    const reason = `${saving}, which is within noise (${pValue(cost.p_fall)})`;
    return { recommendation: "do_not_merge_cost", reason };
  }
  const bound = `a loss of quality is at most ${percent(loss_bound)} (one-sided 95%), and ${limit}`;
  if (loss_bound <= rules.max_quality_drop) {
    return { recommendation: mergeForObjective(rules), reason: `${saving}; ${bound}` };
  }

  const size = requiredSize(designOf(tested), (larger) => canBoundLoss(larger, margin, rulesVersion));
  const to_settle = { ...size, max_quality_drop: roundUp(loss_bound) };
  const reason = `${saving}, but ${bound}; a merge takes ${describeRequiredSize(to_settle, "unseen")}`;
  return { recommendation: "do_not_merge_within_noise", reason, to_settle };
}

/** A stated guardrail that none of the final test's cases has is tested on those that the steps used. */
async function finalGuardrails(
  test: FinalTest,
  measurer: Measurer,
  errors: ErrorPolicy,
): Promise<GuardrailResult[]> {
  const { guardrails: stated } = measurer.rules;
  const measurement = `guard-final-${test.after.version}`;
  const results = await checkGuardrails({ ...test, stated, measurement, errors }, measurer);
  const tested = new Set(results.map(nameMeasure));
  const untested = stated.filter((guardrail) => !tested.has(nameMeasure(measureOf(guardrail))));
  if (untested.length === 0) return results;
  const { baseline: before, kept: after } = test.climbed;
  const change = { before, after, includes: isUnsealed, stated: untested, errors };
  const rest = await checkGuardrails({ ...change, measurement: `${measurement}-open` }, measurer);
  return [...results, ...rest.filter(({ max_drop }) => max_drop !== null)];
}

async function guarded(
  verdict: MergeDecision,
  test: FinalTest,
  measurer: Measurer,
  errors: ErrorPolicy,
): Promise<MergeDecision> {
  if (!recommendsMerge(verdict) || !measurer.hasGuardrails) return verdict;
  const guardrails = await finalGuardrails(test, measurer, errors);
  const reason = describeBlocking(guardrails, "breached", "unproven");
  return reason
    ? { recommendation: "do_not_merge_guardrail", reason, guardrails }
    : { ...verdict, guardrails };
}

async function decideUnder(
  test: FinalTest,
  measurer: Measurer,
  errors: ErrorPolicy,
): Promise<{ verdict: MergeDecision; headline: Headline; tested: Pair[]; cost: CostChange | null }> {
  const { rules } = measurer;
  const {
    before: { tallies: before },
    after,
    splits,
  } = test;
  const pairs = pairUp(before, after.tallies, errors);
  const tested = pairsIn(pairs, ...splits);
  const headline = headlineOf(before, after.tallies, splits, measurer, errors);
  const cost = costChange(tested, rules.cost_metric);
  const decide = async (): Promise<MergeDecision> => {
    const broken = await confirmedBreaks(pairs, after, `final-recheck-${after.version}`, measurer, errors);
    if (broken.length > 0) {
      return { recommendation: "do_not_merge_regression_suite", reason: reasons.brokenSuite(broken) };
    }
    const verdict = isSaving(rules.objective)
      ? decideOnSaving(headline, tested, cost, measurer)
      : decideOnGain(test, tested, rules);
    return guarded(verdict, test, measurer, errors);
  };
  const verdict = await decide().catch((error: unknown) => {
    if (error instanceof OutOfAttempts) return UNSETTLED;
    throw error;
  });
  return { verdict, headline, tested, cost };
}

/** A merge is recommended only if it still would be with the kept version's errors counted as failures. */
async function confirmMerge(
  first: MergeDecision,
  test: FinalTest,
  measurer: Measurer,
): Promise<MergeDecision> {
  if (!recommendsMerge(first) || !measurer.needsErrorCheck(test.after)) return first;
  const { verdict } = await decideUnder(test, measurer, "failed");
  return recommendsMerge(verdict) ? first : { ...verdict, reason: reasons.withErrorsFailed(verdict.reason) };
}

/**
 * Runs the final test and decides whether to recommend a merge, under the `paired` rules.
 * @param bits what the climb has revealed of the held-out cases.
 */
export async function decidePairedMerge(
  versions: ClimbVersions,
  bits: number,
  measurer: Measurer,
): Promise<ClimbConclusion> {
  const { rules, source } = measurer;
  const { test, looks } = await runFinalTest(versions, bits, measurer);
  const {
    before: { tallies: before },
    after,
    splits,
  } = test;
  const { verdict, headline, tested, cost } = await decideUnder(test, measurer, "left_out");
  const measurement = source.canRerun ? after.measurement : null;
  const changeIn = (split: Split): Change | null =>
    splits.includes(split)
      ? changeBetween(before, after.tallies, [split], "left_out", measurer.rulesVersion)
      : null;

  const climbed = compare(versions.baseline.tallies, versions.kept.tallies, measurer);
  return {
    to_settle: null,
    ...(await confirmMerge(verdict, test, measurer)),
    headline: { ...headline, measurement },
    ...(looks.length > 0 && { looks }),
    caveats: [
      ...(splits.includes("held_out") ? [reasons.CHOSEN_ON_HELD_OUT] : []),
      ...(rules.objective === "latency" && repeatLatencyPValue(tested) === null ? [TIMED_ONCE] : []),
      ...(recommendsMerge(verdict) ? suspicions(verdict.guardrails) : []),
    ],
    tuning: climbed.tuning,
    held_out: changeIn("held_out") ?? climbed.held_out,
    sealed: changeIn("sealed"),
    sealedIn: measurement,
    cost,
    objective: metricChangeOf(tested, rules),
  };
}
