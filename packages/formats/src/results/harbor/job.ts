import { byName } from "@evalfarm/protocol";
import { UserError, isRecord } from "@evalfarm/util";
import * as z from "zod";
import { describeIssue, parseOrThrow } from "../../schema-problems.ts";

// The parts of Harbor's result files that a review reads. Parsing drops the rest, such as an agent's variables.

const amount = z.number().nonnegative().nullish();

/** What a trial records about its only step, or about each of several. */
const stepSchema = z.object({
  agent_result: z
    .object({ n_input_tokens: amount, n_cache_tokens: amount, n_output_tokens: amount, cost_usd: amount })
    .nullish(),
  agent_execution: z
    .object({ started_at: z.string().nullish(), finished_at: z.string().nullish() })
    .nullish(),
  exception_info: z.object({ exception_type: z.string(), exception_message: z.string() }).nullish(),
});
export type HarborStep = z.infer<typeof stepSchema>;

export const trialSchema = stepSchema.extend({
  task_name: z.string().min(1),
  trial_name: z.string(),
  /** A local or git task has a path, and one from a registry an organisation and a name. */
  task_id: z.object({
    path: z
      .string()
      .transform((path) => path.split(/[/\\]/).findLast(Boolean) ?? ".")
      .optional(),
    org: z.string().optional(),
    name: z.string().optional(),
  }),
  /** The task's dataset. */
  source: z.string().nullish(),
  agent_info: z.object({
    name: z.string(),
    version: z.string(),
    model_info: z.object({ name: z.string() }).nullish(),
  }),
  /** Python writes a reward that is not a number as null. */
  verifier_result: z.object({ rewards: byName(z.number().nullable()).nullish() }).nullish(),
  /** Missing from older releases. */
  reward_valid: z.boolean().optional(),
  started_at: z.string().nullish(),
  step_results: z.array(stepSchema).nullish(),
});
export type HarborTrial = z.infer<typeof trialSchema>;

export const jobSchema = z.object({
  n_total_trials: z.int().nonnegative(),
  finished_at: z.string().nullish(),
  /** Harbor leaves these out, since each trial has a folder. */
  trial_results: z.array(trialSchema).default([]),
});
export type HarborJob = z.infer<typeof jobSchema>;

export function isHarborJob(json: unknown): boolean {
  return isRecord(json) && "n_total_trials" in json;
}

export function parseHarborFile<Value>(schema: z.ZodType<Value>, json: unknown, name: string): Value {
  return parseOrThrow(
    schema,
    json,
    (issue) => `${name} is not a valid Harbor result: ${describeIssue(issue)} Give it as Harbor wrote it.`,
  );
}

export function noTrials(name: string): UserError {
  return new UserError(
    `${name} is a Harbor job with no finished trial. Give the job's folder, with its trials' folders in it.`,
  );
}

/** An agent and its model, as a variant's name. */
export function agentOf({ agent_info: { name, model_info } }: HarborTrial): string {
  return model_info ? `${name}/${model_info.name}` : name;
}
