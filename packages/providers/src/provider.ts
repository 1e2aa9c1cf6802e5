import type { IncomingHttpHeaders } from "node:http";
import type { ModelChoice, UpstreamTable } from "@evalfarm/protocol";
import type { Json } from "@evalfarm/util";
import type * as z from "zod";
import type { JsonObject } from "./fields.ts";
import type { TokenCounts } from "./tokens.ts";

type HeaderValues = Record<string, string>;
export type Env = Readonly<Record<string, string | undefined>>;

/** How the gateway speaks to an upstream. */
export interface Api {
  /** The version segment before each endpoint's path, and whether the SDK adds it or expects it in the base URL. */
  version: { path: string; addedBy: "sdk" | "base_url" };
  /** What a client may put before an endpoint's path. Clients disagree on whether a base URL ends in the version. */
  pathPrefix: RegExp;
  /** The header for the key. In `authorization`, it is sent as a bearer token. */
  keyHeader: string;
  /** Headers that the API requires, for clients that omit them. */
  defaultHeaders?: HeaderValues;
  /** The sandbox's request headers that are safe to forward. */
  forwardedHeaders?: readonly string[];
  /** The query parameters, as `name=value`, that are safe to forward. */
  forwardedQueries?: readonly string[];
  /**
   * The POST endpoints open to every sandbox, by path after the version. `{model}` in a path matches a model's name.
   * List none that reads the web or the account's stored data.
   */
  endpoints: Readonly<Record<string, ModelEndpoint>>;
  /**
   * Returns the reason to reject a request, if it could reach outside the sandbox or escape metering.
   * @param request has `model` even if only the path names it.
   */
  vet(request: JsonObject, policy: VettingPolicy): string | undefined;
  framing: StreamFraming;
  /** Whether a parsed reply or stream event reports an error, whatever its HTTP status. */
  isError(body: unknown): boolean;
  classifyError(reply: ErrorReply): ClassifiedError;
  /** The body of the gateway's own errors, in a shape that the SDK takes the message from. */
  errorBody(status: number, message: string): Json;
  /** Set where prompt cache reads do not count against the provider's rate limit. */
  rateLimitExemptCache?: {
    /** The shortest time that the provider keeps a prefix after its last use. */
    ttlMs: number;
    /** The request's prompt in order, up to its last cache breakpoint. */
    blocks(request: JsonObject): { text: string; isBreakpoint: boolean }[];
  };
}

/** Everything specific to one model API. Start from `PROVIDER_DEFAULTS`, and list the result in `registry.ts`. */
export interface Provider extends Api {
  /** The base URL of the built-in upstream of this name, as its SDK would choose it, or the variable that it lacks. */
  defaultBaseUrl(env: Env): string | { unset: string };
  /** The provider's id in the public price list. */
  priceList: string;
  /** The environment variables that the SDK reads. A worker reads them too, and sets them in each sandbox. */
  variables: {
    baseUrl: string;
    key: string;
    /** Further names that a sandbox gets the base URL under. */
    baseUrlAliases?: readonly string[];
    /** Used in place of an unset `key`. */
    otherKey?: { name: string; header?: string };
    /** What the SDK needs in a sandbox besides the URL, if not just a dummy `key`. `env` is the worker's. */
    inSandbox?(url: URL, env: Env): Record<string, string>;
    /** The variable that supplies each of these headers. */
    headers?: HeaderValues;
  };
  /** How the built-in judges and proposer ask a question. `path` must be one of `endpoints`. */
  ask: {
    request(choice: ModelChoice, prompt: ChatPrompt): { path: string; body: JsonObject };
    readText(reply: JsonObject): string;
  };
  /** How `similarity` gets a vector for each text, in their order, if the API has embeddings. */
  embed?: {
    textsPerCall: number;
    request(choice: ModelChoice, texts: string[]): { path: string; body: JsonObject };
    readVectors(reply: JsonObject): unknown;
  };
  /** The models that `eval-init` writes into a new config. */
  suggestedModels?: { app: string; judge: string };
  example: ProviderExample;
}

/** One exchange as the real API would have it. The conformance suite plays it through the gateway. */
export interface ProviderExample {
  /** What a base URL has after the host, if anything. */
  basePath?: string;
  /** The path at which the API expects a question to the model "m-1", and the headers that carry the `{key}`. */
  request: { path: string; headers: Record<string, string> };
  /** The reply "Hello", which counts 11 input and 7 output tokens. If `isCut`, the output limit ended it. */
  reply(isCut: boolean): JsonObject;
  /** The same reply as the events of a stream. For an API without streams, give the whole reply as one event. */
  events: JsonObject[];
  /** Where a stream is asked for, if not at the same path. */
  streamPath?: string;
  /** Request fields that make the API read the web. If it has none, give `{ tools: [{ type: "web_search" }] }`. */
  webAccess: JsonObject;
  /** A reply with the vector [0, 2] for one text, if the API has embeddings. */
  embedding?: JsonObject;
}

