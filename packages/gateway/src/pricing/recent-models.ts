import type { ModelInfo, ModelPrice } from "@pydantic/genai-prices";

/** Dollars per million tokens. */
type Rates = Record<"input" | "cacheRead" | "cacheWrite" | "output", number>;

const WEB_SEARCHES = { web_searches_kcount: 10 };
/** Past this many input tokens, OpenAI bills the whole call at twice the input rates and 1.5 times the output rate. */
const LONG_CONTEXT_TOKENS = 272_000;

/** Matches a model's name and its dated snapshots. */
function named(id: string): Pick<ModelInfo, "id" | "match"> {
  return { id, match: { regex: `^${id.replaceAll(".", "\\.")}(?:-2[\\d-]{7,9})?$` } };
}

function gpt(id: string, { input, cacheRead, cacheWrite, output }: Rates): ModelInfo {
  const tiered = (base: number, factor: number): ModelPrice[string] => ({
    base,
    tiers: [{ start: LONG_CONTEXT_TOKENS, price: base * factor }],
  });
  const prices = {
    input_mtok: tiered(input, 2),
    cache_read_mtok: tiered(cacheRead, 2),
    cache_write_mtok: tiered(cacheWrite, 2),
    output_mtok: tiered(output, 1.5),
    ...WEB_SEARCHES,
  };
  return { ...named(id), prices };
}

/**
 * Coding agents' default models that are newer than the price list, at their standard rates of December 2026.
 * The list takes precedence, so delete a model here once the list has it.
 */
export const RECENT_MODELS: Readonly<Record<string, ModelInfo[]>> = {
  anthropic: [
    {
      ...named("claude-opus-5-6"),
      prices: {
        input_mtok: 4,
        cache_read_mtok: 0.2,
        cache_write_mtok: 5,
        cache_write_1h_mtok: 8,
        output_mtok: 20,
        ...WEB_SEARCHES,
      },
    },
  ],
  openai: [
    gpt("gpt-6.3-astra", { input: 8, cacheRead: 0.4, cacheWrite: 10, output: 40 }),
    gpt("gpt-6.2-sol", { input: 2, cacheRead: 0.1, cacheWrite: 2.5, output: 10 }),
  ],
};
