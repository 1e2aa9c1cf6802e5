import type { ReplySummary, TokenCounts } from "@evalfarm/providers";
import { type Json, describeExcess, excessInJson } from "@evalfarm/util";
import { type RequestError, type UpstreamFailure, isIdempotent, quoted } from "./failures.ts";
import { CHARS_PER_TOKEN, type VettedRequest } from "./vetted-request.ts";

/** How one try at a call ended. */
export interface TryResult {
  /** Null if the provider rejected the request or never received it. */
  billed: { tokens: TokenCounts; estimated: boolean } | null;
  reply: ReplySummary | null;
  failure: UpstreamFailure | null;
  requestError?: RequestError;
  /** A service's reply, for the trace. */
  traced?: Json;
  /** The server rejected the limit alias that the gateway added. The client was sent nothing. */
  rejectedAlias?: boolean;
}

export const NOT_BILLED = { billed: null, reply: null } as const;

/** Without final usage, bills the input as far as it was reported, and estimates the output from its length. */
export function billedFor(
  { expected }: VettedRequest,
  reply: ReplySummary,
  hasFinalUsage: boolean,
): TryResult["billed"] {
  if (reply.tokens && hasFinalUsage) return { tokens: reply.tokens, estimated: false };
  const byLength = Math.ceil(JSON.stringify(reply.output ?? "").length / CHARS_PER_TOKEN);
  const output = Math.min(expected.output, Math.max(reply.tokens?.output ?? 0, byLength));
  return { tokens: { ...(reply.tokens ?? expected), output }, estimated: true };
}

/** The reply was lost, but the provider may have done all the work, so the whole reservation is billed. */
export function lostReply({ expected, route }: VettedRequest, failure: UpstreamFailure): TryResult {
  if (route.isService) return { ...NOT_BILLED, failure: { ...failure, mayHaveActed: !isIdempotent(route) } };
  return { billed: { tokens: expected, estimated: true }, reply: null, failure };
}

/** JSON that exceeds our limits is not retried: it would exceed them again, and be billed again. */
export function unreadable(part: "reply" | "event", text: string): UpstreamFailure {
  const excess = excessInJson(text);
  return excess
    ? { kind: "permanent", message: `sent JSON that ${describeExcess(excess)}` }
    : { kind: "transient", message: `sent a malformed ${part}${quoted(text)}` };
}
