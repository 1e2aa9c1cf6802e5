import type { Spend, Usage } from "@evalfarm/protocol";
import { reasoningOf } from "../reasoning.ts";
import { judgingModels } from "./judges.ts";
import type { LogHeader, Sample } from "./log.ts";

export function spendOf(sample: Sample, header: LogHeader): Spend {
  const { output, limit, total_time: seconds } = sample;
  const usage: Usage = {};
  let cost: number | null = null;
  for (const { total_cost: modelCost, ...tokens } of solvingUsage(sample, header)) {
    if (modelCost !== undefined) cost = (cost ?? 0) + modelCost;
    for (const [name, count] of Object.entries(withTotal(tokens))) usage[name] = (usage[name] ?? 0) + count;
  }
  return {
    duration_ms: typeof seconds === "number" ? Math.round(seconds * 1000) : null,
    usage: Object.keys(usage).length > 0 ? usage : null,
    cost_usd: cost,
    stop_reason: limit ? `${limit.type}_limit` : (output?.choices?.[0]?.stop_reason ?? null),
    model: modelOf(sample, header),
  };
}

function modelOf({ output }: Sample, { eval: spec, plan }: LogHeader): Spend["model"] {
  const settings = [plan?.config, spec.model_generate_config];
  return {
    asked: spec.model ?? null,
    // Until a model has answered, `output.model` only repeats the one that was asked.
    answered: ((output?.choices?.length || output?.completion) && output.model) || null,
    reasoning: reasoningOf(
      ...settings.flatMap((config) => [config?.["reasoning_effort"], config?.["reasoning_tokens"]]),
    ),
  };
}

/** Each model's usage, minus its usage as a grader. */
function solvingUsage({ model_usage: logged, output, events }: Sample, header: LogHeader): Usage[] {
  const byModel = new Map(Object.entries(logged ?? {}).map(([model, counts]) => [model, numbersIn(counts)]));
  // `output.usage` covers only the last call, so it is used only if no total was logged.
  if (byModel.size === 0) return [numbersIn(output?.usage ?? {})];

  if (!events?.length) {
    for (const judge of judgingModels(header)) if (judge !== header.eval.model) byModel.delete(judge);
    return [...byModel.values()];
  }
  for (const call of gradingCalls(events)) {
    const total = byModel.get(call.model ?? "");
    for (const [name, count] of Object.entries(numbersIn(call.output?.usage ?? {}))) {
      if (total?.[name] !== undefined) total[name] = Math.max(total[name] - count, 0);
    }
  }
  // A grader that is left with nothing must not turn an unknown cost into 0.
  return [...byModel.values()].filter((counts) => Object.values(counts).some((count) => count > 0));
}

type Events = NonNullable<Sample["events"]>;

/** Scoring comes last: one span in newer logs, a step for each scorer in older ones. A cached call was never counted. */
function gradingCalls(events: Events): Events {
  const span = events.findLastIndex(({ type }) => type === "scorers");
  const start = span >= 0 ? span : events.findIndex(({ type }) => type === "scorer");
  if (start < 0) return [];
  return events.slice(start).filter(({ event, cache }) => event === "model" && cache !== "read");
}

function numbersIn(counts: Record<string, unknown>): Usage {
  const isCount = (entry: [string, unknown]): entry is [string, number] => Number.isFinite(entry[1]);
  return Object.fromEntries(Object.entries(counts).filter(isCount));
}

/** Adds a missing total. Reasoning tokens are already part of `output_tokens`. */
function withTotal(tokens: Usage): Usage {
  if (tokens["total_tokens"] || Object.keys(tokens).length === 0) return tokens;
  const parts = ["input_tokens", "output_tokens", "input_tokens_cache_read", "input_tokens_cache_write"];
  return { ...tokens, total_tokens: parts.reduce((sum, name) => sum + (tokens[name] ?? 0), 0) };
}
