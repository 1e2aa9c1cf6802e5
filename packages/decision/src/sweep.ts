import { RULES_VERSION, type SweepReport, type Variant, type VariantComparison } from "@evalfarm/protocol";
import { SIGNIFICANT, changeBetween, changeOf, pairUp } from "./comparison.ts";
import { hasTooManyErrors } from "./error-rule.ts";
import { DEFAULT_SATURATION } from "./health/scores/saturation.ts";
import { Survey } from "./health/survey.ts";
import type { SurveyedRun } from "./health/surveyed.ts";
import { hasLeftOut } from "./left-out.ts";
import { summarise } from "./rates.ts";

/** With more variants than this, each is compared with the first alone. */
const MAX_FOR_ALL_PAIRS = 10;
/** Matrix keys whose values are listed weakest first. */
const CAPABILITY_KEY = /model|effort|reasoning|thinking/i;

/** Each variant with the next one that differs from it in one capability alone. */
export function ladderOf(variants: readonly Variant[]): [weaker: number, stronger: number][] {
  const names = Object.keys(variants[0]?.values ?? {});
  return names
    .filter((name) => CAPABILITY_KEY.test(name))
    .flatMap((key) => {
      const latest = new Map<string, number>();
      return variants.flatMap(({ values }, index): [number, number][] => {
        const others = JSON.stringify(names.map((name) => name !== key && values[name]));
        const weaker = latest.get(others);
        latest.set(others, index);
        return weaker === undefined ? [] : [[weaker, index]];
      });
    });
}

export function sweepSurvey(variants: readonly Variant[], min_effect: number | null, isWhole = true): Survey {
  const names = variants.map((variant) => variant.name);
  return new Survey({
    names,
    min_effect,
    saturation: DEFAULT_SATURATION,
    ladder: ladderOf(variants),
    ladderIsConfigured: true,
    unfinished: isWhole ? [] : names,
  });
}

/** Holm's correction: among many comparisons, some would look real by chance. */
function adjusted(pValues: readonly number[]): Map<number, number> {
  const byValue = new Map<number, number>();
  let highest = 0;
  for (const [rank, p] of pValues.toSorted((a, b) => a - b).entries()) {
    highest = Math.min(1, Math.max(highest, p * (pValues.length - rank)));
    byValue.set(p, highest);
  }
  return byValue;
}

/** A variant is better or worse only if that holds too with the leader's errors counted as failures. */
function compareVariants(variants: readonly SurveyedRun[], rulesVersion: number): VariantComparison[] {
  const baselines = variants.length <= MAX_FOR_ALL_PAIRS ? variants : variants.slice(0, 1);
  const compared = baselines
    .flatMap((baseline, index) =>
      variants.slice(index + 1).map(({ name, measurement }) => {
        const change = changeBetween(baseline.measurement, measurement);
        const [trailing, leading] =
          change.delta > 0 ? [baseline.measurement, measurement] : [measurement, baseline.measurement];
        const counted =
          rulesVersion > 1 && leading.some(hasLeftOut) && changeOf(pairUp(trailing, leading, "failed"));
        const pCounted = !counted ? change.p_value : counted.delta > 0 ? counted.p_value : 1;
        return { baseline_variant: baseline.name, variant: name, change, pCounted };
      }),
    )
    .filter(({ change }) => change.cases > 0);
  const leftOut = adjusted(compared.map(({ change }) => change.p_value));
  const failed = adjusted(compared.map(({ pCounted }) => pCounted));
  return compared.map(({ change, pCounted, ...names }) => {
    const pLeftOut = leftOut.get(change.p_value) ?? 1;
    const p_adjusted = Math.max(pLeftOut, failed.get(pCounted) ?? 1);
    const figures = { ...names, ...change, p_adjusted };
    if (p_adjusted <= SIGNIFICANT) return { ...figures, verdict: change.delta > 0 ? "better" : "worse" };
    return {
      ...figures,
      verdict: "within_noise",
      ...(pLeftOut <= SIGNIFICANT && { rests_on_left_out: true }),
    };
  });
}

/** @param survey has been given every case. */
export function reportOnSweep(survey: Survey, rules_version: number = RULES_VERSION): SweepReport {
  const { measurements } = survey;
  const runs = survey.runs().map((run, index) => ({ ...run, measurement: measurements[index] ?? [] }));
  return {
    variants: runs.map(({ name, measurement, pass_at_k, pass_hat_k }) => ({
      ...summarise(name, measurement),
      pass_at_k,
      pass_hat_k,
    })),
    comparisons: compareVariants(
      runs.filter((run) => !hasTooManyErrors(run.measurement)),
      rules_version,
    ),
    findings: survey.findings(),
    rules_version,
  };
}
