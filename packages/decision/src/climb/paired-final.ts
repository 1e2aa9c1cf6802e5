import {
  type Change,
  type CostChange,
  type Headline,
  type Rules,
  type Split,
  recommendsMerge,
} from "@evalfarm/protocol";
import { pValue, percent, points } from "@evalfarm/util";
import { splitNames } from "../figures.ts";
import { type Pair, changeBetween, describeFall, pairUp, pairsIn } from "../scores/comparison.ts";
import { costChange, repeatLatencyPValue } from "../scores/cost.ts";
import type { ErrorPolicy } from "../scores/left-out.ts";
import type { Measurement } from "../scores/tally.ts";
import { SIGNIFICANCE_LEVEL, withoutRounding } from "../stats/intervals.ts";
import type { CaseLabels, Measured } from "./measurement-source.ts";
import type { Measurer } from "./measurer.ts";
import {
  canBoundLoss,
  canDetectGain,
  describeRequiredSize,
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

export const FINAL_REPEATS_FACTOR = 2;
/** The effect size for the power analysis, if no gain was observed and `min_effect` is not set. */
const DEFAULT_EFFECT_SIZE = 0.05;
const TIMED_ONCE =
  "Each version was timed in one run, so a quieter machine would look like a quicker version. Time each at least twice.";

function decideOnGain(headline: Headline, tested: readonly Pair[], rules: Rules): MergeDecision {
  const { delta, p_rise, splits } = headline;
  const kind = splitNames(splits);
  if (delta > 0 && p_rise <= SIGNIFICANCE_LEVEL) {
    return { recommendation: "merge", reason: `the ${kind} rate rose beyond noise (${pValue(p_rise)})` };
  }
  const fall = describeFall(headline, `${kind} rate`);
  if (fall) return { recommendation: "do_not_merge_regression", reason: fall };

  const gain = delta > 0 ? delta : (rules.min_effect ?? DEFAULT_EFFECT_SIZE);
  const design = designOf(tested);
  // If no case changed, the observed variance is zero, so assume that whole cases would flip (Bernoulli variance).
  const expected = { ...design, variance: design.variance || gain * (1 - gain) };
  const required = requiredSize(expected, (larger) => canDetectGain(larger, gain));
  const to_settle = { ...required, max_quality_drop: null };
  const size = describeRequiredSize(to_settle, kind) || "over a million cases";
  const reason = `the ${kind} change is within noise (${pValue(p_rise)}); to show a gain of ${points(gain)} takes ${size}`;
  return { recommendation: "do_not_merge_within_noise", reason, to_settle };
}

function decideOnSaving(
  headline: Headline,
  tested: readonly Pair[],
  cost: CostChange | null,
  rules: Rules,
): MergeDecision {
  const { delta, loss_bound, splits } = headline;
  const limit = `max_quality_drop is ${percent(rules.max_quality_drop)}`;
  const margin = withoutRounding(delta + rules.max_quality_drop);
  if (margin < 0) {
    const reason = `the ${splitNames(splits)} rate is ${points(delta)} against the baseline, and ${limit}`;
    return { recommendation: "do_not_merge_regression", reason };
  }
  if (!cost) return { recommendation: "do_not_merge_cost", reason: reasons.unknownCost(rules) };
  if (cost.ratio >= 1 || cost.ratio > rules.max_cost_ratio) {
    return { recommendation: "do_not_merge_cost", reason: reasons.costRatio(cost, rules) };
  }
  const saving = `${rules.objective} fell to ${cost.ratio.toFixed(3)}× the baseline's`;
  if (cost.p_fall > SIGNIFICANCE_LEVEL) {
    const reason = `${saving}, which is within noise (${pValue(cost.p_fall)})`;
    return { recommendation: "do_not_merge_cost", reason };
  }
  const bound = `a loss of quality is at most ${percent(loss_bound)} (one-sided 95%), and ${limit}`;
  if (loss_bound <= rules.max_quality_drop) {
    return { recommendation: mergeForObjective(rules), reason: `${saving}; ${bound}` };
  }

  const size = requiredSize(designOf(tested), (larger) => canBoundLoss(larger, margin));
  const to_settle = { ...size, max_quality_drop: roundUp(loss_bound) };
  const reason = `${saving}, but ${bound}; a merge takes ${describeRequiredSize(to_settle, "unseen")}`;
  return { recommendation: "do_not_merge_within_noise", reason, to_settle };
}

/** The splits of the final test. Cost and latency use all unseen cases, since bounding a quality loss takes many. */
export function finalSplits(sealedCases: number, { objective }: Rules): Split[] {
  if (sealedCases === 0) return ["held_out"];
  return objective === "quality" ? ["sealed"] : ["held_out", "sealed"];
}

export function isInFinalTest({ split = "tuning", suite }: CaseLabels, splits: readonly Split[]): boolean {
  return splits.includes(split) || suite === "regression";
}

interface FinalTest {
  splits: Split[];
  before: Measurement;
  after: Measured;
}

async function runFinalTest({ baseline, kept }: ClimbVersions, measurer: Measurer): Promise<FinalTest> {
  const splits = finalSplits(await measurer.source.sealedCases(), measurer.rules);
  const includes = (item: CaseLabels): boolean => isInFinalTest(item, splits);
  const request = { measurement: `final-${kept.version}`, includes, label: "final test" };
  const { before, after } = measurer.source.canRerun
    ? await measurer.measureWithBaseline(kept.version, { ...request, repeatsFactor: FINAL_REPEATS_FACTOR })
    : { before: baseline, after: kept };
  for (const measured of [before, after]) measurer.requireAssessed(measured, request);
  return { splits, before: before.tallies.filter(includes), after };
}

async function decideUnder(
  { before, after, splits }: FinalTest,
  measurer: Measurer,
  errors: ErrorPolicy,
): Promise<{ verdict: MergeDecision; headline: Headline; tested: Pair[]; cost: CostChange | null }> {
  const { rules } = measurer;
  const pairs = pairUp(before, after.tallies, errors);
  const tested = pairsIn(pairs, ...splits);
  const headline = headlineOf(before, after.tallies, splits, errors);
  const cost = costChange(tested, rules.cost_metric);
  const broken = await confirmedBreaks(pairs, after, `final-recheck-${after.version}`, measurer, errors);
  const verdict: MergeDecision =
    broken.length > 0
      ? { recommendation: "do_not_merge_regression_suite", reason: reasons.brokenSuite(broken) }
      : rules.objective === "quality"
        ? decideOnGain(headline, tested, rules)
        : decideOnSaving(headline, tested, cost, rules);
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

/** Runs the final test and decides whether to recommend a merge, under the `paired` rules. */
export async function decidePairedMerge(
  versions: ClimbVersions,
  measurer: Measurer,
): Promise<ClimbConclusion> {
  const { rules, source } = measurer;
  const test = await runFinalTest(versions, measurer);
  const { before, after, splits } = test;
  const { verdict, headline, tested, cost } = await decideUnder(test, measurer, "left_out");
  const measurement = source.canRerun ? after.measurement : null;
  const changeIn = (split: Split): Change | null =>
    splits.includes(split) ? changeBetween(before, after.tallies, [split]) : null;

  const climbed = compare(versions.baseline.tallies, versions.kept.tallies, rules);
  return {
    to_settle: null,
    ...(await confirmMerge(verdict, test, measurer)),
    headline: { ...headline, measurement },
    caveats: [
      ...(splits.includes("held_out") ? [reasons.CHOSEN_ON_HELD_OUT] : []),
      ...(rules.objective === "latency" && repeatLatencyPValue(tested) === null ? [TIMED_ONCE] : []),
    ],
    tuning: climbed.tuning,
    held_out: changeIn("held_out") ?? climbed.held_out,
    sealed: changeIn("sealed"),
    sealedIn: measurement,
    cost,
  };
}
