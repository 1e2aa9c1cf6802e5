import { createReadStream } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { type ModelCall, attemptSchema, jsonSchema, rulesSchema } from "@evalfarm/protocol";
import { linesOf } from "@evalfarm/util";
import * as z from "zod";

const failureSchema = z.object({
  case_id: z.string(),
  category: z.string(),
  input: jsonSchema,
  expected: jsonSchema,
  outputs: z.array(z.string()),
  checks: z.record(z.string(), z.array(z.string())),
});
export type Failure = z.infer<typeof failureSchema>;

const historySchema = z.object({
  objective: rulesSchema.shape.objective,
  stalled: z.boolean(),
  paste_min_chars: z.int().nullable(),
  steps: z.array(
    z.object({
      decision: z.string(),
      tuning_delta: z.number().nullish(),
      rationale: z.string().nullish(),
      patch: z.string().nullish(),
    }),
  ),
});

/** What the app spends on the tuning cases. */
export interface Spending {
  attempts: number;
  /** Sums over those attempts, by name. */
  totals: Record<string, number>;
  /** How often each model was called with each setting. */
  calls: Record<string, number>;
  sample: ModelCall | null;
}

/** All that a climb tells its proposer. None of it is from a held-out or sealed case. */
export interface Brief extends z.infer<typeof historySchema> {
  failures: Failure[];
  allow: string[];
  files: string[];
  spending: Spending;
}

async function readSpending(traces: string): Promise<Spending> {
  const spending: Spending = { attempts: 0, totals: {}, calls: {}, sample: null };
  const add = (counts: Record<string, number>, name: string, count: number): void => {
    counts[name] = (counts[name] ?? 0) + count;
  };
  for await (const line of linesOf(createReadStream(join(traces, "attempts.jsonl")))) {
    // A suite's trace may have had a part redacted.
    const attempt = attemptSchema.safeParse(JSON.parse(line)).data;
    if (!attempt) continue;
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
    ...(await read(paths.failures, z.object({ failures: z.array(failureSchema) }))),
    ...(await read(paths.allowed, z.object({ allow: z.array(z.string()), files: z.array(z.string()) }))),
    spending: await readSpending(paths.traces),
  };
}
