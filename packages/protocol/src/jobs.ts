import * as z from "zod";
import { appFailureSchema, checksSchema, meteredCallSchema, spendSchema } from "./attempts.ts";
import { hashSchema, relativePathSchema, textRefSchema, treeEntrySchema } from "./blobs.ts";
import { secondsSchema } from "./cases.ts";
import { commandSchema, globsSchema, modelChoiceSchema, resultSuffixSchema } from "./config.ts";
import { jobKeySchema, jobNameSchema } from "./job-keys.ts";
import { judgementSchema } from "./judging.ts";
import { imagePinSchema, sandboxSettingsSchema } from "./sandbox.ts";

const commandJobSchema = z.object({
  key: jobKeySchema,
  command: commandSchema,
  /** The placeholders that do not depend on the sandbox. */
  values: z.record(z.string(), z.string()),
  /** The snapshot that is the command's working folder. */
  folder: hashSchema,
  timeout_seconds: secondsSchema,
  sandbox: sandboxSettingsSchema,
  image: imagePinSchema,
  masks: z.array(z.string()),
});
export type CommandJob = z.infer<typeof commandJobSchema>;

export const jobSchema = z.discriminatedUnion("kind", [
  z.object({
    kind: z.literal("prepare"),
    key: jobKeySchema,
    sandbox: sandboxSettingsSchema,
    /** The first word of each command that will run there. */
    programs: z.array(z.string()),
    /** Set where the image is already pinned, and is only to be checked. */
    image: imagePinSchema.nullable(),
  }),
  commandJobSchema.extend({
    kind: z.literal("run"),
    input: textRefSchema,
    seed: z.int(),
    collect: globsSchema,
    /** Whether to collect what the app changed, deletions too, in place of what it left. */
    changes: z.boolean(),
  }),
  commandJobSchema.extend({
    kind: z.literal("grade"),
    check: z.enum(["command", "tests"]),
    /** The case as JSON. */
    item: textRefSchema,
    output: textRefSchema,
    artifacts: hashSchema.nullable(),
    /** For `tests`: the folder with none of the app's changes, then with only those to code. They show which tests must run. */
    references: z.array(hashSchema).default([]),
  }),
  /** Our own questions to a model. No code of the user's runs, so it takes no sandbox. */
  commandJobSchema.pick({ key: true, sandbox: true, image: true }).extend({
    kind: z.literal("ask"),
    model: modelChoiceSchema,
    system: z.string(),
    /** JSON: each question, by a name. */
    questions: textRefSchema,
    allowed: z.array(z.string()),
  }),
  commandJobSchema.extend({ kind: z.literal("judge"), request: textRefSchema, allowed: z.array(z.string()) }),
  commandJobSchema.extend({ kind: z.literal("evaluate"), seed: z.int(), suffix: resultSuffixSchema }),
  commandJobSchema.extend({
    kind: z.literal("propose"),
    /** A tree laid out as `BRIEF_PATHS` says. */
    brief: hashSchema,
    context: z.record(relativePathSchema, hashSchema),
    allow: globsSchema,
    scratch: globsSchema,
  }),
]);
export type Job = z.infer<typeof jobSchema>;
export type JobKind = Job["kind"];
export type JobOf<Kind extends JobKind> = Extract<Job, { kind: Kind }>;

/** Where each of the proposer's placeholders points, inside its brief. */
export const BRIEF_PATHS = {
  failures: "tuning-failures.json",
  allowed: "allowed.json",
  history: "history.json",
  usage: "usage.json",
  traces: "traces",
} as const;

/** One way in which a command went wrong by itself. */
const commandFailureSchema = z.object({ status: appFailureSchema, message: z.string() });
export type CommandFailure = z.infer<typeof commandFailureSchema>;

/** A path that a command changed, as it left it. */
export const editSchema = z.discriminatedUnion("kind", [
  ...treeEntrySchema.options,
  z.object({ kind: z.enum(["deleted", "special"]), path: relativePathSchema }),
]);
export type Edit = z.infer<typeof editSchema>;

/** The model calls of one command. Their bodies are large and seldom read, and so are kept apart. */
const callLogSchema = z.object({
  calls: z.array(meteredCallSchema),
  /** JSON: the request and response of each call. */
  bodies: textRefSchema,
});
export type CallLog = z.infer<typeof callLogSchema>;

/** Null for a command that made no call. */
const log = callLogSchema.nullable();

const finishedCommandSchema = z.object({
  log,
  failure: commandFailureSchema.nullable(),
  stdout: textRefSchema,
  stderr: textRefSchema,
});

const jobResultSchema = z.discriminatedUnion("kind", [
  /** A fault that is not the command's and outlasted its retries. */
  z.object({
    kind: z.literal("error"),
    message: z.string(),
    /** Whether every other job would meet it too, so that the run stops and nothing is recorded. */
    halts: z.boolean(),
    /** The end of a grader's stderr, where the grader itself failed. */
    grader_stderr: z.string().optional(),
    log,
  }),
  z.object({ kind: z.literal("prepare"), image: imagePinSchema, notices: z.array(z.string()) }),
  z.object({
    kind: z.literal("run"),
    failure: commandFailureSchema.nullable(),
    output: textRefSchema,
    stderr: textRefSchema,
    /** JSON. */
    transcript: textRefSchema,
    /** A list of edits: the files that `collect` matched, or what the app changed. */
    artifacts: hashSchema.nullable(),
    spend: spendSchema,
    log,
  }),
  z.object({ kind: z.literal("grade"), checks: checksSchema, log }),
  z.object({
    kind: z.literal("ask"),
    model: z.string(),
    rulings: z.record(z.string(), judgementSchema),
    log,
  }),
  z.object({ kind: z.literal("judge"), ruling: judgementSchema, log }),
  finishedCommandSchema.extend({ kind: z.literal("evaluate"), file: hashSchema.nullable() }),
  finishedCommandSchema.extend({ kind: z.literal("propose"), edits: z.array(editSchema) }),
]);
export type JobResult = z.infer<typeof jobResultSchema>;
export type ResultOf<Kind extends JobKind | "error"> = Extract<JobResult, { kind: Kind }>;

/** What a worker sends back for a job. */
const deliverySchema = jobNameSchema
  .extend({
    worker: z.string(),
    execution: z.object({
      /** Under which the ledger has its calls. */
      id: z.uuid(),
      /** Of the whole job from its turn, and the parts of that spent waiting on a model and on the limiter. */
      duration_ms: z.int(),
      model_ms: z.int().nonnegative().default(0),
      limiter_ms: z.int().nonnegative().default(0),
    }),
    result: jobResultSchema,
  })
  .refine(
    ({ kind, result }) => result.kind === kind || result.kind === "error",
    "the result is of another kind than its job",
  );
export type Delivery = z.infer<typeof deliverySchema>;

export const MAX_DELIVERIES = 256;
export const deliveriesSchema = z.object({ deliveries: z.array(deliverySchema).max(MAX_DELIVERIES) });
