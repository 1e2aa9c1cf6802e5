import * as z from "zod";
import { statusSchema } from "./attempts.ts";
import { splitSchema } from "./cases.ts";

const intervalSchema = z.tuple([z.number(), z.number()]);
export type Interval = z.infer<typeof intervalSchema>;

/**
 * Raised whenever the same attempts could get another verdict. What was decided records it,
 * so that `verify` and a resume take old decisions again as they were taken. Version 1 decided only once,
 * with errors left out.
 */
export const RULES_VERSION = 2;
export const rulesVersionSchema = z.int().min(1).max(RULES_VERSION).default(1);

/** The attempts that lack a verdict, wholly or on some check. */
const leftOutSchema = z.object({
  attempts: z.int(),
  of: z.int(),
  /** The pass rate had they all failed, and had they all passed. */
  range: intervalSchema,
});
export type LeftOut = z.infer<typeof leftOutSchema>;

/** A mean over cases. Null where no case was assessed. */
const rateSchema = z.object({
  cases: z.int(),
  pass_rate: z.number().nullable(),
  interval_95: intervalSchema.nullable(),
  /** Absent where nothing was left out. */
  left_out: leftOutSchema.optional(),
});
export type Rate = z.infer<typeof rateSchema>;

/** The later version's rate beside the earlier one's, on the cases that both had assessed. */
const changeSchema = rateSchema.extend({
  baseline: rateSchema,
  delta: z.number(),
  delta_interval_95: intervalSchema,
  /** How many cases. */
  rose: z.int(),
  fell: z.int(),
  /** Of the sign-flip test: two-sided, then for a rise and for a fall. */
  p_value: z.number(),
  p_rise: z.number(),
  p_fall: z.number(),
});
export type Change = z.infer<typeof changeSchema>;

const variantSummarySchema = z.object({
  name: z.string(),
  ...rateSchema.shape,
  attempts: z.int(),
  passed: z.int(),
  /** With the app's own mishaps. */
  failed: z.int(),
  unassessed: z.int(),
  statuses: z.partialRecord(statusSchema, z.int()),
  /** Null where any graded attempt's cost is unknown. */
  cost_usd: z.number().nullable(),
});
export type VariantSummary = z.infer<typeof variantSummarySchema>;

export const findingSchema = z.object({
  id: z.string(),
  severity: z.enum(["info", "warning"]),
  /** What was seen, then what to do about it. */
  message: z.string(),
  /** The first few of the cases that it is about. */
  cases: z.array(z.string()),
});
export type Finding = z.infer<typeof findingSchema>;

/** One result, or one variant of a sweep, as a health check sees it. */
export const runHealthSchema = z.object({
  name: z.string(),
  ...rateSchema.shape,
  attempts: z.int(),
  checks: z.object({ passed: z.int(), failed: z.int(), unassessed: z.int() }),
  /** Null where no case has two assessed attempts. */
  resolvable_change: z.number().nullable(),
  /** By k: the chance that a case passes in any of k attempts, and in all of them. */
  pass_at_k: z.record(z.string(), z.number()),
  pass_hat_k: z.record(z.string(), z.number()),
});
export type RunHealth = z.infer<typeof runHealthSchema>;

/** Two variants of a sweep, on the same cases. */
const variantComparisonSchema = z.object({
  baseline_variant: z.string(),
  variant: z.string(),
  ...changeSchema.shape,
  /** `p_value` after Holm's correction for the number of comparisons, or that with errors counted as failures if it is larger. */
  p_adjusted: z.number(),
  verdict: z.enum(["better", "worse", "within_noise"]),
  /** Set where the difference is beyond noise only while errors are left out. */
  rests_on_left_out: z.literal(true).optional(),
});
export type VariantComparison = z.infer<typeof variantComparisonSchema>;

/** `assessment` is an attempt that only one of the two gradings has a verdict on. */
export const MOVE_CAUSES = ["grader", "expected", "assessment"] as const;
const causeSchema = z.enum(MOVE_CAUSES);

const moveSchema = z.object({
  variant: z.string(),
  case_id: z.string(),
  repeat: z.int(),
  cause: causeSchema,
  before: z.string(),
  after: z.string(),
  reason: z.string().nullable(),
});
export type Move = z.infer<typeof moveSchema>;

/** What grading the same outputs again changed. None of it is the app's doing. */
export const regradeSchema = z.object({
  variants: z.array(changeSchema.extend({ name: z.string() })),
  moved: z.record(causeSchema, z.int()),
  /** The first of them. */
  moves: z.array(moveSchema),
});
export type Regrade = z.infer<typeof regradeSchema>;

