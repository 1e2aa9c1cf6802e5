import type { IncomingHttpHeaders } from "node:http";
import { LIMITS, describeExcess, excessInJson, isRecord, jsonSchema, parseJson } from "@evalfarm/protocol";
import { askForUsage, chatCompletions } from "./dialects/chat-completions.ts";
import { type Asking, type Body, NO_TOKENS, type Tokens, nameIn } from "./dialects/dialect.ts";
import type { Route } from "./routes.ts";
import { findWebAccess } from "./web-access.ts";

/** The rule of thumb for English. Every figure that rests on it is marked as an estimate. */
export const CHARS_PER_TOKEN = 4;
/** For a request that sets no limit. */
const ASSUMED_OUTPUT_TOKENS = 4096;
/** An image or the like is billed by its content, not by the length of its base64. */
const ENCODED_FILE = /(?<=[",])[A-Za-z\d+/]{6000}[A-Za-z\d+/]*/g;
const ENCODED_FILE_CHARS = 6000;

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
}

export interface Refusal {
  status: number;
  reason: string;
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
  const text = JSON.stringify(body);
  const chars = text.replace(ENCODED_FILE, (file) => file.slice(0, ENCODED_FILE_CHARS)).length;
  return {
    route,
    headers,
    ...(route.method === "GET" ? { body: null, text: null } : { body, text }),
    model: nameIn(body["model"]),
    asking,
    expected: {
      ...NO_TOKENS,
      input: Math.ceil(chars / CHARS_PER_TOKEN),
      output: Math.min(1e9, asking.maxOutput ?? ASSUMED_OUTPUT_TOKENS),
    },
    hidesUsage,
  };
}