/** Meters the calls to one path. Bodies are untrusted: read them with the helpers in `fields.ts`. */
export interface ModelEndpoint {
  /** Called before the request is sent, to size its reservation. */
  readRequest(body: JsonObject): RequestSummary;
  /** Returns null if the body is not a reply of this endpoint. */
  readReply(body: JsonObject, request: RequestSummary, headers?: IncomingHttpHeaders): ReplySummary | null;
  /** Returns a new reader, which is given each event of one streamed reply. */
  readStream(request: RequestSummary, headers?: IncomingHttpHeaders): StreamReader;
  /** The provider charges nothing for it, so it bypasses the limiter and the budget. */
  isFree?: boolean;
  /** For streams that report usage only on request: edits the body to ask. Returns whether the client had not. */
  askForUsage?(body: JsonObject): boolean;
  /** Fields to add that repeat the output limit under another name. They are dropped if the server rejects them. */
  limitAlias?(body: JsonObject, url: URL): JsonObject | undefined;
  /** The request's list to which a client appends what it had received, when it retries a broken stream. */
  resumableField?: string;
}

export interface RequestSummary {
  /** The output token limit, summed over all requested choices. Null if the request sets none. */
  maxOutput: number | null;
  /** The request's reasoning setting, if the reply should show reasoning because of it. */
  reasoning?: string | null;
  /** Settings to name in the trace, such as the effort. */
  settings?: JsonObject;
}

/** A whole reply, or a stream as far as it has been read. */
export interface ReplySummary {
  model: string | null;
  /**
   * The API's own value, except that truncation must be `length` or `max_tokens`, and filtering `content_filter`.
   * `wasTruncated` and `wasFiltered` in `protocol` list the other spellings that are understood.
   */
  stopReason: string | null;
  /** Null if the reply has no usage. */
  tokens: TokenCounts | null;
  /** What the model generated. Its length gives the estimate of output tokens when the final usage is missing. */
  output: unknown;
  /** The reply for the trace. A stream is assembled into the shape of a whole reply. */
  body: JsonObject;
  serviceTier?: string | null;
  /** Whether the content shows reasoning, for servers that count no reasoning tokens. */
  reasoned?: boolean;
  /** Whether it has charges that the model's listed text rates do not cover, which makes its cost unknown. */
  hasUnlistedCharges?: boolean;
  /** A multiplier on the listed rates. */
  priceFactor?: number;
}

export interface StreamReader {
  /** Returns "end" for the stream's last event, and "usage" for one that carries nothing but token counts. */
  read(event: JsonObject): "more" | "end" | "usage";
  summary(): ReplySummary;
  /** Whether the final token counts have arrived. */
  readonly hasFinalUsage: boolean;
  /** Whether the reply is complete if the stream closes now, for APIs that send no "end" event. */
  readonly isComplete?: boolean;
}

/** `wire` is what the sandbox is sent. */
export type StreamFrame =
  | { kind: "event"; data: JsonObject; isKeepAlive: boolean; wire: Uint8Array }
  | { kind: "comment" | "done"; wire: Uint8Array }
  | { kind: "malformed"; text: string };

/** How a streamed reply is divided into events. */
export interface StreamFraming {
  /** A reply of this content type is read as a stream. */
  contentType: string;
  /** Returns a function that takes the next chunk and returns the frames that it completes, with `redact` applied. */
  decoder(redact: (text: string) => string): Promise<(chunk: Uint8Array) => Iterable<StreamFrame>>;
}

/** The upstream's name, and the operator's exceptions for it. `allow_tools` has globs. */
export type VettingPolicy = Pick<UpstreamTable, "allow_tools" | "allow_urls"> & { name: string };

export interface ErrorReply {
  /** Under 400 for an error inside a successful reply or a stream. */
  status: number;
  body: unknown;
  /** The raw body, which serves as the message if `body` has none. */
  text: string;
  headers?: IncomingHttpHeaders;
  hasRetryAfter: boolean;
  request: JsonObject | null;
}

export interface ClassifiedError {
  /**
   * Whose fault it is. `account` (key, credit or standing) stops the run, and `provider` is retried.
   * The app gets `request` (its own or its model's mistake) and `filter` (blocked content) to handle.
   */
  cause: "account" | "provider" | "request" | "filter";
  message: string;
  /** The HTTP error status, or else the one that the body names. */
  status: number | undefined;
  /** Whether the model had generated something before the error, so that the call may be billed. */
  hasOutput?: boolean;
  /** How long to wait, for a rate limit with no Retry-After header. */
  retryAfterMs?: number;
}

export interface ChatMessage {
  role: "user" | "assistant";
  content: string;
  /** Images and PDFs, which go ahead of a user's text. `data` is in base64. */
  files?: readonly { mediaType: string; data: string }[];
}

export interface ChatPrompt {
  system: string;
  messages: readonly ChatMessage[];
  /** The structured output to ask for. A server may ignore it, so the reply must still be validated. */
  schema?: z.ZodType;
}
