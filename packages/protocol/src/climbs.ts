import * as z from "zod";
import { hashSchema, relativePathSchema, treeSchema } from "./blobs.ts";
import { splitSchema } from "./cases.ts";
import { describedEnum } from "./described-enum.ts";
import { jsonSchema } from "./json.ts";
import { finalVerdictSchema, leakSchema, measurementRefSchema, noiseSchema, stepSchema } from "./verdicts.ts";

/** A climb's version runs on one variant. Without `variant`, it runs on all of the run's. */
const versionSchema = z.object({ name: z.string(), tree: hashSchema, variant: z.string().optional() });
export type Version = z.infer<typeof versionSchema>;

const keptVersionSchema = versionSchema.extend({ result: z.string() });
export type KeptVersion = z.infer<typeof keptVersionSchema>;

/** The measurements whose attempts a final verdict's figures come from. */
const finalSourcesSchema = z.object({
  baseline: z.string(),
  kept: z.string(),
  /** Null if the sealed cases were not measured separately. */
  sealed: z.string().nullable(),
});
export type FinalSources = z.infer<typeof finalSourcesSchema>;

/** What a replay of the final test cannot tell from the attempts. */
const finalPlanSchema = z.object({
  /** The most attempts that it could take. Null without a budget. */
  limit: z.int().nullable(),
  /** What earlier climbs revealed of the held-out cases. */
  earlier_bits: z.int(),
});
export type FinalPlan = z.infer<typeof finalPlanSchema>;

export const stopReasonSchema = describedEnum({
  max_iterations: "The climb made all its iterations.",
  max_attempts: "The attempts that were left would only pay for the final test.",
  budget_usd: "The money that was left would only pay for the final test.",
  stopped_below_noise: "Mending every remaining failure would be too small a gain to detect.",
  variants_tried: "The climb has no proposer, and has tried its variants.",
  no_proposals: "With `max_attempts`: ten iterations in a row gave no edit to measure.",
});
export type StopReason = z.infer<typeof stopReasonSchema>;

export const climbReportSchema = z.object({
  noise: noiseSchema.nullable().describe("The baseline's noise and headroom."),
  hidden: z.array(z.string()).describe("Workspace files that the proposer did not get."),
  steps: z.array(stepSchema).describe("Each step's decision."),
  /** The baseline, then each version that was kept. */
  kept: z.tuple([keptVersionSchema], keptVersionSchema),
  /** The measurement behind each result file, by its path in the run folder. */
  results: z.record(relativePathSchema, measurementRefSchema),
  /** The measurements of the sealed cases that verdicts have used. */
  sealed_tests: z.array(z.string()),
  /** Held-out or sealed text that was found in the kept version. */
  leaks: z.array(leakSchema),
  stopped: stopReasonSchema.nullable(),
  /** The version that edits build on while the proposer closes a cheaper variant's gap in quality. */
  behind: versionSchema.optional(),
  /** All attempts so far. Absent from climbs that version 0.1.0 stored. */
  attempts: z.int().optional(),
  /** The totals after the last iteration. The next iteration is paced by them, so a resume paces it alike. */
  spent: z
    .object({
      attempts: z.int(),
      usd: z.number(),
      proposer_usd: z.number(),
      /** The mean cost of an attempt at each side of the final test. */
      attempt_usd: z.object({ baseline: z.number(), kept: z.number() }).optional(),
      /** Set once the search has stopped, so that later attempts are the final test's. */
      is_last: z.boolean().optional(),
      /** Those later attempts, as a resume found them. */
      final_attempts: z.int().optional(),
    })
    .optional(),
  final_plan: finalPlanSchema.optional(),
  final: finalVerdictSchema.nullable().describe("The kept version against the baseline."),
  /** Absent from climbs that version 0.1.0 stored. */
  final_sources: finalSourcesSchema.optional(),
});
export type ClimbReport = z.infer<typeof climbReportSchema>;

export const frontierPointSchema = z.object({
  variant: z.string().describe("The variant."),
  version: z.string().describe("The version that ran on it."),
  score: z.number().describe("Its score on the tuning and held-out cases together."),
  cost: z.number().describe("Its mean per attempt, in the climb's cost metric."),
  on_frontier: z.boolean().describe("Whether nothing as cheap scores as well."),
});
export type FrontierPoint = z.infer<typeof frontierPointSchema>;

export function lastKept(climb: ClimbReport): KeptVersion {
  return climb.kept.at(-1) ?? climb.kept[0];
}

/** The split that a case had in a climb. `input` is a fingerprint of the case's input, if it has one. */
const splitAssignmentSchema = z.object({ id: z.string(), input: z.string().nullable(), split: splitSchema });
export type SplitAssignment = z.infer<typeof splitAssignmentSchema>;

/** The state that a climb with `--from` inherits, besides the files. */
export const inheritanceSchema = z.object({
  splits: z.array(splitAssignmentSchema),
  /** The earlier steps, as the proposer reads them. */
  history: z.array(z.record(z.string(), jsonSchema)),
  /** How many verdicts have already used the sealed cases. */
  sealed_tests: z.int(),
});
export type Inheritance = z.infer<typeof inheritanceSchema>;

export const HANDOVER_FILE = "handover.json";

/** What a climb leaves in its folder for `--from`. The two trees list only the files that `allow` matches. */
export const handoverSchema = inheritanceSchema.extend({
  schema_version: z.literal("evalfarm.handover.v1"),
  original: treeSchema,
  kept: treeSchema,
  /** Whether the verdicts of this climb and of those before it recommend all the edits from `original` to `kept`. */
  merge_recommended: z.boolean().default(false),
  /** The variant of the kept version. */
  kept_variant: z.string().optional(),
});
export type Handover = z.infer<typeof handoverSchema>;
