import * as z from "zod";
import { relativePathSchema } from "./blobs.ts";
import { type Case, splitSchema, suiteSchema } from "./cases.ts";
import { jsonSchema } from "./json.ts";
import { APP_FAILURES, STATUSES, type Status } from "./statuses.ts";

export const appFailureSchema = z.enum(APP_FAILURES);
export const statusSchema = z.enum(STATUSES);

/** By name. `pass` is null for a check that was not assessed, and `judge` is the model that graded it, if one did. */
export const checksSchema = z.record(
  z.string(),
  z.object({
    pass: z.boolean().nullable(),
    reason: z.string().optional(),
    judge: z.string().optional(),
    /** Tries that failed before this one, where a test runner ran the test again. */
    failed_tries: z.int().positive().optional(),
  }),
);
export type Checks = z.infer<typeof checksSchema>;

/** Counts by name, such as `input_tokens`, `output_tokens`, `reasoning_tokens` and `total_tokens`. */
export const usageSchema = z.record(z.string(), z.number());
export type Usage = z.infer<typeof usageSchema>;

/** The model under test. */
const modelSchema = z.object({
  asked: z.string().nullable(),
  answered: z.string().nullable(),
  /** The effort or token budget that was asked for. */
  reasoning: z.string().nullable(),
});

/** The stop reason of a test that its suite chose not to run. It is unassessed, and no fault. */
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

/** As OpenAI, Anthropic, Gemini and Bedrock name them, also behind a router. */
const FILTERING_STOP =
  /^(?:content_filter|refusal$|safety$|recitation$|prohibited_content$|blocklist$|spii$|guardrail_intervened$)/i;

/** Whether the provider withheld the reply, or the model refused through the API's own field for that. */
export function wasFiltered({ stop_reason }: Pick<Spend, "stop_reason">): boolean {
  return FILTERING_STOP.test(stop_reason ?? "");
}

/** A harness's own budget has a stop reason such as `message_limit` or `time_limit`. */
export function reachedLimit({ stop_reason }: Pick<Spend, "stop_reason">): boolean {
  return stop_reason?.endsWith("_limit") ?? false;
}

/** What an attempt took, as far as it is known. */
export const spendSchema = z.object({
  duration_ms: z.number().nullable(),
  usage: usageSchema.nullable(),
  cost_usd: z.number().nullable(),
  stop_reason: z.string().nullable(),
  model: modelSchema.nullable(),
});
export type Spend = z.infer<typeof spendSchema>;

/** The `error` of a call whose client left before its end. */
export const HUNG_UP = "the sandbox hung up";

/** One call through the gateway. Its duration leaves out `waited_ms`. */
export const meteredCallSchema = spendSchema.extend({
  by: z.enum(["app", "grader", "proposer"]),
  upstream: z.string(),
  path: z.string(),
  /** What the sandbox was answered. Null where it had hung up. */
  status: z.int().nullable(),
  /** Why the call was refused, or gave no whole answer. */
  error: z.string().nullable(),
  /** Whether the usage and cost are ours, for want of the provider's own count. */
  estimated: z.boolean(),
  /** The effort and thinking settings as they were sent, such as `effort=low`. */
  settings: z.string(),
  /** Whether the reply shows reasoning, which not every provider counts. */
  reasoned: z.boolean(),
  tries: z.int(),
  /** On the limiter, and on tries that failed. */
  waited_ms: z.number(),
});
export type MeteredCall = z.infer<typeof meteredCallSchema>;

const modelCallSchema = meteredCallSchema.extend({ request: jsonSchema, response: jsonSchema });
export type ModelCall = z.infer<typeof modelCallSchema>;
export type CallBodies = Pick<ModelCall, "request" | "response">;

export function withoutBodies({ request, response, ...metered }: ModelCall): MeteredCall {
  return metered;
}

/** A file that the app left for its grader. With neither content, the app deleted it. */
const artifactSchema = z.object({
  path: relativePathSchema,
  executable: z.boolean().optional(),
  text: z.string().optional(),
  base64: z.string().optional(),
});
export type Artifact = z.infer<typeof artifactSchema>;

export const attemptSchema = z.object({
  version: z.string(),
  /** One pass over the version. A climb may make several. */
  measurement: z.string(),
  variant: z.string(),
  case_id: z.string(),
  /** Counts from 1. */
  repeat: z.int(),
  split: splitSchema.nullable(),
  group: z.string().nullable(),
  suite: suiteSchema.nullable(),
  status: statusSchema,
  checks: checksSchema,
  /** Why the attempt was not graded. */
  message: z.string().nullable(),
  input: jsonSchema,
  expected: jsonSchema,
  /** The hash of the case's own `files`, which tells apart cases with one input. */
  case_files: z.string().optional(),
  output: z.string(),
  stderr: z.string(),
  transcript: jsonSchema,
  calls: z.array(modelCallSchema).default([]),
  /** Absent where none were collected. */
  files: z.array(artifactSchema).optional(),
  ...spendSchema.shape,
});
export type Attempt = z.infer<typeof attemptSchema>;

export function statusOf(checks: Checks): Status {
  const assessed = Object.values(checks).filter((check) => check.pass !== null);
  if (assessed.length === 0) return "error";
  return assessed.every((check) => check.pass) ? "passed" : "failed";
}

/** Of the checks that were assessed, and 0 where none was. */
export function passedShare(checks: Checks): number {
  const assessed = Object.values(checks).filter(({ pass }) => pass !== null);
  return assessed.filter(({ pass }) => pass).length / Math.max(1, assessed.length);
}

export type ImportedAttempt = Pick<
  Attempt,
  "case_id" | "repeat" | "status" | "checks" | "message" | "output" | "transcript"
> &
  Spend & { calls?: readonly MeteredCall[] };

export const RESULTS_SCHEMA_VERSION = "evalfarm.results.v1";

/** Our own result file. */
export const resultsFileSchema = z.object({
  schema_version: z.literal(RESULTS_SCHEMA_VERSION),
  form: z.enum(["run", "evaluate"]),
  incomplete: z.string().nullable().default(null),
  dropped_after: z.int().positive().optional(),
  attempts: z.array(attemptSchema).min(1),
});

/** A result file, in our terms. */
export interface ImportedResults {
  format: "inspect" | "promptfoo" | "junit" | "evalfarm";
  /** Whether a suite graded itself, so that the code under test could have skipped or broken a check. */
  fromSuite: boolean;
  /** Why the tool stopped before its end, if it did. */
  incomplete: string | null;
  /** Where all that it lacks is the tests of modules or hooks that failed, their names. */
  failedModules?: string[];
  /** The repeat after which a climb dropped this version, if it did. */
  droppedAfter?: number;
  cases: Case[];
  attempts: ImportedAttempt[];
}
