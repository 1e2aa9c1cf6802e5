import * as z from "zod";
import { hashSchema, relativePathSchema, treeSchema } from "./blobs.ts";
import { splitSchema } from "./cases.ts";
import { jsonSchema } from "./json.ts";
import { finalVerdictSchema, leakSchema, noiseSchema, stepSchema } from "./verdicts.ts";

/** The workspace as it was submitted. A sweep has no other version. */
export const BASELINE = "00-baseline";

/** The measurement of a sweep, and of a climb until it first has to measure a version afresh. */
export const MAIN = "main";

export function versionAt(iteration: number): string {
  return String(iteration).padStart(2, "0");
}

/** Where the `strict` rules run the sealed cases, for the baseline and the kept version. */
export function sealedMeasurement(kept: string): string {
  return `sealed-${kept}`;
}

const versionSchema = z.object({ name: z.string(), tree: hashSchema });
export type Version = z.infer<typeof versionSchema>;

const keptVersionSchema = versionSchema.extend({ result: z.string() });
export type KeptVersion = z.infer<typeof keptVersionSchema>;

/** The measurements whose attempts a final verdict's figures come from. */
const finalSourcesSchema = z.object({
  baseline: z.string(),
  kept: z.string(),
  /** Null where the sealed cases had none of their own. */
  sealed: z.string().nullable(),
});
export type FinalSources = z.infer<typeof finalSourcesSchema>;

export const climbReportSchema = z.object({
  noise: noiseSchema.nullable(),
  /** Workspace files that the proposer did not get. */
  hidden: z.array(z.string()),
  steps: z.array(stepSchema),
  /** The baseline, then each version that was kept. */
  kept: z.tuple([keptVersionSchema], keptVersionSchema),
  /** The measurement behind each result file, by its path in the run folder. */
  results: z.record(relativePathSchema, z.object({ measurement: z.string(), version: z.string() })),
  /** Each measurement of the sealed cases that a verdict has rested on. */
  sealed_tests: z.array(z.string()),
  /** Unseen text in the final files. */
  leaks: z.array(leakSchema),
  stopped: z.enum(["max_iterations", "stopped_below_noise"]).nullable(),
  final: finalVerdictSchema.nullable(),
  /** A stored climb may lack it. */
  final_sources: finalSourcesSchema.optional(),
});
export type ClimbReport = z.infer<typeof climbReportSchema>;

export function lastKept(climb: ClimbReport): KeptVersion {
  return climb.kept.at(-1) ?? climb.kept[0];
}

/** The split that a case has been in. `input` is a fingerprint of its input, where it has one. */
const splitAssignmentSchema = z.object({ id: z.string(), input: z.string().nullable(), split: splitSchema });
export type SplitAssignment = z.infer<typeof splitAssignmentSchema>;

/** What a climb with `--from` takes over, besides its files. */
export const inheritanceSchema = z.object({
  splits: z.array(splitAssignmentSchema),
  /** The earlier steps, as the proposer reads them. */
  history: z.array(z.record(z.string(), jsonSchema)),
  /** How many verdicts the sealed cases have given. */
  sealed_tests: z.int(),
});
export type Inheritance = z.infer<typeof inheritanceSchema>;

export const HANDOVER_FILE = "handover.json";

/** What a climb leaves in its folder for `--from`. The trees are of the allowed files. */
export const handoverSchema = inheritanceSchema.extend({
  schema_version: z.literal("evalfarm.handover.v1"),
  original: treeSchema,
  kept: treeSchema,
  /** Whether the verdicts of this climb and of those before it recommend all the edits from `original` to `kept`. */
  merge_recommended: z.boolean().default(false),
});
export type Handover = z.infer<typeof handoverSchema>;
