import type { Rules } from "@evalfarm/protocol";
import { pValue, percent, points } from "@evalfarm/util";
import { splitNames } from "../figures.ts";
import { SIGNIFICANT, changeOf, describeFall, withoutRounding } from "../comparison.ts";
import type { ErrorReading } from "../left-out.ts";
import { type Measurer, isOpen } from "./measurer.ts";
import { confirmedBreaks } from "./regression-suite.ts";
import {
  type Comparison,
  type Judgement,
  type Trial,
  WITH_ERRORS_AS_FAILURES,
  brokenSuite,
  compare,
  unknownMeasure,
} from "./rule-set.ts";

/** Looser than a merge's: a keep that was luck costs little, since the final test judges the sum. */
const WORTH_KEEPING = 0.1;
/** A loss this clear is not measured again. */
const BEYOND_DOUBT = 0.01;
/** What better answers may add to the kept version's cost or latency. */
const MAX_DEARER = 1.1;

const OPEN_SPLITS = ["held_out", "tuning"] as const;

function fall(comparison: Comparison): string | undefined {
  return OPEN_SPLITS.map((split) => describeFall(comparison[split], `${splitNames([split])} rate`)).find(
    Boolean,
  );
}

function dropSinceBaseline(overall: Comparison, { max_quality_drop }: Rules): string | undefined {
  const split = OPEN_SPLITS.find((name) => withoutRounding(overall[name].delta + max_quality_drop) < 0);
  return (
    split &&
    `the ${splitNames([split])} rate is ${points(overall[split].delta)} against the baseline, and max_quality_drop is ${percent(max_quality_drop)}`
  );
}

function judgeRise({ pairs, tuning, held_out }: Comparison): Judgement {
  if (tuning.delta <= 0) return { decision: "rollback_no_gain", reason: "the tuning rate did not rise" };
  if (held_out.delta <= 0) {
    return { decision: "rollback_overfit", reason: "the tuning rate rose and the held-out rate did not" };
  }
  const { fell, p_rise } = changeOf(pairs);
  if (fell === 0) return { decision: "keep", reason: "both rates rose and no case fell" };
  return p_rise <= WORTH_KEEPING
    ? { decision: "keep", reason: `both rates rose (${pValue(p_rise)})` }
    : { decision: "rollback_no_gain", reason: `both rates rose, but within noise (${pValue(p_rise)})` };
}

function judgeSaving(step: Comparison, overall: Comparison, rules: Rules): Judgement {
  const { cost } = step;
  if (!cost || !overall.cost) return { decision: "rollback_no_gain", reason: unknownMeasure(rules) };
  const measure = `${rules.objective} is ${cost.ratio.toFixed(3)}× the kept version's`;
  if (cost.ratio < 1 && cost.p_fall <= SIGNIFICANT) {
    return { decision: "keep", reason: `${measure}, which is beyond noise (${pValue(cost.p_fall)})` };
  }
  const rise = judgeRise(step);
  if (rise.decision === "rollback_overfit") return rise;
  if (rise.decision !== "keep") {
    return {
      decision: rise.decision,
      reason: `${rules.objective} did not fall beyond noise, and ${rise.reason}`,
    };
  }
  return withoutRounding(cost.ratio - MAX_DEARER) <= 0 && overall.cost.ratio <= 1
    ? { decision: "keep", reason: `${rise.reason}; ${measure}` }
    : {
        decision: "rollback_no_gain",
        reason: `both rates rose, but ${measure} and ${overall.cost.ratio.toFixed(3)}× the baseline's`,
      };
}

/** By chance alone an equally good version often seems a few points worse, so a saving gets a second hearing. */
async function confirmedDrop(
  overall: Comparison,
  { candidate }: Trial,
  measurer: Measurer,
  errors: ErrorReading,
): Promise<string | undefined> {
  const drop = dropSinceBaseline(overall, measurer.rules);
  if (!drop || !measurer.isWorthRepeating(candidate) || changeOf(overall.pairs).p_fall <= BEYOND_DOUBT) {
    return drop;
  }
  const { before, after } = await measurer.besideBaseline(candidate.version, {
    measurement: `confirm-${candidate.version}`,
    includes: isOpen,
    errors,
    label: `second look at step ${Number(candidate.version)}`,
  });
  return (
    dropSinceBaseline(compare(before.tallies, after.tallies, measurer.rules, errors), measurer.rules) && drop
  );
}

async function judgeOnce(trial: Trial, measurer: Measurer, errors: ErrorReading): Promise<Judgement> {
  const { rules } = measurer;
  const { baseline, kept, candidate, comparison } = trial;
  const overall =
    kept === baseline ? comparison : compare(baseline.tallies, candidate.tallies, rules, errors);
  // Against the baseline too, or one unlucky attempt of the kept version would end a case's protection.
  const pairs = [...comparison.pairs, ...overall.pairs];
  const broken = await confirmedBreaks(pairs, candidate, `recheck-${candidate.version}`, measurer, errors);
  if (broken.length > 0) return { decision: "rollback_regression", reason: brokenSuite(broken) };

  if (rules.objective === "quality") {
    const reason = fall(comparison);
    return reason ? { decision: "rollback_regression", reason } : judgeRise(comparison);
  }
  const saving = judgeSaving(comparison, overall, rules);
  const reason =
    saving.decision === "keep"
      ? await confirmedDrop(overall, trial, measurer, errors)
      : dropSinceBaseline(overall, rules);
  return reason ? { decision: "rollback_regression", reason } : saving;
}

/** Step 4 under the `paired` rules. */
export async function judgePairedStep(trial: Trial, measurer: Measurer): Promise<Judgement> {
  const { reference, candidate } = trial;
  const first = await judgeOnce(trial, measurer, "left_out");
  if (first.decision !== "keep" || !measurer.needsSecondReading(candidate)) return first;
  const comparison = compare(reference, candidate.tallies, measurer.rules, "failed");
  const { decision, reason } = await judgeOnce({ ...trial, comparison }, measurer, "failed");
  return decision === "keep" ? first : { decision, reason: `${WITH_ERRORS_AS_FAILURES}, ${reason}` };
}
