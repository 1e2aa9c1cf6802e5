import { LIMITS, isRecord } from "@evalfarm/util";
import { statedLimitsSchema } from "./attempt-limits.ts";
import { auditSpecSchema } from "./audits.ts";
import { hashSchema, relativePathSchema } from "./blobs.ts";
import { checkNameSchema, manifestSchema, secondsSchema, splitFileSchema } from "./cases.ts";
import {
  checkSettingsSchema,
  gateSchema,
  globsSchema,
  modelChoiceSchema,
  repeatsSchema,
  resultFormatSchema,
  resultSuffixSchema,
  rulesSchema,
  searchSchema,
  shardsSchema,
  userTableSchema,
  variantSchema,
} from "./config.ts";
import { scoreSchema } from "./grades.ts";
import { isSaving } from "./measures.ts";
import { provenanceSchema } from "./provenance.ts";
import { reuseSpecSchema } from "./reuse.ts";
import { sandboxSettingsSchema } from "./sandbox.ts";
import { agentSpecSchema } from "./tasks.ts";
import * as z from "zod";
import { appSchema, commandSchema } from "./apps.ts";

// The stored and submitted form of a run. Read it through `runKindOf` and `subjectTraits`, which decode its nullable fields.

export const graderSpecSchema = z.object({
  /** Null for `[grader]`, whose checks keep the names that it gives them. */
  name: z.string().nullable().default(null),
  /** A case's own check overrides that of the first grader. */
  check: checkNameSchema,
  settings: checkSettingsSchema,
  program: z.object({ command: commandSchema, folder: hashSchema }).nullable(),
  /** The model that it asks, or that judges a packet that has no judge command. */
  model: modelChoiceSchema.nullable(),
  weight: z.number().nonnegative().default(1),
  required: z.boolean().default(false),
  column: z.string().optional(),
  negate: z.boolean().optional(),
  threshold: scoreSchema.default(1),
  /** How many outputs of the baseline it grades a second time. */
  grade_twice: z.int().nonnegative(),
  /**
   * For `regrade`. If set, it keeps the earlier run's verdicts where neither it nor the case has changed. These are the
   * other hashes that its folder may have had, before the scripts of new graders were added to it.
   */
  reuse: z.object({ earlier_folders: z.array(hashSchema) }).optional(),
});
export type GraderSpec = z.infer<typeof graderSpecSchema>;

/** The `run` form: the app answers one case at a time. */
const commandSpecSchema = z.object({
  form: z.literal("run"),
  command: appSchema,
  user: userTableSchema.optional(),
  /** A blob with one case a line, each with its split already set. */
  cases: hashSchema,
  graders: z.array(graderSpecSchema).min(1).max(LIMITS.graders),
  collect: globsSchema,
  /** Whether any case's grader grades the app's changes to the workspace, as `tests` does. */
  has_tests: z.boolean().default(false),
  /** Set if any case's grader grades the transcript, as `trajectory` does. */
  grades_transcripts: z.literal(true).optional(),
  /** For `regrade`: a blob with one attempt a line, whose outputs stand in for the app. */
  replay: hashSchema.nullable(),
  /** For `judge-run`: each case's input is a judge's request, and `command` is the judge. */
  judging: z.object({ packet: z.string(), judge: z.string() }).nullable(),
});
export type CommandSpec = z.infer<typeof commandSpecSchema>;

/** Migrates a spec of version 1, as stored or submitted, which has its one grader's fields in `evaluation` itself. */
export function withGraderList(spec: unknown): unknown {
  if (!isRecord(spec) || !isRecord(spec["evaluation"]) || !("check" in spec["evaluation"])) return spec;
  const { check, settings, grader: program, model, grade_twice, ...rest } = spec["evaluation"];
  return { ...spec, evaluation: { ...rest, graders: [{ check, settings, program, model, grade_twice }] } };
}

