// EvalArc's rules, which treat every lost pass as a real regression and never as noise.
import { type Change, type Rules, sealedMeasurement } from "@evalfarm/protocol";
import {
  brokeRegressionCase,
  changeBetween,
  listIds,
  lostAPass,
  pairsIn,
  side,
} from "../scores/comparison.ts";
import { hasTooManyErrors } from "../scores/error-limit.ts";
import { pooledInterval } from "../scores/rates.ts";
import { withoutRounding } from "../stats/intervals.ts";
import { type Measurer, isSealed } from "./measurer.ts";
import { RATE_WORDS } from "./objective.ts";
import * as reasons from "./reasons.ts";
import {
  type ClimbConclusion,
  type ClimbVersions,
  type MergeDecision,
  type StepContext,
  type StepDecision,
  type VersionComparison,
  compare,
  headlineOf,
  mergeForObjective,
} from "./rule-set.ts";

/** These rules count passes, whatever scores the graders give. */
function passRateDelta({ pass_rate, baseline }: Change): number {
  return withoutRounding((pass_rate ?? 0) - (baseline.pass_rate ?? 0));
}

function brokenRegressionSuite({ pairs }: VersionComparison): string | null {
  const broken = pairs.filter(brokeRegressionCase);
  return broken.length > 0 ? reasons.brokenSuite(broken) : null;
}

function regression({ pairs, tuning, held_out }: VersionComparison): string | null {
  const lost = pairsIn(pairs, "held_out").filter(lostAPass);
  if (lost.length > 0) return `a held-out check lost a pass: ${listIds(side(lost, "before"))}`;
  if (passRateDelta(held_out) < 0) return "the held-out rate fell";
  return passRateDelta(tuning) < 0 ? "the tuning rate fell" : null;
}

export function decideStrictStep({ comparison }: StepContext, { rules }: Measurer): StepDecision {
  const regressed = brokenRegressionSuite(comparison) ?? regression(comparison);
  if (regressed) return { decision: "rollback_regression", reason: regressed };

  const tuningRose = passRateDelta(comparison.tuning) > 0;
  if (tuningRose && passRateDelta(comparison.held_out) === 0) {
    return { decision: "rollback_overfit", reason: reasons.overfit(RATE_WORDS) };
  }
  if (rules.objective === "quality") {
    if (!tuningRose) return { decision: "rollback_no_gain", reason: reasons.noGain(RATE_WORDS) };
    return { decision: "keep", reason: "the tuning and held-out rates both rose" };
  }
  if (!comparison.cost) return { decision: "rollback_no_gain", reason: reasons.unknownCost(rules) };
  const [{ ratio }, objective] = [comparison.cost, reasons.spending(rules)];
  if (ratio < 1) {
    return { decision: "keep", reason: `${objective} fell to ${ratio.toFixed(3)}× and neither rate fell` };
  }
  return tuningRose && ratio === 1
    ? { decision: "keep", reason: `both rates rose at no higher ${objective}` }
    : { decision: "rollback_no_gain", reason: `${objective} did not fall` };
}

function recommend(comparison: VersionComparison, rules: Rules): MergeDecision {
  const broken = brokenRegressionSuite(comparison);
  if (broken) return { recommendation: "do_not_merge_regression_suite", reason: broken };
  const regressed = regression(comparison);
  if (regressed) return { recommendation: "do_not_merge_regression", reason: regressed };

  if (rules.objective !== "quality") {
    const { cost } = comparison;
    if (!cost) return { recommendation: "do_not_merge_cost", reason: reasons.unknownCost(rules) };
    const isSaving = cost.ratio < 1 && cost.ratio <= rules.max_cost_ratio;
    const recommendation = isSaving ? mergeForObjective(rules) : "do_not_merge_cost";
    return { recommendation, reason: reasons.costRatio(cost, rules) };
  }
  const heldOut = pairsIn(comparison.pairs, "held_out");
  const [, baselineHigh] = pooledInterval(side(heldOut, "before"));
  const [keptLow] = pooledInterval(side(heldOut, "after"));
  if (keptLow > baselineHigh) {
    const reason = "the held-out rate rose beyond noise and no held-out check lost a pass";
    return { recommendation: "merge", reason };
  }
  const reason = "the held-out gain is within noise; add held-out cases or repeats";
  return { recommendation: "do_not_merge_within_noise", reason };
}

/** Measures the sealed cases, unless a suite or saved result already includes them. */
async function sealedTest(
  { baseline, kept }: ClimbVersions,
  measurer: Measurer,
): Promise<Pick<ClimbConclusion, "sealed" | "sealedIn">> {
  if ((await measurer.source.countCases(isSealed)) === 0) return { sealed: null, sealedIn: null };
  const request = {
    measurement: sealedMeasurement(kept.version),
    includes: isSealed,
    label: "sealed test",
  };
  // Remeasure if the sealed cases have too many errors: a step's measurement is immutable, so no resume would fix them.
  const hasSealedErrors =
    measurer.source.canRerun &&
    [baseline, kept].some(({ tallies }) => hasTooManyErrors(tallies.filter(request.includes)));
  const { before, after } =
    baseline.tallies.some(request.includes) && !hasSealedErrors
      ? { before: baseline, after: kept }
      : await measurer.measureWithBaseline(kept.version, request);
  for (const measured of [before, after]) measurer.requireAssessed(measured, request);
  const sealed = changeBetween(before.tallies, after.tallies, ["sealed"], "left_out", measurer.rulesVersion);
  return { sealed: sealed.cases > 0 ? sealed : null, sealedIn: after === kept ? null : after.measurement };
}

/** Sealed cases are reported, and do not change the verdict. */
export async function decideStrictMerge(
  versions: ClimbVersions,
  measurer: Measurer,
): Promise<ClimbConclusion> {
  const comparison = compare(versions.baseline.tallies, versions.kept.tallies, measurer);
  const { tuning, held_out, cost } = comparison;
  return {
    to_settle: null,
    ...recommend(comparison, measurer.rules),
    headline: headlineOf(versions.baseline.tallies, versions.kept.tallies, ["held_out"], measurer),
    caveats: [reasons.CHOSEN_ON_HELD_OUT],
    tuning,
    held_out,
    ...(await sealedTest(versions, measurer)),
    cost,
  };
}
