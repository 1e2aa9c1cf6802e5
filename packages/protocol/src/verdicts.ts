import * as z from "zod";
import { statusSchema } from "./attempts.ts";
import { splitSchema } from "./cases.ts";
import { describedEnum } from "./described-enum.ts";
import {
  breakdownSchema,
  guardrailResultsSchema,
  intervalSchema,
  metricChangeSchema,
  sliceSchema,
  testedSliceSchema,
  trivialBaselineSchema,
} from "./slices.ts";

// The optional fields here are also absent from what version 0.1.0 stored.

/**
 * Increment this whenever the same attempts could lead to a different decision. Decisions record it, so that
 * `verify` and a resume can replay them under their own rules. Version 1 never counted errors as failures, and
 * guardrails and the wider interval of a change in few cases began with version 3. Races, second looks at close calls
 * and the sequential final test began with version 4.
 */
export const RULES_VERSION = 4;
export const rulesVersionSchema = z
  .int()
  .min(1)
  .max(RULES_VERSION)
  .default(1)
  .describe("The version of the decision rules, under which `verify` replays the decision.");

const leftOutSchema = z.object({
  attempts: z.int().describe("How many attempts lack a result, wholly or on some check."),
  of: z.int().describe("How many attempts there are in all."),
  range: intervalSchema.describe("The pass rate if they had all failed, and if they had all passed."),
  score_range: intervalSchema.optional().describe("The same for the score."),
});
export type LeftOut = z.infer<typeof leftOutSchema>;

export const rateSchema = z.object({
  cases: z.int().describe("How many cases were assessed."),
  pass_rate: z
    .number()
    .nullable()
    .describe("The share of a case's checks that passed, averaged over cases. Null if none was assessed."),
  interval_95: intervalSchema.nullable().describe("The 95% interval of the pass rate."),
  score: z.number().nullable().optional().describe("The mean of the cases' scores, from 0 to 1."),
  score_interval_95: intervalSchema.nullable().optional().describe("The 95% interval of the score."),
  scored: z.literal(true).optional().describe("Set if a check is more than a pass or fail."),
  left_out: leftOutSchema.optional().describe("Present only if the rate leaves attempts out."),
});
export type Rate = z.infer<typeof rateSchema>;

/** A paired comparison of a later version with an earlier one, on the cases that were assessed in both. */
export const changeSchema = rateSchema.extend({
  baseline: rateSchema.describe("The earlier version's rate."),
  delta: z.number().describe("The mean change of score per case."),
  delta_interval_95: intervalSchema.describe("The 95% interval of `delta`."),
  rose: z.int().describe("How many cases scored higher."),
  fell: z.int().describe("How many cases scored lower."),
  p_value: z.number().describe("The sign-flip test's two-sided p-value."),
  p_rise: z.number().describe("The one-sided p-value of a rise."),
  p_fall: z.number().describe("The one-sided p-value of a fall."),
});
export type Change = z.infer<typeof changeSchema>;

const variantSummarySchema = z.object({
  name: z.string().describe("The variant's name."),
  ...rateSchema.shape,
  attempts: z.int().describe("The sum of `passed`, `failed` and `unassessed`."),
  passed: z.int().describe("How many attempts passed."),
  failed: z.int().describe("How many failed, app failures included."),
  unassessed: z.int().describe("How many ended in `error`."),
  statuses: z.partialRecord(statusSchema, z.int()).describe("The count of each status that occurred."),
  cost_usd: z.number().nullable().describe("The total cost. Null if any graded attempt's is unknown."),
});
export type VariantSummary = z.infer<typeof variantSummarySchema>;

export const findingSchema = z.object({
  id: z.string().describe("The kind of finding."),
  severity: z.enum(["info", "warning"]).describe("Only a warning fails `--require-healthy`."),
  message: z.string().describe("What was seen, and what to do about it."),
  cases: z.array(z.string()).describe("Up to 20 of the cases concerned."),
});
export type Finding = z.infer<typeof findingSchema>;

/** The health check's summary of one result file, or of one variant of a sweep. */
export const runHealthSchema = z.object({
  name: z.string(),
  ...rateSchema.shape,
  attempts: z.int(),
  checks: z.object({ passed: z.int(), failed: z.int(), unassessed: z.int() }),
  /** Null if no case has two assessed attempts to estimate the noise from. */
  resolvable_change: z.number().nullable(),
  pass_at_k: z.record(z.string(), z.number()).describe("By k, the chance of a pass in any of k attempts."),
  pass_hat_k: z.record(z.string(), z.number()).describe("By k, the chance of a pass in all k attempts."),
});
export type RunHealth = z.infer<typeof runHealthSchema>;

