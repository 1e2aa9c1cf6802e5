import type { Spend, Usage } from "@evalfarm/protocol";
import { memoize, sum } from "@evalfarm/util";
import { reasoningOf } from "../reasoning.ts";
import { judgingModels } from "./judges.ts";
import type { LogHeader, Sample } from "./log.ts";

/** What a missing total is the sum of. Reasoning tokens are already part of `output_tokens`. */
const TOKEN_KINDS = ["input_tokens", "output_tokens", "input_tokens_cache_read", "input_tokens_cache_write"];

/** Returns a function that tells what a sample of this log spent. */
export function spendReader(header: LogHeader): (sample: Sample) => Spend {
  const asked = header.eval.model ?? null;
  const judges = judgingModels(header).filter((judge) => judge !== asked);
  const settings = [header.plan?.config, header.eval.model_generate_config];
  const reasoning = reasoningOf(
    ...settings.flatMap((config) => [config?.["reasoning_effort"], config?.["reasoning_tokens"]]),
  );
  const modelOf = memoize((answered) => ({ asked, answered: answered || null, reasoning }));
  const unanswered = modelOf("");
  return (sample) => {
    const { output, limit, total_time: seconds } = sample;
    let usage: Usage | null = null;
    let cost: number | null = null;
    for (const counts of solvingUsage(sample, judges)) {
      let hasTokens = false;
      for (const name in counts) {
        const count = counts[name] ?? 0;
        if (name === "total_cost") cost = (cost ?? 0) + count;
        else (usage ??= {})[name] = (usage[name] ?? 0) + count;
        hasTokens ||= name !== "total_cost";
      }
      if (!usage || !hasTokens || counts["total_tokens"]) continue;
      usage["total_tokens"] = (usage["total_tokens"] ?? 0) + sum(TOKEN_KINDS, (name) => counts[name] ?? 0);
    }
    // Until a model has answered, `output.model` only repeats the one that was asked.
    const answered = ((output?.choices?.length || output?.completion) && output.model) || null;
    return {
      duration_ms: typeof seconds === "number" ? Math.round(seconds * 1000) : null,
      usage,
      cost_usd: cost,
      stop_reason: limit ? `${limit.type}_limit` : (output?.choices?.[0]?.stop_reason ?? null),
      model: answered ? modelOf(answered) : unanswered,
    };
  };
}

/** Each model's usage, minus its usage as a grader. */
function solvingUsage({ model_usage: logged, output, events }: Sample, judges: readonly string[]): Usage[] {
  const models = Object.keys(logged ?? {});
  // `output.usage` covers only the last call, so it is used only if no total was logged.
  if (models.length === 0) return [numbersIn(output?.usage ?? {})];

  const totalOf = (model: string): Usage => numbersIn(logged?.[model] ?? {});
  if (!events?.length) return models.filter((model) => !judges.includes(model)).map(totalOf);
  const byModel = new Map(models.map((model) => [model, totalOf(model)]));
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
  const numbers: Usage = {};
  for (const name in counts) if (Number.isFinite(counts[name])) numbers[name] = counts[name] as number;
  return numbers;
}
