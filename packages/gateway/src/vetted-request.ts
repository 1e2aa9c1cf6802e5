import type { IncomingHttpHeaders } from "node:http";
import { jsonSchema } from "@evalfarm/protocol";
import {
  type JsonObject,
  NO_TOKENS,
  type RequestSummary,
  type TokenCounts,
  nameIn,
} from "@evalfarm/providers";
import { LIMITS, describeExcess, excessInJson, isRecord, parseJson } from "@evalfarm/util";
import { translateDeployment } from "./clouds/azure.ts";
import type { Translation } from "./clouds/translation.ts";
import { translateForVertex } from "./clouds/vertex.ts";
import type { Rejection, Route } from "./routes.ts";

/** The rule of thumb for English. Every figure that uses it is marked as an estimate. */
export const CHARS_PER_TOKEN = 4;
/** The output to reserve for a request that sets no limit. */
const ASSUMED_OUTPUT_TOKENS = 4096;
/** An inline image or file is not billed by the length of its base64, so estimates cap that length. */
const ENCODED_FILE = /(?<=[",])[A-Za-z\d+/]{6000}[A-Za-z\d+/]*/g;
const ENCODED_FILE_CHARS = 6000;

/** A request that may be sent upstream. */
export interface VettedRequest extends RequestSummary, Pick<Translation, "translateReply"> {
  route: Route;
  headers: IncomingHttpHeaders;
  body: JsonObject | null;
  /** The body to send. A model call's is serialised again, so that a duplicate key cannot slip past the vetting. */
  payload: string | Buffer | null;
  model: string | null;
  /** The estimate to reserve: the input, and the most output that the request allows. */
  expected: TokenCounts;
  /** Whether only the gateway asked for the usage event, so that the client must not see it. */
  hidesUsage: boolean;
  /** The fields that `payload` has in addition to `body`. See `ModelEndpoint.limitAlias`. */
  aliasFields: string[];
  /** Whether the provider is certain to keep the output within `expected`. */
  isBounded: boolean;
}

const UNMETERED = {
  body: null,
  model: null,
  maxOutput: 0,
  expected: NO_TOKENS,
  hidesUsage: false,
  aliasFields: [],
  isBounded: true,
};

export function estimateTokens(text: string): number {
  const capped = text.replace(ENCODED_FILE, (file) => file.slice(0, ENCODED_FILE_CHARS));
  return Math.ceil(capped.length / CHARS_PER_TOKEN);
}

function translate(route: Route, body: JsonObject): Translation {
  const { upstream, url } = route;
  const hasDeployments = upstream.api === "openai" || upstream.api === "azure";
  const translation =
    upstream.cloud === "vertex"
      ? translateForVertex(upstream.url, route, body)
      : hasDeployments && route.method === "POST" && translateDeployment(upstream, route, body);
  return translation || { url, body };
}

export function withoutLimitAlias(request: VettedRequest): VettedRequest {
  return {
    ...request,
    payload: JSON.stringify(translate(request.route, request.body ?? {}).body),
    aliasFields: [],
  };
}

export function vetRequest(
  route: Route,
  headers: IncomingHttpHeaders,
  bytes: Buffer,
): VettedRequest | Rejection {
  if (route.isService) return { route, headers, payload: bytes.length > 0 ? bytes : null, ...UNMETERED };
  const sent = bytes.toString();
  const { upstream, endpoint, method, url } = route;
  const body = method === "GET" ? {} : parseJson(sent);
  if (!isRecord(body) || !jsonSchema.safeParse(body).success) {
    const excess = excessInJson(sent);
    const malformed = `must be an uncompressed JSON object, at most ${LIMITS.nesting} levels deep`;
    return { status: 400, reason: `its body ${excess ? describeExcess(excess) : malformed}` };
  }
  const reason = upstream.provider.vet(route.model ? { ...body, model: route.model } : body, upstream);
  if (reason) return { status: 403, reason };

  const summary = endpoint.readRequest(body);
  const hidesUsage = endpoint.askForUsage?.(body) ?? false;
  const alias = upstream.cloud ? undefined : endpoint.limitAlias?.(body, url);
  const translation = translate(route, alias ? { ...body, ...alias } : body);
  const text = JSON.stringify(translation.body);
  const output = Math.min(1e9, summary.maxOutput ?? ASSUMED_OUTPUT_TOKENS);
  return {
    route: { ...route, url: translation.url },
    translateReply: translation.translateReply,
    headers,
    body: method === "GET" ? null : body,
    payload: method === "GET" ? null : text,
    model: nameIn(route.model ?? body["model"]),
    expected: { ...NO_TOKENS, input: estimateTokens(text), output },
    hidesUsage,
    aliasFields: Object.keys(alias ?? {}),
    isBounded: summary.maxOutput !== null && !alias,
    ...summary,
  };
}