const variantComparisonSchema = z.object({
  baseline_variant: z.string().describe("The variant that is compared against."),
  variant: z.string().describe("The variant that is compared with it."),
  ...changeSchema.shape,
  p_adjusted: z.number().describe("`p_value` after Holm's correction, or with errors as failures if larger."),
  verdict: z.enum(["better", "worse", "within_noise"]).describe("How `variant` compares in score."),
  slices: z.array(testedSliceSchema).optional().describe("The change of each check, metric and tag."),
  rests_on_left_out: z.literal(true).optional().describe("Set if only left-out errors make it significant."),
});
export type VariantComparison = z.infer<typeof variantComparisonSchema>;

/** Why a regraded attempt changed result. `assessment` means that only one of the two gradings assessed it. */
export const MOVE_CAUSES = ["grader", "expected", "assessment"] as const;
const causeSchema = z.enum(MOVE_CAUSES);

const moveSchema = z.object({
  variant: z.string().describe("The attempt's variant."),
  case_id: z.string().describe("The attempt's case."),
  repeat: z.int().describe("The attempt's repeat."),
  cause: causeSchema.describe("What changed: the grader, the expected answer, or whether it was assessed."),
  before: z.string().describe("The earlier result."),
  after: z.string().describe("The new result."),
  reason: z.string().nullable().describe("The grader's reason."),
});
export type Move = z.infer<typeof moveSchema>;

/** The differences that a regrade made. The outputs are the same, so none is due to the app. */
export const regradeSchema = z.object({
  variants: z
    .array(changeSchema.extend(variantSummarySchema.pick({ name: true }).shape))
    .describe("Each variant's change of rate."),
  moved: z.record(causeSchema, z.int()).describe("How many attempts changed result, by cause."),
  moves: z.array(moveSchema).describe("The first 200 of those attempts."),
});
export type Regrade = z.infer<typeof regradeSchema>;

export const sweepReportSchema = z.object({
  variants: z
    .array(
      variantSummarySchema.extend({
        ...runHealthSchema.pick({ pass_at_k: true, pass_hat_k: true }).shape,
        ...breakdownSchema.partial().shape,
      }),
    )
    .describe("Each variant's results."),
  baselines: z.array(trivialBaselineSchema).optional().describe("What trivial answers would score."),
  comparisons: z
    .array(variantComparisonSchema)
    .describe("Every pair of variants, or each with the first if over 10."),
  findings: z.array(findingSchema).describe("Health findings, warnings first."),
  rules_version: rulesVersionSchema,
});
export type SweepReport = z.infer<typeof sweepReportSchema>;

export const decisionSchema = describedEnum({
  keep: "The objective improved on both the tuning and the held-out cases, or cost or latency fell.",
  narrows_gap:
    "A cheaper variant scores higher with the edit, but not yet enough. The next edit builds on it.",
  no_change: "The proposer changed nothing, or made the same edit as another candidate.",
  propose_failed: "The proposer exited with an error or hit a limit.",
  rollback_leakage: "The edit adds the text of a held-out or sealed case.",
  rollback_pasted_case: "The edit adds the text of a tuning case.",
  rollback_fault: "The edit causes a fault that would stop the run, and the kept version does not.",
  rollback_regression: "A regression case now fails, or the objective worsened on a split.",
  rollback_guardrail: "The edit would be kept, but it harms a check, a tag or a metric that is guarded.",
  rollback_outranked: "The candidate would be kept, but another did better. A later step may combine them.",
  rollback_overfit: "The objective improved on the tuning cases, and not on the held-out ones.",
  rollback_no_gain: "The edit gains nothing, or does not report the cost that the objective needs.",
});

export const recommendationSchema = describedEnum({
  merge: "The score, or the metric that is the objective, improved beyond noise.",
  merge_cost: "The cost fell beyond noise, and the loss of quality is within `max_quality_drop`.",
  merge_latency: "The latency fell beyond noise, and the loss of quality is within `max_quality_drop`.",
  no_change_kept: "No step was kept.",
  do_not_merge_regression: "The objective worsened, or a saving lost too much quality.",
  do_not_merge_guardrail: "A guardrail is breached, or its loss cannot be shown to be within `max_drop`.",
  do_not_merge_regression_suite: "A regression case that always passed now fails.",
  do_not_merge_within_noise: "The evidence is too weak. The reason says what would settle it.",
  do_not_merge_cost: "The cost or latency did not fall enough.",
  do_not_merge_leakage: "The allowed files contain the text of a held-out or sealed case.",
});
export type Recommendation = z.infer<typeof recommendationSchema>;

