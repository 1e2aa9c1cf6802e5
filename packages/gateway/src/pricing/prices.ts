import { ANY_MODEL, type Price, SERVICE_API } from "@evalfarm/protocol";
import { type ReplySummary, type TokenCounts, recordIn } from "@evalfarm/providers";
import { vertexPriceFactor } from "../clouds/vertex.ts";
import type { Upstream } from "../upstreams.ts";
import { listPricerFor } from "./price-list.ts";

/** What is reserved for an Azure deployment until a reply has named its model: the rates of a very dear one. */
const UNTIL_KNOWN: Price = { input: 15, output: 120 };

/**
 * Returns a call's cost in dollars, or null if it is unknown.
 * @param asked the model that the request named.
 * @param isToReserve whether the call is yet to be made.
 */
export type Pricer = (
  tokens: TokenCounts,
  asked: string | null,
  reply: Partial<ReplySummary> | null,
  isToReserve?: boolean,
) => number | null;

function costByTable(
  tokens: TokenCounts,
  { input, output, cache_read = input, cache_write = input }: Price,
): number {
  const perMillion =
    tokens.input * input +
    tokens.cacheRead * cache_read +
    tokens.cacheWrite * cache_write +
    tokens.output * output;
  return perMillion / 1e6;
}

function dollarsIn(value: unknown): number | null {
  return typeof value === "number" && value >= 0 && value < 1e6 ? value : null;
}

/** The cost that OpenRouter states. With the user's own provider key (BYOK), `cost` is only the router's fee. */
function statedCost(reply: unknown): number | null {
  const { cost, is_byok, cost_details } = recordIn(recordIn(reply)["usage"]);
  const fee = dollarsIn(cost);
  const inference = is_byok === true ? dollarsIn(recordIn(cost_details)["upstream_inference_cost"]) : 0;
  return fee === null || inference === null ? null : fee + inference;
}

/** The first known cost wins: the one that the reply states, the operator's `prices`, then the public price list. */
export async function pricerFor(upstream: Upstream): Promise<Pricer> {
  if (upstream.api === SERVICE_API) return () => 0;
  // Not every server on this machine is free: it may be a proxy to a paid one.
  const free = upstream.name === "local" && { [ANY_MODEL]: { input: 0, output: 0 } };
  const table = new Map<string, Price>(Object.entries({ ...free, ...upstream.prices }));
  const list = table.has(ANY_MODEL) ? null : await listPricerFor(upstream);
  const costOf: Pricer = (tokens, asked, reply) => {
    const stated = statedCost(reply?.body);
    if (stated !== null) return stated;
    const answered = reply?.model ?? asked;
    const price = table.get(answered ?? "") ?? table.get(asked ?? "") ?? table.get(ANY_MODEL);
    if (price) return costByTable(tokens, price);
    if (!list || answered === null || reply?.hasUnlistedCharges) return null;
    const listed = (model: string): number | null => list(tokens, model, reply?.serviceTier ?? null);
    // Bedrock's id, such as `global.anthropic.claude-…`, also tells which regions' rate applies.
    const inRegion = asked?.includes(`.${answered}`) ? listed(asked) : null;
    // A dated snapshot that the list lacks costs the same as its model. Any other unlisted model has no known price.
    const cost =
      inRegion ??
      listed(answered) ??
      (asked !== null && answered.startsWith(`${asked}-2`) ? listed(asked) : null);
    const factor =
      upstream.cloud === "vertex" ? vertexPriceFactor(upstream.url, answered) : reply?.priceFactor;
    return cost && cost * (factor ?? 1);
  };
  if (upstream.cloud !== "azure") return costOf;

  const deployed = new Map<string | null, string>();
  return (tokens, asked, reply, isToReserve) => {
    if (reply?.model) deployed.set(asked, reply.model);
    const model = deployed.get(asked);
    const cost = costOf(tokens, asked, { ...reply, model });
    return cost ?? (isToReserve && model === undefined ? costByTable(tokens, UNTIL_KNOWN) : null);
  };
}
