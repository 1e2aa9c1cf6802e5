import type { IncomingHttpHeaders } from "node:http";
import { jsonSchema } from "@evalfarm/protocol";
import { LIMITS, describeExcess, excessInJson, isRecord, parseJson } from "@evalfarm/util";
import { askForUsage, chatCompletions } from "./dialects/chat-completions.ts";
import { type Asking, type Body, NO_TOKENS, type Tokens, countIn, nameIn } from "./dialects/dialect.ts";
import type { Route } from "./routes.ts";
import { findWebAccess } from "./web-access.ts";

/** The rule of thumb for English. Every figure that rests on it is marked as an estimate. */
export const CHARS_PER_TOKEN = 4;
/** For a request that sets no limit. */
const ASSUMED_OUTPUT_TOKENS = 4096;
/** An image or the like is billed by its content, not by the length of its base64. */
const ENCODED_FILE = /(?<=[",])[A-Za-z\d+/]{6000}[A-Za-z\d+/]*/g;
const ENCODED_FILE_CHARS = 6000;

/** These are known to keep to `max_completion_tokens`, and refuse a `max_tokens` beside it. */
const OPENAI_HOST = /(?:^|\.)(?:openai\.com|azure\.com)$/;

/** A request that may go out. */
export interface CallRequest {
  route: Route;
  headers: IncomingHttpHeaders;
  body: Body | null;
  /** Written anew, so that the provider cannot read a duplicate key otherwise than it was vetted. */
  text: string | null;
  model: string | null;
  asking: Asking;
  /** What the call should at most come to. */
  expected: Tokens;
  /** Whether the chunk with the usage is for the gateway alone. */
  hidesUsage: boolean;
  /** Whether `text` has a `max_tokens` that `body` has not. */
  addsLimit: boolean;
  /** Whether the provider is sure to keep the output within `expected`. */
  isBounded: boolean;
}

export interface Refusal {
  status: number;
  reason: string;
}

export function estimateTokens(text: string): number {
  return Math.ceil(
    text.replace(ENCODED_FILE, (file) => file.slice(0, ENCODED_FILE_CHARS)).length / CHARS_PER_TOKEN,
  );
}

/** The request as the app wrote it, for a server that objects to the added limit. */
export function withoutAddedLimit(request: CallRequest): CallRequest {
  return { ...request, text: JSON.stringify(request.body), addsLimit: false };
}

export function vetRequest(route: Route, headers: IncomingHttpHeaders, sent: string): CallRequest | Refusal {
  const body = route.method === "GET" ? {} : parseJson(sent);
  if (!isRecord(body) || !jsonSchema.safeParse(body).success) {
    const excess = excessInJson(sent);
    if (excess) return { status: 400, reason: `its body ${describeExcess(excess)}` };
    return {
      status: 400,
      reason: `its body must be an uncompressed JSON object, at most ${LIMITS.nesting} levels deep`,
    };
  }
  if (body["background"]) {
    return { status: 403, reason: "a background response cannot be metered. Leave out background" };
  }
  const webAccess = findWebAccess(body, route.upstream);
  if (webAccess) return { status: 403, reason: webAccess };

  const asking = route.dialect.asking(body);
  const hidesUsage = route.dialect === chatCompletions && askForUsage(body);
  // Ollama ignores max_completion_tokens, so the limit goes under its older name too.
  const limit = route.dialect === chatCompletions ? countIn(body["max_completion_tokens"]) : null;
  const addsLimit =
    limit !== null && countIn(body["max_tokens"]) === null && !OPENAI_HOST.test(route.url.hostname);
  const text = JSON.stringify(addsLimit ? { ...body, max_tokens: limit } : body);
  return {
    route,
    headers,
    ...(route.method === "GET" ? { body: null, text: null } : { body, text }),
    model: nameIn(body["model"]),
    asking,
    expected: {
      ...NO_TOKENS,
      input: estimateTokens(text),
      output: Math.min(1e9, asking.maxOutput ?? ASSUMED_OUTPUT_TOKENS),
    },
    hidesUsage,
    addsLimit,
    isBounded: asking.maxOutput !== null && !addsLimit,
  };
}
