import { createHash } from "node:crypto";
import type { TokenCounts } from "@evalfarm/providers";
import { LRUCache } from "lru-cache";
import { type VettedRequest, estimateTokens } from "./vetted-request.ts";

/** A request's prompt from its start to the end of one of its blocks. */
export interface PromptPrefix {
  hash: string;
  tokens: number;
  isBreakpoint: boolean;
}

/** The prefixes that a request may read from the cache, shortest first. Empty unless a token limit exempts them. */
export function cacheablePrefixes({ route: { upstream }, body, model }: VettedRequest): PromptPrefix[] {
  const cache = upstream.provider.rateLimitExemptCache;
  if (!cache || !upstream.tokens_per_minute) return [];
  const hash = createHash("sha256").update(`${upstream.name} ${model}`);
  let tokens = 0;
  return cache.blocks(body ?? {}).map(({ text, isBreakpoint }) => {
    tokens += estimateTokens(text);
    return { hash: hash.update(text).copy().digest("base64"), tokens, isBreakpoint };
  });
}

/** Predicts a call's cache reads from this worker's earlier calls, so that the limiter need not reserve them. */
export class PromptCache {
  readonly #cached = new LRUCache<string, true>({ max: 10_000 });

  expectedReads(prefixes: readonly PromptPrefix[]): number {
    return prefixes.findLast(({ hash }) => this.#cached.has(hash))?.tokens ?? 0;
  }

  record(prefixes: readonly PromptPrefix[], { cacheRead, cacheWrite }: TokenCounts, ttl: number): void {
    for (const { hash } of prefixes.filter(({ isBreakpoint }) => isBreakpoint)) {
      if (cacheRead + cacheWrite > 0) this.#cached.set(hash, true, { ttl });
      else this.#cached.delete(hash);
    }
  }
}
