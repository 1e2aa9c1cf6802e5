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
import {
  type Pair,
  SIGNIFICANT,
  changeBetween,
  describeFall,
  pairUp,
  pairsIn,
  withoutRounding,
} from "../comparison.ts";
import { costChange } from "../cost.ts";
import type { ErrorReading } from "../left-out.ts";
import type { Measurement } from "../measurement.ts";
import { chanceOfQuickerRuns } from "../run-noise.ts";
import type { CaseLabels, Measured } from "./lab.ts";
import type { Measurer } from "./measurer.ts";
import { boundsLoss, describeSettling, designOf, findsGain, roundedUp, sizeFor } from "./power.ts";
import { confirmedBreaks } from "./regression-suite.ts";
import {
  CHOSEN_ON_HELD_OUT,
  type Conclusion,
  type Standing,
  type Verdict,
  WITH_ERRORS_AS_FAILURES,
  brokenSuite,
  compare,
  describeRatio,
  headlineOf,
  mergeOfSaving,
  unknownMeasure,
} from "./rule-set.ts";

export const FINAL_REPEATS_FACTOR = 2;
/** The gain to size a test for, where none was seen and `min_effect` is not set. */
const MODEST_GAIN = 0.05;
const TIMED_ONCE =
  "Each version was timed in one run, so a quieter machine would look like a quicker version. Time each at least twice.";

function judgeGain(headline: Headline, tested: readonly Pair[], rules: Rules): Verdict {
  const { delta, p_rise, splits } = headline;
  const kind = splitNames(splits);
  if (delta > 0 && p_rise <= SIGNIFICANT) {
    return { recommendation: "merge", reason: `the ${kind} rate rose beyond noise (${pValue(p_rise)})` };
  }
  const fall = describeFall(headline, `${kind} rate`);
  if (fall) return { recommendation: "do_not_merge_regression", reason: fall };

  const gain = delta > 0 ? delta : (rules.min_effect ?? MODEST_GAIN);
  const design = designOf(tested);
  // Where no case has moved, a gain would come as whole cases.
  const expected = { ...design, variance: design.variance || gain * (1 - gain) };
  const to_settle = { ...sizeFor(expected, (larger) => findsGain(larger, gain)), max_quality_drop: null };
  const size = describeSettling(to_settle, kind) || "over a million cases";
  return {
    recommendation: "do_not_merge_within_noise",
    reason: `the ${kind} change is within noise (${pValue(p_rise)}); to show a gain of ${points(gain)} takes ${size}`,
    to_settle,
  };
}

function judgeSaving(
  headline: Headline,
  tested: readonly Pair[],
  cost: CostChange | null,
  rules: Rules,
): Verdict {
  const { delta, loss_bound, splits } = headline;
  const margin = `max_quality_drop is ${percent(rules.max_quality_drop)}`;
  const room = withoutRounding(delta + rules.max_quality_drop);
  if (room < 0) {
    const reason = `the ${splitNames(splits)} rate is ${points(delta)} against the baseline, and ${margin}`;
    return { recommendation: "do_not_merge_regression", reason };
  }
  if (!cost) return { recommendation: "do_not_merge_cost", reason: unknownMeasure(rules) };
  if (cost.ratio >= 1 || cost.ratio > rules.max_cost_ratio) {
    return { recommendation: "do_not_merge_cost", reason: describeRatio(cost, rules) };
  }
  const saving = `${rules.objective} fell to ${cost.ratio.toFixed(3)}× the baseline's`;
  if (cost.p_fall > SIGNIFICANT) {
    return {
      recommendation: "do_not_merge_cost",
      reason: `${saving}, which is within noise (${pValue(cost.p_fall)})`,
    };
  }
  const bound = `a loss of quality is at most ${percent(loss_bound)} (one-sided 95%), and ${margin}`;
  if (loss_bound <= rules.max_quality_drop) {
    return { recommendation: mergeOfSaving(rules), reason: `${saving}; ${bound}` };
  }

  const size = sizeFor(designOf(tested), (larger) => boundsLoss(larger, room));
  const to_settle = { ...size, max_quality_drop: roundedUp(loss_bound) };
  return {
    recommendation: "do_not_merge_within_noise",
    reason: `${saving}, but ${bound}; a merge takes ${describeSettling(to_settle, "unseen")}`,
    to_settle,
  };
}