/** The `evaluate` form: a suite that runs and grades its own cases. */
const suiteSpecSchema = z.object({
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
export type SuiteSpec = z.infer<typeof suiteSpecSchema>;

/** The `tasks` form: an agent works in each task's own environment, where the task's verifier then grades it. */
const tasksSpecSchema = z.object({
  form: z.literal("tasks"),
  /** A blob with one case a line, each with its `task`. */
  cases: hashSchema,
  /** By variant, since the config's `agent` may be a placeholder. */
  agents: z.record(z.string(), agentSpecSchema),
});
export type TasksSpec = z.infer<typeof tasksSpecSchema>;

const climbSpecSchema = z.object({
  ...rulesSchema.shape,
  ...searchSchema.shape,
  allow: globsSchema,
  /** Empty for a climb that only steps down its variants. */
  propose: z.array(z.string()),
  hide: globsSchema,
  /** Paths in the user's workspace that the snapshot leaves out. No edit may write to them. */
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
  /** The submitter's folder, and the tree that it must still match for the kept version to be applied. */
  root: z.string(),
  expected: hashSchema,
  /** The absolute path that `--from` named. */
  from: z.string().nullable(),
  /** Whether the baseline has an earlier climb's edits that the user's folder lacks and no verdict recommended. */
  unmerged_edits: z.boolean().optional(),
});

/** Files and folders that the app may read and the proposer may not. */
const withheldSchema = z.object({
  workspace: z.array(z.string()),
  /** The workspace files whose credentials are redacted from what the app prints. */
  with_credentials: z.array(z.string()),
  /** Files in `propose_context`, as NAME/PATH. */
  context: z.array(z.string()),
  /** Paths in mounts. */
  masks: z.array(z.string().startsWith("/")),
});

/** Defaults that the CLI applied. A resume uses these to accept a run that a release with other defaults started. */
const resumeHintsSchema = z.object({
  is_split_drawn: z.boolean(),
  /** The hash that `cases` would have with the first cases of the file in place of a `--limit` sample. */
  first_cases: hashSchema.nullable(),
  /** The credential files that were left out of the workspace. */
  credential_files: z.array(z.string()),
  /** For each other snapshot that had credential files removed, its hash before the removal. */
  unfiltered_trees: z.record(hashSchema, hashSchema).default({}),
});

/** Version 1 is that of evalfarm 0.1.0, which stored passes and fails but no scores. Version 2 had only commands as apps. A run keeps its version. */
export const SPEC_VERSION = 3;

/** Everything that a run depends on, with every file replaced by its hash. */
export const runSpecSchema = z
  .object({
    spec_version: z.int().min(1).max(SPEC_VERSION).default(1),
    origin: originSchema,
    /** Read it through `provenanceOf`. */
    provenance: provenanceSchema.optional(),
    workspace: hashSchema,
    evaluation: z.discriminatedUnion("form", [commandSpecSchema, suiteSpecSchema, tasksSpecSchema]),
    /** A climb starts at the last. */
    variants: z.array(variantSchema).min(1).max(LIMITS.variants),
    repeats: repeatsSchema,
    seed: z.int(),
    min_effect: rulesSchema.shape.min_effect.unwrap().nullable(),
    timeout_seconds: secondsSchema,
    sandbox: sandboxSettingsSchema,
    budget_usd: z.number().positive().nullable(),
    limits: statedLimitsSchema.optional(),
    /** For a sweep: what a `diff` against it guards. A climb's are in `climb`. */
    gate: gateSchema.optional(),
    /** Set for an audit, whose variants are probes. */
    audit: auditSpecSchema.optional(),
    /** For `--reuse`. */
    reuse: reuseSpecSchema.optional(),
    /** Null for a sweep. */
    climb: climbSpecSchema.nullable(),
    /** The eval's own paths on the submitting machine, which a `host` sandbox there must not show. */
    masks: z.array(z.string().startsWith("/")),
    withheld: withheldSchema.optional(),
    choices: resumeHintsSchema.optional(),
    /** Notices from the submission, for the report. */
    notices: z.array(z.string()),
    /** How many attempts may be queued or running at one time. */
    window: z.int().min(1).max(10_000),
  })
  .refine(
    ({ climb, variants }) => climb === null || variants.length === 1 || isSaving(climb.objective),
    "a climb takes one variant, unless its objective is cost or latency",
  );
export type RunSpec = z.infer<typeof runSpecSchema>;
