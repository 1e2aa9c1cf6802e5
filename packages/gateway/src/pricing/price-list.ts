import { isDeepStrictEqual } from "node:util";
import { NO_TOKENS, type TokenCounts, totalInput } from "@evalfarm/providers";
import { sum } from "@evalfarm/util";
import type { PriceCalculationResult } from "@pydantic/genai-prices";
import { LRUCache } from "lru-cache";
import type { Upstream } from "../upstreams.ts";
import { RECENT_MODELS } from "./recent-models.ts";

/** Providers' names for the service tier that their listed prices apply to. */
const STANDARD_TIER = /^(?:default|standard|auto|on_demand)$/i;

type Cost = (tokens: TokenCounts) => number | null;
type Calculate = (tokens: TokenCounts, model: string, tier: string | null) => PriceCalculationResult;

/** One price calculation takes a tenth of the gateway's time for a call, so flat rates are extracted once. */
function costFunction(calculate: Calculate, model: string, tier: string | null): Cost {
  const exact: Cost = (tokens) => calculate(tokens, model, tier)?.total_price ?? null;
  const pricesOn = (name: string | null): [string, unknown][] =>
    Object.entries(calculate(NO_TOKENS, model, name)?.model_price ?? {});
  const prices = pricesOn(tier);
  // The list has some models without prices, and returns the standard prices for a tier that it does not know.
  if (prices.length === 0 || (tier && isDeepStrictEqual(prices, pricesOn(null)))) return () => null;
  if (prices.some(([name, price]) => typeof price !== "number" || name.startsWith("requests"))) return exact;
  const rates = (["input", "cacheRead", "cacheWrite", "output"] as const).map(
    (kind) => [kind, exact({ ...NO_TOKENS, [kind]: 1e6 }) ?? NaN] as const,
  );
  return (tokens) =>
    tokens.cacheWriteHour + tokens.webSearches > 0
      ? exact(tokens)
      : sum(rates, ([kind, rate]) => tokens[kind] * rate) / 1e6;
}

/**
 * Prices an upstream's calls by the list that genai-prices ships. Nothing is downloaded.
 * Null for a host that the list does not know: a private server may serve a well-known model at any price.
 */
export async function listPricerFor(
  upstream: Upstream,
): Promise<((tokens: TokenCounts, model: string, tier: string | null) => number | null) | null> {
  // Imported lazily: the list is large, and most runs call no model.
  const { calcPrice, findProvider } = await import("@pydantic/genai-prices");
  const providerId = findProvider({ providerApiUrl: upstream.url.href })?.id ?? upstream.priceList;
  if (!providerId) return null;
  const models = RECENT_MODELS[providerId] ?? [];
  const recent = { id: providerId, name: providerId, api_pattern: "", models };

  const calculate: Calculate = (tokens, model, tier) => {
    const usage = {
      input_tokens: totalInput(tokens),
      cache_read_tokens: tokens.cacheRead,
      cache_write_tokens: tokens.cacheWrite,
      output_tokens: tokens.output,
      ...(tokens.cacheWriteHour > 0 && { cache_write_1h_tokens: tokens.cacheWriteHour }),
      ...(tokens.webSearches > 0 && { web_searches: tokens.webSearches }),
    };
    const priceContext: Record<string, string> = tier ? { service_tier: tier } : {};
    try {
      return (
        calcPrice(usage, model, { providerId, priceContext }) ??
        calcPrice(usage, model, { provider: recent, priceContext })
      );
    } catch {
      // calcPrice throws on inconsistent counts, but the call must still be settled.
      return null;
    }
  };
  // Entries expire because some prices change with the time of day.
  const costs = new LRUCache<string, Cost>({ max: 1000, ttl: 60_000 });
  return (tokens, model, served) => {
    const tier = served && !STANDARD_TIER.test(served) ? served : null;
    const key = `${tier} ${model}`;
    let cost = costs.get(key);
    if (!cost) costs.set(key, (cost = costFunction(calculate, model, tier)));
    return cost(tokens);
  };
}
