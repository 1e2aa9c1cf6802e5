import { randomUUID } from "node:crypto";
import {
  type AttemptLimits,
  type MeteredCall,
  type Reservation,
  type Settlement,
  describeUnpriced,
} from "@evalfarm/protocol";
import { nameIn, totalInput, usageOf } from "@evalfarm/providers";
import type { Claim } from "./allowance.ts";
import { throttleMs } from "./failures.ts";
import type { LedgerClient } from "./ledger-client.ts";
import type { Pricer } from "./pricing/prices.ts";
import { type PromptCache, type PromptPrefix, cacheablePrefixes } from "./prompt-cache.ts";
import type { TryResult } from "./try-result.ts";
import type { VettedRequest } from "./vetted-request.ts";

export const NO_SPEND = { usage: null, cost_usd: 0, estimated: false } as const;

export interface BillingContext {
  job: Pick<Reservation, "kind" | "key" | "execution">;
  limits?: AttemptLimits;
  /** Absent for a free call. */
  claim?: Claim;
  ledger: LedgerClient;
  price: Pricer;
  promptCache: PromptCache;
}

/** Reserves each try of one call in the ledger before it is sent, and settles it afterwards. Free calls skip both. */
export class CallBilling {
  /** The last try's spend. Only the ledger records earlier tries. */
  spent: Pick<MeteredCall, "usage" | "cost_usd" | "estimated"> = NO_SPEND;
  readonly #request: VettedRequest;
  readonly #context: BillingContext;
  readonly #prefixes: readonly PromptPrefix[];
  #id = "";

  constructor(request: VettedRequest, context: BillingContext) {
    this.#request = request;
    this.#context = context;
    this.#prefixes = cacheablePrefixes(request);
  }

  /** Resolves with null once the limiter and the budget admit the try, or with the reason that they never will. */
  async reserve(waitingSince: number, signal: AbortSignal): Promise<string | null> {
    const { route, body, model, isBounded, expected } = this.#request;
    if (route.endpoint.isFree) return null;
    const { name, requests_per_minute, tokens_per_minute, concurrency } = route.upstream;
    const { job, limits, ledger, price, promptCache } = this.#context;
    // The provider may fall back to its default tier, so reserve the higher of the two prices.
    const serviceTier = nameIn(body?.["service_tier"]);
    const onTier = serviceTier && price(expected, model, { serviceTier }, true);
    const onDefault = price(expected, model, null, true);
    if (onDefault === null && limits?.cost_usd !== undefined) {
      return describeUnpriced("cost_usd in [limits]", name, model);
    }
    const id = (this.#id = randomUUID());
    const reservation = (): Reservation => ({
      id,
      upstream: name,
      model,
      limits: { requests_per_minute, tokens_per_minute, concurrency },
      tokens: expected.input + expected.output,
      exempt_tokens: Math.min(expected.input, promptCache.expectedReads(this.#prefixes)),
      cost_usd: onDefault === null ? null : Math.max(onDefault, onTier || 0),
      is_bounded: isBounded,
      waited_ms: performance.now() - waitingSince,
      ...job,
    });
    return ledger.reserve(reservation, signal);
  }

  async settle(result: TryResult, hasHungUp: boolean): Promise<void> {
    if (this.#request.route.endpoint.isFree) return;
    const pause_ms = result.failure ? throttleMs(result.failure) : 0;
    const charge = this.#charge(result, hasHungUp);
    // Before the settlement, during which the app may make its next call.
    this.#context.claim?.charge(charge, result.failure === null);
    const is_answered = this.#request.route.isService && result.failure === null;
    await this.#context.ledger.settle({ id: this.#id, charge, pause_ms, is_answered });
  }

  #charge({ billed, reply, failure }: TryResult, hasHungUp: boolean): Settlement["charge"] {
    this.spent = NO_SPEND;
    if (!billed) return null;
    const { tokens, estimated } = billed;
    const { model, route } = this.#request;
    const cache = route.upstream.provider.rateLimitExemptCache;
    const cost_usd = this.#context.price(tokens, model, reply);
    this.spent = { usage: usageOf(tokens), cost_usd, estimated };
    if (cache && !estimated) this.#context.promptCache.record(this.#prefixes, tokens, cache.ttlMs);
    return {
      model: reply?.model ?? model,
      tokens: totalInput(tokens) + tokens.output,
      exempt_tokens: cache ? tokens.cacheRead : 0,
      cost_usd,
      estimated,
      wasted: failure !== null && !hasHungUp,
    };
  }
}
