import type { Spend, Usage } from "@evalfarm/protocol";
import { isRecord } from "@evalfarm/util";
import { reasoningOf } from "../reasoning.ts";
import type { PromptfooOutput, ResultRow } from "./output.ts";
import { valueAt } from "../../value-at.ts";

/** Where OpenAI's, Anthropic's and Google's providers take an effort or a budget. */
const REASONING_SETTINGS = [
  "reasoning_effort",
  "reasoning.effort",
  "thinking.budget_tokens",
  "effort",
  "generationConfig.thinkingConfig.thinkingLevel",
  "generationConfig.thinkingConfig.thinkingBudget",
];

/** Each provider's settings by its label, or else its id. A row does not repeat them. */
export function providerSettings({ config }: PromptfooOutput): Map<unknown, unknown> {
  const entries = [config?.providers]
    .flat()
    .filter(isRecord)
    .map((provider): [unknown, unknown] => {
      // A provider is `{ id, config }` or `{ [id]: { config } }`.
      const [id, options] =
        "id" in provider ? [provider["id"], provider] : (Object.entries(provider)[0] ?? []);
      return [valueAt(options, "label") || id, valueAt(options, "config")];
    });
  return new Map(entries);
}

/** Only `response` is the tested model's alone: a row's own totals include graders, and have 0 for unknown. */
export function spendOf(row: ResultRow, settings: ReadonlyMap<unknown, unknown>): Spend {
  const { response, provider, prompt } = row;
  // An answer from promptfoo's cache was free and instant, which says nothing of the model.
  const cached = response?.cached === true;
  const cost = response?.cost ?? (row.cost || null);
  const configs = [prompt?.config, provider?.config, settings.get(provider?.label || provider?.id)];
  const answered = [response?.raw, response?.metadata].map((part) => part?.["model"]);
  const efforts = configs.flatMap((config) => REASONING_SETTINGS.map((path) => valueAt(config, path)));
  return {
    duration_ms: cached || !response ? null : (row.latencyMs ?? null),
    usage: usageOf(row),
    cost_usd: cached ? cost || null : cost,
    stop_reason: response?.finishReason ?? null,
    model: {
      asked: provider?.id ?? null,
      answered: answered.find((name) => typeof name === "string") ?? null,
      reasoning: reasoningOf(...efforts),
    },
  };
}

function usageOf({ response }: ResultRow): Usage | null {
  const { prompt = 0, completion = 0, total, cached } = response?.tokenUsage ?? {};
  const details = response?.tokenUsage?.completionDetails;
  const counts = {
    input_tokens: prompt,
    output_tokens: completion,
    reasoning_tokens: details?.reasoning,
    // In an answer from promptfoo's own cache, `cached` only repeats the total.
    input_tokens_cache_read: details?.cacheReadInputTokens || (response?.cached ? 0 : cached),
    input_tokens_cache_write: details?.cacheCreationInputTokens,
    total_tokens: total || prompt + completion,
  };
  // promptfoo fills in 0 for each count that a provider did not report.
  const reported = Object.entries(counts).flatMap(([name, count]) => (count ? [[name, count] as const] : []));
  return reported.length > 0 ? Object.fromEntries(reported) : null;
}
