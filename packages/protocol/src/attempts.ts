import * as z from "zod";
import { relativePathSchema } from "./blobs.ts";
import { type Case, splitSchema, suiteSchema } from "./cases.ts";
import { gradeSchema, graderVerdictSchema } from "./grades.ts";
import { jsonSchema } from "./json.ts";
import { fetchRecordSchema } from "./network.ts";
import { APP_FAILURES, STATUSES } from "./statuses.ts";

export const appFailureSchema = z.enum(APP_FAILURES);
export const statusSchema = z.enum(STATUSES);

export const usageSchema = z.record(z.string(), z.number());
export type Usage = z.infer<typeof usageSchema>;

const modelSchema = z.object({
  asked: z.string().nullable().describe("The model in the request."),
  answered: z.string().nullable().describe("The model in the reply."),
  reasoning: z.string().nullable().describe("The requested effort or thinking budget."),
  is_deployment: z
    .boolean()
    .optional()
    .describe("Set if `asked` is an Azure deployment, whose owner chose its name."),
});

/** The stop reason of a skipped test, which is unassessed but does not count toward the error limit. */
export const SKIPPED = "skipped";

const TRUNCATING_STOPS: ReadonlySet<string | null> = new Set([
  "max_tokens",
  "length",
  "model_length",
  "max_output_tokens",
  "model_context_window_exceeded",
]);

export function wasTruncated({ stop_reason }: Pick<Spend, "stop_reason">): boolean {
  return TRUNCATING_STOPS.has(stop_reason);
}

/** The stop reasons with which OpenAI, Anthropic, Gemini and Bedrock report filtered content. */
const FILTERING_STOP =
  /^(?:content_filter|refusal$|safety$|recitation$|prohibited_content$|blocklist$|spii$|guardrail_intervened$)/i;

/** Whether the provider withheld the reply, or the model refused through the API's own field for that. */
export function wasFiltered({ stop_reason }: Pick<Spend, "stop_reason">): boolean {
  return FILTERING_STOP.test(stop_reason ?? "");
}

/** Whether an eval harness stopped the attempt at a limit of its own, such as `message_limit`. */
export function reachedLimit({ stop_reason }: Pick<Spend, "stop_reason">): boolean {
  return stop_reason?.endsWith("_limit") ?? false;
}

/** The time, tokens and money that an attempt or a call used. Unknown values are null, never 0. */
export const spendSchema = z.object({
  duration_ms: z.number().nullable().describe("Wall time, less waits on rate limits and retries."),
  usage: usageSchema
    .nullable()
    .describe(
      "Token counts: `input_tokens` (uncached), `input_tokens_cache_read`, `input_tokens_cache_write`, `output_tokens` (with reasoning), `reasoning_tokens` and `total_tokens`.",
    ),
  cost_usd: z.number().nullable().describe("Null if any part of it is unknown."),
  stop_reason: z.string().nullable().describe("Why the model or the harness stopped."),
  model: modelSchema.nullable().describe("The model under test."),
});
export type Spend = z.infer<typeof spendSchema>;

/** What a call's error says of an upstream to which no connection could be made. */
export const UNREACHABLE = "cannot be reached";

/** One model call through the gateway, without its request and response bodies. */
export const meteredCallSchema = spendSchema.extend({
  by: z.enum(["app", "grader", "proposer", "simulator"]).describe("Who made the call."),
  upstream: z.string().describe("The upstream that was called."),
  method: z.string().optional().describe("The HTTP method of a call to a service. A model call has none."),
  path: z.string().describe("The request's path."),
  status: z.int().nullable().describe("The HTTP status that the sandbox got. Null if it had hung up."),
  error: z.string().nullable().describe("Why the call was rejected or did not complete."),
  estimated: z.boolean().describe("Whether usage is our estimate, as the provider reported none."),
  settings: z.string().describe("The effort and thinking settings that were sent."),
  reasoned: z.boolean().describe("Whether the reply shows reasoning, which not all providers count."),
  tries: z.int().describe("How many times the call was sent."),
  waited_ms: z.number().describe("Time spent on rate limits and failed tries."),
});
export type MeteredCall = z.infer<typeof meteredCallSchema>;

const modelCallSchema = meteredCallSchema.extend({
  request: jsonSchema.describe(
    "The request's body. A large one keeps each image once, and only names other files.",
  ),
  response: jsonSchema.describe("The reply's body."),
});
export type ModelCall = z.infer<typeof modelCallSchema>;
export type CallBodies = Pick<ModelCall, "request" | "response">;

export function withoutBodies({ request, response, ...metered }: ModelCall): MeteredCall {
  return metered;
}

