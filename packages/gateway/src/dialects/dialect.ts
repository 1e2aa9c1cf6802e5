import type { Usage } from "@evalfarm/protocol";
import { isRecord, type Json } from "@evalfarm/util";

export type Body = Record<string, unknown>;

/** Input is counted once: `input` leaves out what was read from or written to the cache. */
export interface Tokens {
  input: number;
  cacheRead: number;
  cacheWrite: number;
  /** The part of `cacheWrite` that is kept for an hour, at a higher price. */
  cacheWriteHour: number;
  /** With the reasoning. */
  output: number;
  reasoning: number | null;
  webSearches: number;
}

export const NO_TOKENS: Tokens = {
  input: 0,
  cacheRead: 0,
  cacheWrite: 0,
  cacheWriteHour: 0,
  output: 0,
  reasoning: null,
  webSearches: 0,
};

export function inputOf({ input, cacheRead, cacheWrite }: Tokens): number {
  return input + cacheRead + cacheWrite;
}

export function usageOf(tokens: Tokens): Usage {
  return {
    input_tokens: tokens.input,
    output_tokens: tokens.output,
    input_tokens_cache_read: tokens.cacheRead,
    input_tokens_cache_write: tokens.cacheWrite,
    ...(tokens.reasoning !== null && { reasoning_tokens: tokens.reasoning }),
    total_tokens: inputOf(tokens) + tokens.output,
  };
}

/** What a request asks of the model. */
export interface Asking {
  /** Over all of its choices. */
  maxOutput: number | null;
  /** The setting by which the reply should show reasoning. */
  reasoning: string | null;
  settings: Record<string, unknown>;
}

/** What a reply has said so far. */
export interface Answer {
  model: string | null;
  stopReason: string | null;
  serviceTier: string | null;
  /** Whether it is billed in a way that its model's listed rates for text do not cover. */
  hasUnlistedCharges?: boolean;
  /** On the listed rates. */
  priceFactor?: number;
  tokens: Tokens | null;
  reasoned: boolean;
  /** For the trace: a stream is put together into the form of a whole reply. */
  content: Json;
}

/** What one event of a stream means for the call. `usage` carries only the count, which the gateway may have been alone in asking for. */
export type Signal = "more" | "end" | "usage";

export interface StreamReader {
  read(event: Body): Signal;
  answer(): Answer;
  /** Whether the provider has given its last count. */
  readonly isCounted: boolean;
  /** Whether the answer is whole, should the stream close here. */
  readonly isWhole: boolean;
}

/** One of the APIs that the gateway meters. */
export interface Dialect {
  asking(request: Body): Asking;
  /** Null where the body is not a reply of this API. */
  whole(reply: Body): Answer | null;
  stream(): StreamReader;
}

export function recordIn(value: unknown): Body {
  return isRecord(value) ? value : {};
}

export function recordsIn(value: unknown): Body[] {
  return Array.isArray(value) ? value.filter(isRecord) : [];
}

export function textIn(value: unknown): string {
  return typeof value === "string" ? value : "";
}

/** A model's name, a stop reason or the like. */
export function nameIn(value: unknown): string | null {
  return textIn(value).slice(0, 200) || null;
}

export function countIn(value: unknown): number | null {
  return typeof value === "number" && value >= 0 && value < 1e12 ? Math.round(value) : null;
}