export const triageCategorySchema = describedEnum({
  pipeline: "An attempt ended in an error or an app failure.",
  truncated: "A failing output stopped at a token limit.",
  grader_inconsistent: "The same output both passed and failed.",
  regressed: "The case always passed in an earlier kept version.",
  never_passes: "The case has failed in two or more kept versions: suspect the case or the grader.",
  variable: "The case passes in some attempts.",
  consistent_failure: "The case fails for none of the reasons above.",
  low_score: "The case passes, but scores below 1, or is in the worse half for the objective's metric.",
});
export type TriageCategory = z.infer<typeof triageCategorySchema>;

/** Case text that was found in an edit or in the allowed files. */
export const leakSchema = z.object({
  case_id: z.string().describe("The case whose text was found."),
  split: splitSchema.describe("That case's split."),
  role: z.enum(["input", "expected", "id"]).describe("The part of the case that was found."),
});
export type Leak = z.infer<typeof leakSchema>;

/** Identifies one version's results within a measurement. */
export const measurementRefSchema = z.object({
  measurement: z.string().describe("The measurement's name."),
  version: z.string().describe("The version's name."),
});

const stallSchema = z.object({
  categories: z
    .partialRecord(triageCategorySchema, z.int())
    .describe("Failing tuning cases, by triage category."),
  tuning_headroom: z.number().describe("One minus the tuning score."),
  headroom_below_noise: z.boolean().describe("Whether that is below the resolvable change."),
});
export type Stall = z.infer<typeof stallSchema>;

const costChangeSchema = z.object({
  metric: z.enum(["cost", "tokens", "duration"]).describe("What was compared."),
  baseline_mean: z.number().describe("The earlier version's mean."),
  current_mean: z.number().describe("The later version's mean."),
  ratio: z.number().describe("The later mean divided by the earlier one."),
  ratio_interval_95: intervalSchema.optional().describe("The 95% interval of `ratio`."),
  p_fall: z
    .number()
    .describe("The sign-flip test's p-value, or for a duration a t test's over repeats if larger."),
});
export type CostChange = z.infer<typeof costChangeSchema>;

/** What a climb's budget allowed one candidate. */
const paceSchema = z.object({
  allowance: z
    .int()
    .nullable()
    .describe("The attempts that were left for each proposal. Null without a budget."),
  limit: z.int().nullable().describe("The most that this one could take."),
});
export type Pace = z.infer<typeof paceSchema>;

export const stepSchema = z.object({
  iteration: z.int().describe("Counted from 1. Iteration 0 tries the other variants."),
  candidate: z.int().default(1).describe("Counted from 1 in each iteration."),
  round: z.int().optional().describe("Candidates with the same number were tried side by side."),
  parent: z.string().optional().describe("The version that it was built on."),
  combines: z.string().optional().describe("The outranked version whose edit it adds to `parent`."),
  variant: z.string().optional().describe("Set if it is `parent` on another variant."),
  aim: z.array(z.string()).optional().describe("The failures that its proposer got, if not all."),
  pace: paceSchema.optional().describe("What the budget allowed it."),
  attempts: z.int().optional().describe("How many attempts it took. 0 in a review."),
  attempts_so_far: z.int().optional().describe("The climb's total by then, with all other measurements."),
  decision: decisionSchema.describe("Whether the edit was kept."),
  reason: z.string().describe("The decision in words."),
  hits: z.array(leakSchema).default([]).describe("Case text that was found in the edit."),
  repeats: z.int().nullable().describe("The planned repeats. Null in a review."),
  dropped_after: z
    .int()
    .nullable()
    .default(null)
    .describe("The last repeat that it reached, if dropped early."),
  measurement: z.string().nullable().default(null).describe("Null, like the figures, if not evaluated."),
  against: measurementRefSchema.optional().describe("The kept version's results that it was compared with."),
  result: z.string().nullable().default(null).describe("The step's file in `results/`."),
  tuning_delta: z.number().nullable().default(null).describe("The change of the tuning score."),
  held_out_delta: z.number().nullable().default(null).describe("The change of the held-out score."),
  tuning: changeSchema.nullable().default(null).describe("The tuning cases against the kept version."),
  held_out: changeSchema.nullable().default(null).describe("The held-out cases, if it got that far."),
  cost: costChangeSchema.nullable().default(null).describe("The change of cost or latency."),
  objective: z
    .object({
      tuning: metricChangeSchema.describe("On the tuning cases."),
      held_out: metricChangeSchema.nullable().describe("On the held-out cases, if it got that far."),
    })
    .optional()
    .describe("The change of the metric that is the objective, if one is."),
  guardrails: guardrailResultsSchema,
  stall: stallSchema.nullable().default(null).describe("Set if the climb stalled at this step."),
  rules_version: rulesVersionSchema,
});
export type Step = z.infer<typeof stepSchema>;