/** A file that the app changed or deleted, collected for its grader. */
const artifactSchema = z.object({
  path: relativePathSchema.describe("Relative to the workspace."),
  executable: z.boolean().optional().describe("Whether the file is executable."),
  text: z.string().optional().describe("Its content, if it is text."),
  base64: z.string().optional().describe("Its content otherwise. A path with no other field was deleted."),
  link: z.string().optional().describe("The target, if it is a symbolic link."),
  kind: z
    .enum(["folder", "special"])
    .optional()
    .describe("Set for a folder, and for what cannot be copied, such as a pipe."),
  mode: z
    .string()
    .regex(/^[0-7]{3,4}$/)
    .optional()
    .describe("Its permissions in octal, unless they are 644, or 755 for a folder or an executable."),
  hard_link: relativePathSchema.optional().describe("Equal for all the names of a hard-linked file."),
});
export type Artifact = z.infer<typeof artifactSchema>;

const gradeSourcesSchema = z.object({
  app_metrics: gradeSchema.shape.metrics.describe("The metrics that the app itself reported."),
  verdicts: z
    .record(z.string(), graderVerdictSchema)
    .describe("The verdict of each command or judge, by a hash of that grader and the case."),
});
export type GradeSources = z.infer<typeof gradeSourcesSchema>;

export const attemptSchema = z.object({
  version: z.string().describe("`00-baseline`, or the climb step that produced the workspace."),
  measurement: z
    .string()
    .describe(
      "A pass over the version: `main`, or in a climb also `after-NN` (a kept version, measured again), `recheck-NN` and `final-recheck-NN` (regression cases), `guard-NN…` (a guardrail's second look), `confirm-NN` (a saving's quality), `final-NN` or `sealed-NN` (the final test).",
    ),
  variant: z.string().describe("The variant's name."),
  case_id: z.string().describe("The case's id."),
  repeat: z.int().describe("Counted from 1."),
  split: splitSchema.nullable().describe("The case's split."),
  group: z.string().nullable().describe("The case's group."),
  suite: suiteSchema.nullable().describe("The case's suite."),
  tags: z.array(z.string()).optional().describe("The case's tags, if it has any."),
  status: statusSchema.describe("`passed` if every assessed check passed."),
  ...gradeSchema.shape,
  message: z.string().nullable().describe("Why the attempt was not graded."),
  input: jsonSchema.describe("The case's input."),
  expected: jsonSchema.describe("The case's expected answer."),
  case_files: z.string().optional().describe("The hash of the case's own `files`, if it has any."),
  case_script: z.string().optional().describe("For a conversation: a hash of its turns, persona and goal."),
  output: z.string().describe("The app's answer."),
  stderr: z.string().describe("What the app wrote to stderr."),
  transcript: jsonSchema.describe(
    "The conversation, if the app or suite reported one. For a task, the one in the agent's model calls.",
  ),
  calls: z.array(modelCallSchema).default([]).describe("The model calls made through the gateway."),
  fetches: z.array(fetchRecordSchema).optional().describe("Its requests to registries and hosts, if any."),
  files: z.array(artifactSchema).optional().describe("The files collected from the app, if any."),
  agent: z
    .object({
      name: z.string().describe("A ready agent's name, `oracle`, `nop` or `command`."),
      version: z.string().optional().describe("A ready agent's exact version."),
    })
    .optional()
    .describe("For a task: its agent."),
  changed_programs: z
    .array(z.string())
    .optional()
    .describe("For a task: the programs that the agent added, changed or removed, which its tests may call."),
  reused_from: z
    .string()
    .optional()
    .describe("With `--reuse`: the id of the run that made it. Its cost and duration are as measured then."),
  sources: gradeSourcesSchema.optional().describe("What `regrade` can reuse."),
  ...spendSchema.shape,
});
export type Attempt = z.infer<typeof attemptSchema>;

export type ImportedAttempt = Pick<
  Attempt,
  "case_id" | "repeat" | "status" | "checks" | "metrics" | "label" | "message" | "output" | "transcript"
> &
  Spend & { calls?: readonly MeteredCall[] };

export const RESULTS_SCHEMA_VERSION = "evalfarm.results.v1";

/** evalfarm's own result format, as in a climb's `results/NN.json`. */
export const resultsFileSchema = z.object({
  schema_version: z.literal(RESULTS_SCHEMA_VERSION),
  form: z.enum(["run", "evaluate"]),
  incomplete: z.string().nullable().default(null),
  dropped_after: z.int().positive().optional(),
  attempts: z.array(attemptSchema).min(1),
});

/** A result file of any supported format, converted to cases and attempts. */
export interface ImportedResults {
  format: "inspect" | "promptfoo" | "junit" | "harbor" | "evalfarm";
  /** Whether a suite graded itself, so that the code under test could have skipped or broken a check. */
  fromSuite: boolean;
  /** Why the tool that wrote the file stopped early, if it did. */
  incomplete: string | null;
  /** The modules or hooks that failed, if their tests are all that an incomplete file lacks. */
  failedModules?: string[];
  /** If a climb stopped measuring this candidate early for a low score, the number of repeats that it ran. */
  droppedAfter?: number;
  cases: Case[];
  attempts: ImportedAttempt[];
}
