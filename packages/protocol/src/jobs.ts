import { compiled } from "@evalfarm/util";
import * as z from "zod";
import { commandSchema, directAppSchema } from "./apps.ts";
import { attemptLimitsSchema } from "./attempt-limits.ts";
import { appFailureSchema, meteredCallSchema, spendSchema, usageSchema } from "./attempts.ts";
import { hashSchema, relativePathSchema, textRefSchema, treeEntrySchema } from "./blobs.ts";
import { secondsSchema } from "./cases.ts";
import { globsSchema, modelChoiceSchema, resultSuffixSchema } from "./config.ts";
import { graderVerdictSchema, metricsSchema } from "./grades.ts";
import { jobKeySchema, ticketedJobSchema } from "./job-keys.ts";
import { judgementSchema } from "./judging.ts";
import { setupSchema } from "./reuse.ts";
import { imagePinSchema, sandboxSettingsSchema } from "./sandbox.ts";
import { agentSpecSchema, readyAgentSchema, rewardsSchema } from "./tasks.ts";

const commandJobSchema = z.object({
  key: jobKeySchema,
  command: commandSchema,
  /** The values of the placeholders that do not depend on the sandbox. */
  values: z.record(z.string(), z.string()),
  /** The snapshot that is the command's working folder. */
  folder: hashSchema,
  timeout_seconds: secondsSchema,
  sandbox: sandboxSettingsSchema,
  image: imagePinSchema,
  masks: z.array(z.string()),
});
export type CommandJob = z.infer<typeof commandJobSchema>;

/** An attempt with a prompt or a service, which the worker itself sends. */
const directRunJobSchema = commandJobSchema
  .pick({ key: true, values: true, folder: true, timeout_seconds: true, sandbox: true })
  .extend({
    kind: z.literal("run"),
    image: z.null(),
    app: directAppSchema,
    /** JSON. */
    input: textRefSchema,
    /** JSON: a `Conversation`. */
    conversation: textRefSchema.optional(),
    /** A tree. */
    attachments: hashSchema.optional(),
    limits: attemptLimitsSchema.optional(),
  });
export type DirectRunJob = z.infer<typeof directRunJobSchema>;

const otherJobSchema = z.discriminatedUnion("kind", [
  z.object({
    kind: z.literal("prepare"),
    key: jobKeySchema,
    sandbox: sandboxSettingsSchema,
    /** The first word of each command that will run there. */
    programs: z.array(z.string()),
    /** Set if the image is already pinned, and only needs checking. */
    image: imagePinSchema.nullable(),
    /** Set to pin this agent's version, and no image. */
    agent: readyAgentSchema.optional(),
    /** Set to report `SANDBOX_SETUP` too, which lists the mounts. */
    reports_sandbox: z.boolean().optional(),
  }),
  commandJobSchema.extend({
    kind: z.literal("run"),
    input: textRefSchema,
    /** JSON: a `Conversation`. With it, `input` is JSON too. */
    conversation: textRefSchema.optional(),
    seed: z.int(),
    collect: globsSchema,
    /**
     * Whether to collect the app's changes to its workspace, deletions included, in place of the files that `collect`
     * matches.
     */
    changes: z.boolean(),
    limits: attemptLimitsSchema.optional(),
  }),
  commandJobSchema.extend({
    kind: z.literal("grade"),
    check: z.enum(["command", "tests"]),
    /** The case as JSON. */
    item: textRefSchema,
    output: textRefSchema,
    /** JSON: the app's conversation, in the one shape that graders get. */
    transcript: textRefSchema,
    usage: usageSchema.nullable(),
    /** A tree with the images and PDFs of a prompt's case. */
    attachments: hashSchema.optional(),
    /** For `command`, a tree of the app's files. For `tests`, the changes that `folder` cannot hold, such as modes. */
    artifacts: hashSchema.nullable(),
    /**
     * For `tests`: the folder without the app's changes, then with only its changes to code. Running them shows which
     * tests must exist.
     */
    references: z.array(hashSchema).default([]),
  }),
  /** Questions that the worker itself puts to a model. No user code runs, so it needs no sandbox. */
  commandJobSchema.pick({ key: true, sandbox: true }).extend({
    kind: z.literal("ask"),
    image: imagePinSchema.nullable(),
    model: modelChoiceSchema,
    task: z.discriminatedUnion("type", [
      z.object({ type: z.literal("judge"), system: z.string(), allowed: z.array(z.string()) }),
      z.object({ type: z.literal("embed") }),
    ]),
    /** JSON: for a judge, each question by a name. To embed, a list of texts. */
    data: textRefSchema,
    /** A tree with the case's images and PDFs, for a judge. */
    attachments: hashSchema.optional(),
  }),
  commandJobSchema.extend({ kind: z.literal("judge"), request: textRefSchema, allowed: z.array(z.string()) }),
  commandJobSchema.extend({ kind: z.literal("evaluate"), seed: z.int(), suffix: resultSuffixSchema }),
  /** A whole trial of an agent task, verifier included. `folder` is the agent's workspace. */
  commandJobSchema.omit({ command: true, image: true }).extend({
    kind: z.literal("task"),
    /** A blob with the `Task`. */
    task: hashSchema,
    /** The pinned image of each of `containersOf(task)`. */
    images: z.array(imagePinSchema),
    agent: agentSpecSchema,
    seed: z.int(),
    limits: attemptLimitsSchema.optional(),
  }),
  commandJobSchema.extend({
    kind: z.literal("propose"),
    /** A tree laid out as `BRIEF_PATHS` says. */
    brief: hashSchema,
    context: z.record(relativePathSchema, hashSchema),
    allow: globsSchema,
    scratch: globsSchema,
  }),
]);