/** A bound on a loss needs all the cases that it can get. */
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

async function finalTest({ baseline, kept }: Standing, measurer: Measurer): Promise<FinalTest> {
  const splits = finalSplits(await measurer.lab.sealedCases(), measurer.rules);
  const includes = (item: CaseLabels): boolean => isInFinalTest(item, splits);
  const request = { measurement: `final-${kept.version}`, includes, label: "final test" };
  const { before, after } = measurer.lab.canRerun
    ? await measurer.besideBaseline(kept.version, { ...request, repeatsFactor: FINAL_REPEATS_FACTOR })
    : { before: baseline, after: kept };
  for (const measured of [before, after]) measurer.requireAssessed(measured, request);
  return { splits, before: before.tallies.filter(includes), after };
}

async function judgeOnce(
  { before, after, splits }: FinalTest,
  measurer: Measurer,
  errors: ErrorReading,
): Promise<{ verdict: Verdict; headline: Headline; tested: Pair[]; cost: CostChange | null }> {
  const { rules } = measurer;
  const pairs = pairUp(before, after.tallies, errors);
  const tested = pairsIn(pairs, ...splits);
  const headline = headlineOf(before, after.tallies, splits, errors);
  const cost = costChange(tested, rules.cost_metric);
  const broken = await confirmedBreaks(pairs, after, `final-recheck-${after.version}`, measurer, errors);
  const verdict: Verdict =
    broken.length > 0
      ? { recommendation: "do_not_merge_regression_suite", reason: brokenSuite(broken) }
      : rules.objective === "quality"
        ? judgeGain(headline, tested, rules)
        : judgeSaving(headline, tested, cost, rules);
  return { verdict, headline, tested, cost };
}

/** A merge stands only if it holds with the kept version's errors counted as failures. */
async function confirmed(first: Verdict, test: FinalTest, measurer: Measurer): Promise<Verdict> {
  if (!recommendsMerge(first) || !measurer.needsSecondReading(test.after)) return first;
  const { verdict } = await judgeOnce(test, measurer, "failed");
  return recommendsMerge(verdict)
    ? first
    : { ...verdict, reason: `${WITH_ERRORS_AS_FAILURES}, ${verdict.reason}` };
}

/** Merge or not, under the `paired` rules. */
export async function judgePairedClimb(standing: Standing, measurer: Measurer): Promise<Conclusion> {
  const { rules, lab } = measurer;
  const test = await finalTest(standing, measurer);
  const { before, after, splits } = test;
  const { verdict, headline, tested, cost } = await judgeOnce(test, measurer, "left_out");
  const measurement = lab.canRerun ? after.measurement : null;
  const changeIn = (split: Split): Change | null =>
    splits.includes(split) ? changeBetween(before, after.tallies, [split]) : null;

  const climbed = compare(standing.baseline.tallies, standing.kept.tallies, rules);
  return {
    to_settle: null,
    ...(await confirmed(verdict, test, measurer)),
    headline: { ...headline, measurement },
    caveats: [
      ...(splits.includes("held_out") ? [CHOSEN_ON_HELD_OUT] : []),
      ...(rules.objective === "latency" && chanceOfQuickerRuns(tested) === null ? [TIMED_ONCE] : []),
    ],
    tuning: climbed.tuning,
    held_out: changeIn("held_out") ?? climbed.held_out,
    sealed: changeIn("sealed"),
    sealedIn: measurement,
    cost,
  };
}
