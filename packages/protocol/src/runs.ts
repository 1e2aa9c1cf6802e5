import { LIMITS } from "@evalfarm/util";
import * as z from "zod";
import { hashSchema, relativePathSchema, treeSchema } from "./blobs.ts";
import { checkNameSchema, manifestSchema, secondsSchema, splitFileSchema, splitSchema } from "./cases.ts";
import {
  checkSettingsSchema,
  commandSchema,
  modelChoiceSchema,
  globsSchema,
  repeatsSchema,
  resultFormatSchema,
  resultSuffixSchema,
  rulesSchema,
  shardsSchema,
  variantSchema,
} from "./config.ts";
import { runIdSchema } from "./job-keys.ts";
import { jsonSchema } from "./json.ts";
import { jobAverageSchema, runSpendSchema } from "./ledger.ts";
import { imagePinSchema, sandboxSettingsSchema } from "./sandbox.ts";
import {
  finalVerdictSchema,
  leakSchema,
  noiseSchema,
  regradeSchema,
  stepSchema,
  sweepReportSchema,
} from "./verdicts.ts";

const runFormSchema = z.object({
  form: z.literal("run"),
  command: commandSchema,
  /** A blob with one case a line, each with its split already set. */
  cases: hashSchema,
  /** For cases that name no check of their own. */
  check: checkNameSchema,
  grader: z.object({ command: commandSchema, folder: hashSchema }).nullable(),
  collect: globsSchema,
  // Responses are encoded with this schema, which a transform would prevent.
  settings: checkSettingsSchema.extend({ labels: z.array(z.string()).optional() }),
  /** The model that judges a rubric, or a packet that has no judge command. */
  model: modelChoiceSchema.nullable(),
  /** How many outputs of the baseline are graded a second time. */
  grade_twice: z.int().nonnegative(),
  /** Whether any case has the `tests` check, by its own choice or the config's. */
  has_tests: z.boolean().default(false),
  /** For `regrade`: a blob with one attempt a line, whose outputs stand in for the app. */
  replay: hashSchema.nullable(),
  /** For `judge-run`: each case's input is a judge's request, and `command` is the judge. */
  judging: z.object({ packet: z.string(), judge: z.string() }).nullable(),
});
export type CommandSpec = z.infer<typeof runFormSchema>;

const evaluateFormSchema = z.object({
  form: z.literal("evaluate"),
  command: commandSchema,
  shards: shardsSchema.default(1),
  threshold: z.number(),
  format: resultFormatSchema,
  result_suffix: resultSuffixSchema,
  /** Applied once the first result tells which cases there are. */
  split: splitFileSchema.nullable(),
  manifest: manifestSchema.nullable(),
  exclude_cases: z.array(z.string()),
});
export type SuiteSpec = z.infer<typeof evaluateFormSchema>;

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

const climbSpecSchema = z.object({
  ...rulesSchema.shape,
  allow: globsSchema.min(1),
  propose: commandSchema,
  hide: globsSchema,
  /** What the user's workspace has and its snapshot lacks, which no edit may land on. */
  left_out: globsSchema,
  propose_sees: globsSchema.nullable(),
  /** Snapshots by the name of the folder they came from. */
  propose_context: z.record(relativePathSchema, hashSchema),
  propose_scratch: globsSchema,
  propose_timeout_seconds: secondsSchema,
  propose_sandbox: sandboxSettingsSchema,
  /** A blob with an `Inheritance`. */
  from: hashSchema.nullable(),
});
export type ClimbSpec = z.infer<typeof climbSpecSchema>;

/** Where a run came from, so that its folder can be written anywhere. */
const originSchema = z.object({
  /** The config's path, as it was given. */
  name: z.string(),
  config: hashSchema,
  /** The submitter's folder, and a tree of what it must still hold for the kept version to be applied. */
  root: z.string(),
  expected: hashSchema,
  /** The absolute path that `--from` named. */
  from: z.string().nullable(),
  /** Whether the baseline has an earlier climb's edits that the user's folder lacks and no verdict recommended. */
  unmerged_edits: z.boolean().optional(),
});

/** What the submitter found that the app may have and the proposer may not. A path may be a folder's. */
const withheldSchema = z.object({
  workspace: z.array(z.string()),
  /** The workspace files whose credentials are redacted from what the app prints. */
  with_credentials: z.array(z.string()),
  /** In `propose_context`, as NAME/PATH. */
  context: z.array(z.string()),
  /** In mounts. */
  masks: z.array(z.string().startsWith("/")),
});

/** The submitter's own choices, which a run that was started with others keeps when it is resumed. */
const choicesSchema = z.object({
  is_split_drawn: z.boolean(),
  /** The hash that `cases` would have with the first cases of the file in place of a `--limit` sample. */
  first_cases: hashSchema.nullable(),
  /** Left out of the workspace. */
  credential_files: z.array(z.string()),
  /** For each other snapshot that they were left out of, the hash that it would have with them. */
  unfiltered_trees: z.record(hashSchema, hashSchema).default({}),
});