export type Job = DirectRunJob | z.infer<typeof otherJobSchema>;

/** Each is compiled apart, when its first job comes. Two of them share the kind `run`. */
const JOB_SCHEMAS = new Map<unknown, z.ZodType<Job>>([
  ["direct", compiled(directRunJobSchema)],
  ...otherJobSchema.options.map((schema) => [schema.shape.kind.value, compiled(schema)] as const),
]);

/** Undefined if it is no job that this version knows. */
export function parseJob(job: { kind: string }): Job | undefined {
  return JOB_SCHEMAS.get("app" in job ? "direct" : job.kind)?.safeParse(job).data;
}

export function upstreamsOfJob({ sandbox }: Pick<Job, "sandbox">): string[] {
  return sandbox.upstreams.concat(sandbox.user_upstream ?? []);
}

export type JobKind = Job["kind"];
export type JobOf<Kind extends JobKind> = Extract<Job, { kind: Kind }>;
export type CommandRunJob = Exclude<JobOf<"run">, DirectRunJob>;

/** Where each of the proposer's placeholders points, inside its brief. */
export const BRIEF_PATHS = {
  failures: "tuning-failures.json",
  allowed: "allowed.json",
  history: "history.json",
  usage: "usage.json",
  traces: "traces",
} as const;

/** A failure of the command itself, as opposed to one of evalfarm or a provider. */
const commandFailureSchema = z.object({ status: appFailureSchema, message: z.string() });
export type CommandFailure = z.infer<typeof commandFailureSchema>;

/** A path that a command changed, in its final state. */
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
  /** JSON: its `FetchRecord`s, if it has any. */
  fetches: textRefSchema.optional(),
});
export type CallLog = z.infer<typeof callLogSchema>;

/** Null for a command that made no call and no fetch. */
const log = callLogSchema.nullable();

const finishedCommandSchema = z.object({
  log,
  failure: commandFailureSchema.nullable(),
  stdout: textRefSchema,
  stderr: textRefSchema,
});

export const jobResultSchema = z.discriminatedUnion("kind", [
  /** A fault of evalfarm, a provider or a grader that outlasted its retries. */
  z.object({
    kind: z.literal("error"),
    message: z.string(),
    /** Whether every other job would fail the same way. If so, the run stops and this result is not stored. */
    halts: z.boolean(),
    /** The end of a grader's stderr, where the grader itself failed. */
    grader_stderr: z.string().optional(),
    log,
  }),
  z.object({
    kind: z.literal("prepare"),
    image: imagePinSchema.nullable(),
    notices: z.array(z.string()),
    agent_version: z.string().optional(),
    setup: setupSchema.optional(),
  }),
  z.object({
    kind: z.literal("run"),
    failure: commandFailureSchema.nullable(),
    output: textRefSchema,
    stderr: textRefSchema,
    /** JSON. */
    transcript: textRefSchema,
    /** A list of edits: the files that `collect` matched, or what the app changed. */
    artifacts: hashSchema.nullable(),
    metrics: metricsSchema.optional(),
    spend: spendSchema,
    log,
  }),
  graderVerdictSchema.extend({ kind: z.literal("grade"), log }),
  z.object({
    kind: z.literal("ask"),
    model: z.string(),
    rulings: z.record(z.string(), judgementSchema),
    /** The cosine of the first text's embedding with that of each other text. */
    cosines: z.array(z.number()).optional(),
    log,
  }),
  z.object({ kind: z.literal("judge"), ruling: judgementSchema, log }),
  finishedCommandSchema.extend({ kind: z.literal("evaluate"), file: hashSchema.nullable() }),
  finishedCommandSchema.extend({
    kind: z.literal("task"),
    /** Null if the environment failed first. `unverified` is a verifier that gave no usable reward. */
    verdict: z
      .discriminatedUnion("kind", [
        z.object({ kind: z.literal("rewarded"), rewards: rewardsSchema }),
        z.object({ kind: z.enum(["failed", "unverified"]), reason: z.string() }),
      ])
      .nullable(),
    /** How the agent ended, if not by exiting with 0. Its work is verified all the same. */
    agent_ending: z.string().nullable(),
    was_refused_host: z.boolean(),
    verifier_output: z.string(),
    changed_programs: z.array(z.string()),
    spend: spendSchema,
    verifier_log: log,
  }),
  finishedCommandSchema.extend({ kind: z.literal("propose"), edits: z.array(editSchema) }),
]);
/** Only the coordinator sets `reused_from`, so the schema drops it. */
export type JobResult = z.infer<typeof jobResultSchema> & { reused_from?: string };
export type ResultOf<Kind extends JobKind | "error"> = Extract<JobResult, { kind: Kind }>;

/** What a worker sends back for a job. */
const jobDeliverySchema = ticketedJobSchema
  .extend({
    worker: z.string(),
    execution: z.object({
      /** The id under which the ledger has this execution's model calls. */
      id: z.uuid(),
      /** The job's running time, and the parts of it spent waiting for a model and for the rate limiter. */
      duration_ms: z.int(),
      model_ms: z.int().nonnegative().default(0),
      limiter_ms: z.int().nonnegative().default(0),
    }),
    result: jobResultSchema,
    /** The job's upstreams, as this worker has them. */
    upstreams: setupSchema.optional(),
  })
  .refine(
    ({ kind, result }) => result.kind === kind || result.kind === "error",
    "the result is of another kind than its job",
  );
export type JobDelivery = z.infer<typeof jobDeliverySchema>;

export const MAX_DELIVERIES = 256;
export const deliveriesSchema = z.object({ deliveries: z.array(jobDeliverySchema).max(MAX_DELIVERIES) });

export function errorResult(message: string): ResultOf<"error"> {
  return { kind: "error", message, halts: false, log: null };
}
