import * as z from "zod";
import { hashSchema, relativePathSchema, treeSchema } from "./blobs.ts";
import { splitSchema } from "./cases.ts";
import { jsonSchema } from "./json.ts";
import { finalVerdictSchema, leakSchema, noiseSchema, stepSchema } from "./verdicts.ts";

/** The name of the version that was submitted. A sweep has no other. */
export const BASELINE = "00-baseline";

/** The name of a sweep's only measurement, and of a climb's first measurement of each version. */
export const MAIN = "main";

export function versionAt(iteration: number): string {
  return String(iteration).padStart(2, "0");
}

/** The name of the measurement in which the `strict` rules run the sealed cases, for the baseline and the kept version. */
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
  /** Null if the sealed cases were not measured separately. */
  sealed: z.string().nullable(),
});
export type FinalSources = z.infer<typeof finalSourcesSchema>;

export const climbReportSchema = z.object({
  noise: noiseSchema.nullable().describe("The baseline's noise and headroom."),
  hidden: z.array(z.string()).describe("Workspace files that the proposer did not get."),
  steps: z.array(stepSchema).describe("Each step's decision."),
  /** The baseline, then each version that was kept. */
  kept: z.tuple([keptVersionSchema], keptVersionSchema),
  /** The measurement behind each result file, by its path in the run folder. */
  results: z.record(relativePathSchema, z.object({ measurement: z.string(), version: z.string() })),
  /** The measurements of the sealed cases that verdicts have used. */
  sealed_tests: z.array(z.string()),
  /** Held-out or sealed text that was found in the kept version. */
  leaks: z.array(leakSchema),
  stopped: z.enum(["max_iterations", "stopped_below_noise"]).nullable(),
  final: finalVerdictSchema.nullable().describe("The kept version against the baseline."),
  /** Absent from climbs that version 0.1.0 stored. */
  final_sources: finalSourcesSchema.optional(),
});
export type ClimbReport = z.infer<typeof climbReportSchema>;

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
});
export type Handover = z.infer<typeof handoverSchema>;