/** All that a run depends on, with every file replaced by its hash. */
export const runSpecSchema = z
  .object({
    origin: originSchema,
    workspace: hashSchema,
    evaluation: z.discriminatedUnion("form", [runFormSchema, evaluateFormSchema]),
    variants: z.array(variantSchema).min(1).max(LIMITS.variants),
    repeats: repeatsSchema,
    seed: z.int(),
    min_effect: rulesSchema.shape.min_effect.unwrap().nullable(),
    timeout_seconds: secondsSchema,
    sandbox: sandboxSettingsSchema,
    budget_usd: z.number().positive().nullable(),
    /** Null for a sweep. */
    climb: climbSpecSchema.nullable(),
    /** The eval's own paths on the submitting machine, which a `host` sandbox there must not show. */
    masks: z.array(z.string().startsWith("/")),
    withheld: withheldSchema.optional(),
    choices: choicesSchema.optional(),
    /** What the submitter found that the report should say. */
    notices: z.array(z.string()),
    /** How many attempts may be queued or running at one time. */
    window: z.int().min(1).max(10_000),
  })
  .refine((spec) => spec.climb === null || spec.variants.length === 1, "a climb takes one variant");
export type RunSpec = z.infer<typeof runSpecSchema>;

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

/** Its name in a run folder's `results/`: the suite's own file where one holds all of it. */
export function resultName(
  version: string,
  { evaluation, repeats }: Pick<RunSpec, "evaluation" | "repeats">,
): string {
  const isOneFile = evaluation.form === "evaluate" && repeats === 1 && evaluation.shards === 1;
  return `${version}${isOneFile ? evaluation.result_suffix : ".json"}`;
}

/** Whether the grader also reads collected files, so that equal outputs may rightly differ. */
export function gradesFiles({ evaluation }: RunSpec): boolean {
  return evaluation.form === "run" && (evaluation.collect.length > 0 || evaluation.has_tests);
}

/** Null for a suite. */
export function runFormOf({ evaluation }: RunSpec): CommandSpec | null {
  return evaluation.form === "run" ? evaluation : null;
}

/** Of the app, its judge and the proposer. */
export function upstreamNamesOf(spec: RunSpec): Set<string> {
  const judge = runFormOf(spec)?.model?.upstream ?? [];
  return new Set([spec.sandbox.upstreams, judge, spec.climb?.propose_sandbox.upstreams ?? []].flat());
}

const commandNameSchema = z.enum(["sweep", "hillclimb-run", "regrade", "judge-run"]);

export function commandOf(spec: RunSpec): z.infer<typeof commandNameSchema> {
  if (spec.climb) return "hillclimb-run";
  const { replay, judging } = runFormOf(spec) ?? {};
  return judging ? "judge-run" : replay ? "regrade" : "sweep";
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

/** `incomplete` and `interrupted` runs wait for a resume; `failed` ones met something that only the user can mend. */
export const runStatusSchema = z.enum(["running", "complete", "incomplete", "interrupted", "failed"]);

export const runStateSchema = z.object({
  id: runIdSchema,
  status: runStatusSchema,
  error: z.string().nullable(),
  /** Null until a worker has provided the images. */
  images: z
    .object({
      app: imagePinSchema,
      proposer: imagePinSchema,
      cases: z.array(z.tuple([z.string(), imagePinSchema])),
    })
    .nullable(),
  /** False from a start or resume until the images are found to be the pinned ones. Nothing has run meanwhile. */
  prepared: z.boolean(),
  /** Why the last resume did not begin, which left the run as it was. */
  refusal: z.string().nullable(),
  /** Things the user should read, in order. */
  notices: z.array(z.string()),
  /** Blobs that belong in the run folder, by their path there. */
  files: z.record(relativePathSchema, hashSchema),
  sweep: sweepReportSchema.nullable(),
  /** How many outputs were graded a second time, and the cases of those that then got another verdict. */
  graded_twice: z.object({ outputs: z.int(), flipped: z.array(z.string()) }).nullable(),
  regrade: regradeSchema.nullable(),
  climb: climbReportSchema.nullable(),
  /** These two are brought up to date whenever the run stops. Null where no sandbox has an upstream. */
  spend: runSpendSchema.nullable(),
  averages: z.array(jobAverageSchema),
});
export type RunState = z.infer<typeof runStateSchema>;

export const progressSchema = z.object({
  label: z.string(),
  total: z.int(),
  done: z.int(),
  /** The part of `done` that was already in the store. */
  reused: z.int(),
});
export type Progress = z.infer<typeof progressSchema>;

export const runViewSchema = z.object({
  /** Differs whenever `state` does. */
  revision: z.int(),
  state: runStateSchema,
  progress: progressSchema.nullable(),
  /** Why no worker can take the run's jobs, while none can. */
  waiting: z.string().nullable(),
});
export type RunView = z.infer<typeof runViewSchema>;

export const runEntrySchema = z.object({
  id: runIdSchema,
  project: z.string(),
  user: z.string(),
  command: commandNameSchema,
  name: z.string(),
  status: runStatusSchema,
  created_at: z.string(),
  ended_at: z.string().nullable(),
});
export type RunEntry = z.infer<typeof runEntrySchema>;

/** Holds a run folder's own state. A folder that has it is a run folder, and stays out of snapshots. */
export const RUN_FOLDER_MARK = ".evalfarm";