export const sweepReportSchema = z.object({
  variants: z.array(
    variantSummarySchema.extend(runHealthSchema.pick({ pass_at_k: true, pass_hat_k: true }).shape),
  ),
  comparisons: z.array(variantComparisonSchema),
  findings: z.array(findingSchema),
  rules_version: rulesVersionSchema,
});
export type SweepReport = z.infer<typeof sweepReportSchema>;

export const decisionSchema = z.enum([
  "keep",
  "no_change",
  "propose_failed",
  "rollback_leakage",
  "rollback_pasted_case",
  "rollback_fault",
  "rollback_regression",
  "rollback_overfit",
  "rollback_no_gain",
]);

export const recommendationSchema = z.enum([
  "merge",
  "merge_cost",
  "merge_latency",
  "no_change_kept",
  "do_not_merge_regression",
  "do_not_merge_regression_suite",
  "do_not_merge_within_noise",
  "do_not_merge_cost",
  "do_not_merge_leakage",
]);
export type Recommendation = z.infer<typeof recommendationSchema>;

const triageCategorySchema = z.enum([
  "pipeline",
  "truncated",
  "grader_inconsistent",
  "regressed",
  "never_passes",
  "variable",
  "consistent_failure",
]);
export type TriageCategory = z.infer<typeof triageCategorySchema>;

/** Case text found where it should not be. */
export const leakSchema = z.object({
  case_id: z.string(),
  split: splitSchema,
  role: z.enum(["input", "expected", "id"]),
});
export type Leak = z.infer<typeof leakSchema>;

const stallSchema = z.object({
  categories: z.partialRecord(triageCategorySchema, z.int()),
  tuning_headroom: z.number(),
  headroom_below_noise: z.boolean(),
});
export type Stall = z.infer<typeof stallSchema>;

const costChangeSchema = z.object({
  metric: z.enum(["cost", "tokens", "duration"]),
  baseline_mean: z.number(),
  current_mean: z.number(),
  ratio: z.number(),
  /** Of the sign-flip test on each case's mean. For a duration, the larger of that and a t test over repeats. */
  p_fall: z.number(),
});
export type CostChange = z.infer<typeof costChangeSchema>;

export const stepSchema = z.object({
  iteration: z.int(),
  decision: decisionSchema,
  reason: z.string(),
  hits: z.array(leakSchema).default([]),
  /** Null in a review, which runs nothing. */
  repeats: z.int().nullable(),
  /** The repeats that were made, where the step was rolled back without the rest. */
  dropped_after: z.int().nullable().default(null),
  /** The rest, but for `stall`, is null for a step that was not evaluated. */
  measurement: z.string().nullable().default(null),
  result: z.string().nullable().default(null),
  tuning_delta: z.number().nullable().default(null),
  held_out_delta: z.number().nullable().default(null),
  tuning: changeSchema.nullable().default(null),
  held_out: changeSchema.nullable().default(null),
  cost: costChangeSchema.nullable().default(null),
  stall: stallSchema.nullable().default(null),
  rules_version: rulesVersionSchema,
});
export type Step = z.infer<typeof stepSchema>;

const splitNoiseSchema = rateSchema.extend({ headroom: z.number(), resolvable_change: z.number() });
export type SplitNoise = z.infer<typeof splitNoiseSchema>;

export const noiseSchema = z.object({
  tuning: splitNoiseSchema,
  held_out: splitNoiseSchema,
  min_effect: z.number().nullable(),
});
export type Noise = z.infer<typeof noiseSchema>;

/** The measurement that a recommendation rests on. */
const headlineSchema = changeSchema.extend({
  splits: z.array(splitSchema),
  /** Its name, where it was made for the verdict alone. */
  measurement: z.string().nullable(),
  /** The one-sided 95% bound on how much quality was lost. */
  loss_bound: z.number(),
});
export type Headline = z.infer<typeof headlineSchema>;

/** For a verdict within noise: any one of these would be likely to settle it. */
const settlingSchema = z.object({
  cases: z.int().nullable(),
  /** By how much to multiply them. */
  repeats_factor: z.int().nullable(),
  max_quality_drop: z.number().nullable(),
});
export type Settling = z.infer<typeof settlingSchema>;

/** The kept version against the baseline. */
export const finalVerdictSchema = z.object({
  recommendation: recommendationSchema,
  reason: z.string(),
  headline: headlineSchema,
  to_settle: settlingSchema.nullable(),
  /** What limits the trust in it. */
  caveats: z.array(z.string()),
  tuning: changeSchema,
  held_out: changeSchema,
  sealed: changeSchema.nullable(),
  cost: costChangeSchema.nullable(),
  rules_version: rulesVersionSchema,
});
export type FinalVerdict = z.infer<typeof finalVerdictSchema>;

export function recommendsMerge(final: Pick<FinalVerdict, "recommendation"> | null): boolean {
  return final?.recommendation.startsWith("merge") ?? false;
}
