import { isDeepStrictEqual } from "node:util";
import { apiSchema } from "@evalfarm/protocol";
import type * as GenAiPrices from "@pydantic/genai-prices";
import { NO_TOKENS, type Tokens, inputOf } from "./dialects/dialect.ts";
import { RECENT_MODELS } from "./recent-models.ts";
import type { Upstream } from "./upstreams.ts";

/** Some prices change with the time of day. */
const REMEMBERED_MS = 60_000;
const MAX_REMEMBERED = 1000;
/** Providers' names for the tier that their listed prices are for. */
const STANDARD_TIER = /^(?:default|standard|auto|on_demand)$/i;

type Cost = (tokens: Tokens) => number | null;

/** One provider's prices in the list that genai-prices ships. Nothing is downloaded. */
export class PriceList {
  readonly #list: typeof GenAiPrices;
  readonly #providerId: string;
  readonly #costs = new Map<string, Cost>();
  #forgetAt = 0;

  private constructor(list: typeof GenAiPrices, providerId: string) {
    this.#list = list;
    this.#providerId = providerId;
  }

  /** Null for a provider that the list does not know: a server of one's own may serve a well-known model at any price. */
  static async of({ name, url }: Upstream): Promise<PriceList | null> {
    // It is large, and most runs call no model.
    const list = await import("@pydantic/genai-prices");
    const providerId = list.findProvider({ providerApiUrl: url.href })?.id ?? apiSchema.safeParse(name).data;
    return providerId ? new PriceList(list, providerId) : null;
  }

  costOf(tokens: Tokens, model: string, served: string | null): number | null {
    if (Date.now() > this.#forgetAt || this.#costs.size > MAX_REMEMBERED) {
      this.#costs.clear();
      this.#forgetAt = Date.now() + REMEMBERED_MS;
    }
    const tier = served && !STANDARD_TIER.test(served) ? served : null;
    const key = `${tier} ${model}`;
    const cost = this.#costs.get(key) ?? this.#lookUp(model, tier);
    this.#costs.set(key, cost);
    return cost(tokens);
  }

  /** The list takes a tenth of the time that a whole call does, so flat rates are read from it once. */
  #lookUp(model: string, tier: string | null): Cost {
    const exact: Cost = (tokens) => this.#calculate(tokens, model, tier)?.total_price ?? null;
    const pricesOn = (name: string | null): [string, unknown][] =>
      Object.entries(this.#calculate(NO_TOKENS, model, name)?.model_price ?? {});
    const prices = pricesOn(tier);
    // For a tier that it does not know, the list gives the standard prices.
    if (tier && isDeepStrictEqual(prices, pricesOn(null))) return () => null;
    // It names some models without pricing them.
    if (prices.length === 0) return () => null;
    if (prices.some(([name, price]) => typeof price !== "number" || name.startsWith("requests"))) {
      return exact;
    }
    const rates = (["input", "cacheRead", "cacheWrite", "output"] as const).map(
      (kind) => [kind, exact({ ...NO_TOKENS, [kind]: 1e6 }) ?? NaN] as const,
    );
    return (tokens) =>
      tokens.cacheWriteHour + tokens.webSearches > 0
        ? exact(tokens)
        : rates.reduce((sum, [kind, rate]) => sum + tokens[kind] * rate, 0) / 1e6;
  }

  #calculate(tokens: Tokens, model: string, tier: string | null): GenAiPrices.PriceCalculationResult {
    const usage = {
      input_tokens: inputOf(tokens),
      cache_read_tokens: tokens.cacheRead,
      cache_write_tokens: tokens.cacheWrite,
      output_tokens: tokens.output,
      ...(tokens.cacheWriteHour > 0 && { cache_write_1h_tokens: tokens.cacheWriteHour }),
      ...(tokens.webSearches > 0 && { web_searches: tokens.webSearches }),
    };
    const priceContext: Record<string, string> = tier ? { service_tier: tier } : {};
    const providerId = this.#providerId;
    const recent = {
      id: providerId,
      name: providerId,
      api_pattern: "",
      models: RECENT_MODELS[providerId] ?? [],
    };
    try {
      return (
        this.#list.calcPrice(usage, model, { providerId, priceContext }) ??
        this.#list.calcPrice(usage, model, { provider: recent, priceContext })
      );
    } catch {
      // It refuses counts that do not add up, and a call must still be settled.
      return null;
    }
  }
}
