import { createReadStream } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import {
  type ModelCall,
  type TranscriptMessage,
  attemptSchema,
  jsonSchema,
  rulesSchema,
} from "@evalfarm/protocol";
import { linesOf } from "@evalfarm/util";
import * as z from "zod";

const briefCaseSchema = z.object({
  case_id: z.string(),
  input: jsonSchema,
  expected: jsonSchema,
  fields: z.record(z.string(), jsonSchema).default({}),
  outputs: z.array(z.string()),
  conversation: z.custom<TranscriptMessage[]>(Array.isArray).optional(),
  changed_files: z.array(z.object({ path: z.string(), text: z.string() })).optional(),
  stderr: z.string().optional(),
});

const failingCaseSchema = briefCaseSchema.extend({
  category: z.string(),
  attempts: z.int(),
  passed: z.int(),
  files: z.array(z.object({ path: z.string(), media_type: z.string().optional() })).default([]),
  checks: z.record(z.string(), z.array(z.string())),
  scores: z.record(z.string(), z.number()).optional(),
  metrics: z.record(z.string(), z.number()).optional(),
});
export type FailingCase = z.infer<typeof failingCaseSchema>;
export type BriefCase = z.infer<typeof briefCaseSchema> & Partial<FailingCase>;

const casesSchema = z.object({
  failures: z.array(failingCaseSchema),
  ranked: z.boolean(),
  failing_cases: z.int(),
  passing: z.array(briefCaseSchema),
});

const historySchema = z.object({
  objective: rulesSchema.shape.objective,
  guardrails: rulesSchema.shape.guardrails,
  stalled: z.boolean(),
  paste_min_chars: z.int().nullable(),
  steps: z.array(
    z.object({
      decision: z.string(),
      outcome: z.string().optional(),
      tuning_delta: z.number().nullish(),
      tuning_metric_delta: z.number().optional(),
      breached: z.array(z.string()).optional(),
      rationale: z.string().nullish(),
      patch: z.string().nullish(),
    }),
  ),
});

/** What the app spends on the tuning cases. */
export interface SpendSummary {
  attempts: number;
  /** Token counts, cost and duration, summed over those attempts. */
  totals: Record<string, number>;
  /** The number of calls for each model and setting. */
  calls: Record<string, number>;
  sample: ModelCall | null;
}

/** Everything that a climb gives its proposer. None of it comes from a held-out or sealed case. */
export interface Brief extends z.infer<typeof historySchema>, z.infer<typeof casesSchema> {
  allow: string[];
  files: string[];
  spending: SpendSummary;
}

async function readSpending(traces: string): Promise<SpendSummary> {
  const spending: SpendSummary = { attempts: 0, totals: {}, calls: {}, sample: null };
  const add = (counts: Record<string, number>, name: string, count: number): void => {
    counts[name] = (counts[name] ?? 0) + count;
  };
  const counted = new Set<string>();
  for await (const line of linesOf(createReadStream(join(traces, "attempts.jsonl")))) {
    // Redaction may have made a suite's trace invalid.
    const attempt = attemptSchema.safeParse(JSON.parse(line)).data;
    // One attempt of each case counts, since a climb may repeat some cases more than others.
    if (!attempt || counted.has(attempt.case_id)) continue;
    counted.add(attempt.case_id);
    const { usage, cost_usd, duration_ms, calls } = attempt;
    spending.attempts += 1;
    for (const [name, count] of Object.entries({ ...usage, cost_usd, duration_ms })) {
      if (count !== null) add(spending.totals, name, count);
    }
    for (const call of calls) {
      add(spending.calls, `${call.model?.asked ?? call.path} ${call.settings}`.trim(), 1);
    }
    spending.sample ??= calls.find((call) => call.error === null) ?? null;
  }
  return spending;
}

export async function readBrief(
  paths: Record<"failures" | "allowed" | "history" | "traces", string>,
): Promise<Brief> {
  const read = async <Value>(path: string, schema: z.ZodType<Value>): Promise<Value> =>
    schema.parse(JSON.parse(await readFile(path, "utf8")));
  return {
    ...(await read(paths.history, historySchema)),
    ...(await read(paths.failures, casesSchema)),
    ...(await read(paths.allowed, z.object({ allow: z.array(z.string()), files: z.array(z.string()) }))),
    spending: await readSpending(paths.traces),
  };
}
