import type { Usage } from "@evalfarm/protocol";

export interface TokenCounts {
  /** Excludes `cacheRead` and `cacheWrite`, so that each input token is counted once. */
  input: number;
  cacheRead: number;
  cacheWrite: number;
  /** The part of `cacheWrite` that is cached for an hour, at a higher price. */
  cacheWriteHour: number;
  /** Includes `reasoning`. */
  output: number;
  reasoning: number | null;
  webSearches: number;
}

export const NO_TOKENS: TokenCounts = {
  input: 0,
  cacheRead: 0,
  cacheWrite: 0,
  cacheWriteHour: 0,
  output: 0,
  reasoning: null,
  webSearches: 0,
};

export function totalInput({ input, cacheRead, cacheWrite }: TokenCounts): number {
  return input + cacheRead + cacheWrite;
}

export function usageOf(tokens: TokenCounts): Usage {
  return {
    input_tokens: tokens.input,
    output_tokens: tokens.output,
    input_tokens_cache_read: tokens.cacheRead,
    input_tokens_cache_write: tokens.cacheWrite,
    ...(tokens.reasoning !== null && { reasoning_tokens: tokens.reasoning }),
    total_tokens: totalInput(tokens) + tokens.output,
  };
}