/** The parts of a step that a replay cannot recompute from attempts. Its outcome is among them only if it has no result. */
export const stepRecordSchema = stepSchema
  .pick({
    iteration: true,
    candidate: true,
    round: true,
    combines: true,
    variant: true,
    aim: true,
    pace: true,
  })
  .extend(
    stepSchema.pick({
      repeats: true,
      result: true,
      rules_version: true,
      decision: true,
      reason: true,
      attempts: true,
    }).shape,
  )
  .partial({ iteration: true, decision: true, reason: true });
export type StepRecord = z.infer<typeof stepRecordSchema>;

const splitNoiseSchema = rateSchema.extend({
  headroom: z.number().describe("One minus the score."),
  resolvable_change: z.number().describe("The smallest change that can be told from noise."),
  objective: sliceSchema
    .extend({ resolvable_change: z.number().describe("The same, in the metric's units.") })
    .optional()
    .describe("The metric that is the objective, if one is."),
});
export type SplitNoise = z.infer<typeof splitNoiseSchema>;

export const noiseSchema = z.object({
  tuning: splitNoiseSchema.describe("The baseline on the tuning cases."),
  held_out: splitNoiseSchema.describe("The baseline on the held-out cases."),
  min_effect: z.number().nullable().describe("The config's `min_effect`."),
});
export type Noise = z.infer<typeof noiseSchema>;

const headlineSchema = changeSchema.extend({
  splits: z.array(splitSchema).describe("The splits that it covers."),
  measurement: z.string().nullable().describe("Its name, if it was made for the verdict alone."),
  loss_bound: z.number().describe("The one-sided 95% bound on the loss of score."),
});
export type Headline = z.infer<typeof headlineSchema>;

const settlingSchema = z.object({
  cases: z.int().nullable().describe("This many cases."),
  repeats_factor: z.int().nullable().describe("This many times the repeats."),
  max_quality_drop: z.number().nullable().describe("This `max_quality_drop`."),
});
export type Settling = z.infer<typeof settlingSchema>;

const lookSchema = z.object({
  splits: z.array(splitSchema).describe("The splits that it tested."),
  repeats: z.int().describe("The repeats so far."),
  level: z.number().describe("The one-sided p-value that a merge needed."),
  p_rise: z.number().describe("The p-value that it found."),
});
export type Look = z.infer<typeof lookSchema>;

/** A climb's verdict, which compares the last kept version with the baseline. */
export const finalVerdictSchema = z.object({
  recommendation: recommendationSchema.describe("Whether to merge the kept version."),
  reason: z.string().describe("The recommendation in words."),
  headline: headlineSchema.describe("The comparison that the recommendation rests on."),
  looks: z.array(lookSchema).optional().describe("Each look of a sequential final test."),
  to_settle: settlingSchema
    .nullable()
    .describe("If within noise: changes, any one of which should settle it."),
  caveats: z.array(z.string()).describe("Reasons to trust the verdict less."),
  tuning: changeSchema.describe("The change on the tuning cases."),
  held_out: changeSchema.describe("The change on the held-out cases."),
  sealed: changeSchema.nullable().describe("The change on the sealed cases."),
  cost: costChangeSchema.nullable().describe("The change of cost or latency."),
  objective: metricChangeSchema.optional().describe("The objective's metric, on the cases of `headline`."),
  guardrails: guardrailResultsSchema,
  rules_version: rulesVersionSchema,
});
export type FinalVerdict = z.infer<typeof finalVerdictSchema>;

export function recommendsMerge(final: Pick<FinalVerdict, "recommendation"> | null): boolean {
  return final?.recommendation.startsWith("merge") ?? false;
}
