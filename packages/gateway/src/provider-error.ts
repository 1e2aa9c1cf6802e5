import { isRecord, parseJson } from "@evalfarm/util";
import { type Body, recordIn, recordsIn, textIn } from "./dialects/dialect.ts";

/** Longer messages quote the request or the model's output, which says nothing of the cause. */
const MAX_MESSAGE_CHARS = 4000;

function anyOf(...patterns: RegExp[]): RegExp {
  return new RegExp(patterns.map(({ source }) => source).join("|"), "i");
}

const ACCOUNT_CODE = anyOf(
  /billing|billable|payment_required|arrearage|credit_balance|usage_not_included|blocked_api_access/,
  /insufficient_\w*(?:quota|credit|balance|fund)|exceeded_current_quota|(?:spend|usage)_limit|budget_(?:exceeded|exhausted)/,
  /api_?key|expired_key|key_creator|^auth(?:entication)?_?error|unauthenticated|cmek_(?:key_disabled|key_network|not_approved)/,
  /(?:organization|account|project|workspace|access)_(?:on_hold|restricted|deactivated|disabled|suspended|archived|terminated)/,
  /access_transparency_|^consumer_suspended|^service_disabled|^token_limit_exceeded/,
  /^failed_precondition|unsupported_country|^openrouter_(?:credits|key_limit|(?:guardrail|workspace)_budget)/,
);
/** Several providers tell these from a bad request by their wording alone. */
const ACCOUNT_MESSAGE = anyOf(
  /credit balance|(?:insufficient|out of) (?:credit|balance|funds|quota)|(?:spend(?:ing)?|billing(?: hard)?|api usage) (?:limit|cap)/,
  /credits are depleted|(?<!thinking |token |reasoning )\bbudget (?:limit |is |has been )?(?:exceeded|exhausted)(?! max)|key limit exceeded/,
  /you have reached your specified|exceededbudget|location is not supported|in good standing/,
  /(?:invalid|incorrect|expired|pass a valid) (?:x-)?api[ _-]?key|api[ _-]?key (?:is |has )?(?:not valid|not found|invalid|expired)/,
  /\b(?:organi[sz]ation|account|project|workspace|subscription|api key) (?:has been|is|was) (?:disabled|suspended|deactivated|restricted|revoked|blocked|archived|on hold|not active)/,
  /organi[sz]ation must be verified|must have data retention|matching your data policy/,
);
const FILTER_CODE =
  /content_(?:filter|policy)|(?:bio|cyber|misalignment)_policy|data_inspection|^(?:refusal|moderation)$/i;
const FILTER_MESSAGE = /blocked by content filter|prompt was flagged/i;
const BUSY_CODE = /rate_limit|overloaded/i;
const REQUEST_CODE =
  /^(?:invalid_(?:request|prompt|argument)|bad_?request|context_length|exceed_context|request_too_large|string_too_long)|image/i;
const MALFORMED_OUTPUT_CODE = /malformed_(?:function|tool)_call|tool_use_failed|json_validate_failed/i;
/** Servers that answer 500 where they cannot use what the model wrote, or what the app sent. */
const UNPARSED_MESSAGE = anyOf(
  /(?:error parsing|failed to parse|invalid|malformed) tool[ _]call|tool[ _]call parsing failed/,
  /failed to parse (?:input at pos|messages|tools)|model produced output that does not match/,
  /model produced invalid content|too large to process|input length exceeds the context|roles must alternate/,
);
/** llama-cpp-python answers 500 to a kind of structured output that it lacks, and Ollama to a schema that it cannot use. */
const REFUSED_FORMAT_MESSAGE = /input should be 'text' or 'json_object'|invalid json schema/i;
/** Some of Ollama's tool call parsers return Go's bare error. A "<" is a proxy that was sent HTML. */
const BARE_PARSER_MESSAGE =
  /^(?:failed to parse (?:XML|JSON)|XML syntax error|expected element type|invalid character '[^<])/;

/** An error in the shape of any provider or router. */
export interface ProviderError {
  message: string;
  /** The HTTP status that its body names. */
  status: number | undefined;
  /** Every name that it gives itself, and those of the error that it wraps. */
  codes: string[];
  /** The provider's own words, without a router's prefix. */
  wordings: string[];
}

/** Who caused an error. `request` covers the app and its model, and `filter` a request that was blocked for its content. */
export type Cause = "account" | "filter" | "request" | "provider";

/** The part of a reply or of a stream's event that reports an error, whatever the HTTP status was. */
export function errorPartOf(body: unknown): Body | undefined {
  // Gemini wraps its errors in a list.
  const whole = recordIn(Array.isArray(body) ? body[0] : body);
  return [whole, recordIn(whole["response"]), ...recordsIn(whole["choices"])].find(
    ({ error, type, object, finish_reason, status }) =>
      (isRecord(error) ? Object.values(error).some(Boolean) : textIn(error) !== "") ||
      [type, object, finish_reason].includes("error") ||
      status === "failed",
  );
}

/** OpenRouter passes a provider's error on in `metadata.raw`, and LiteLLM inside its own message. */
function wrappedIn(message: string, metadata: Body): ProviderError | undefined {
  const raw = metadata["raw"] ?? /^litellm\..*?Exception(?: \w+)? ?[-:] (?:b')?(.*)/s.exec(message)?.[1];
  if (typeof raw !== "string") return undefined;
  const json = /^[[{]/.test(raw) && parseJson(raw.slice(raw.indexOf("{"), raw.lastIndexOf("}") + 1));
  return readOwnError(json, raw);
}

function readOwnError(body: unknown, text: string): ProviderError & { metadata: Body } {
  const part = errorPartOf(body) ?? recordIn(body);
  const error = isRecord(part["error"]) ? part["error"] : part;
  const metadata = recordIn(error["metadata"]);
  const said = [error["message"], part["error"], part["detail"], text].map(textIn).find(Boolean) ?? "";
  const message = said.slice(0, MAX_MESSAGE_CHARS);
  const names = [
    ...["type", "code", "status"].map((key) => error[key]),
    ...["error_type", "native_finish_reason", "limit_source"].map((key) => part[key] ?? metadata[key]),
    "flagged_input" in metadata && "moderation",
    ...recordsIn([error["details"]].flat()).map((detail) => detail["error_code"] ?? detail["reason"]),
  ];
  return {
    message,
    status: [error["code"], error["status"], error["status_code"]]
      .filter((code) => typeof code !== "object")
      .map(Number)
      .find((code) => Number.isInteger(code) && code >= 400 && code < 600),
    codes: names.map(textIn).filter(Boolean),
    wordings: [message],
    metadata,
  };
}

/** @param text stands for the message where the body has none. */
export function readError(body: unknown, text: string): ProviderError {
  const { metadata, ...own } = readOwnError(body, text);
  const { codes = [], wordings = [] } = wrappedIn(own.message, metadata) ?? {};
  return { ...own, codes: [...own.codes, ...codes], wordings: [...own.wordings, ...wordings] };
}

/**
 * @param status undefined where neither HTTP nor the body gave an error status.
 * @param context whether the request offered tools, and whether the reply said when to try again.
 */
export function causeOf(
  { codes, wordings }: ProviderError,
  status: number | undefined,
  context: { hasTools: boolean; hasRetryAfter: boolean },
): Cause {
  const hasCode = (pattern: RegExp): boolean => codes.some((code) => pattern.test(code));
  // What follows a quotation mark or a bracket may be the app's or the model's own text.
  const says = (pattern: RegExp): boolean =>
    wordings.some((wording) => pattern.test(wording.split(/(?<!\w)['"`{[]/, 1)[0] ?? ""));

  // OpenRouter's cap on the cost of calls in flight, which clears as they end.
  if (status === 402 && context.hasRetryAfter) return "provider";
  if (status === 401 || status === 402 || hasCode(ACCOUNT_CODE)) return "account";
  if (hasCode(FILTER_CODE) || says(FILTER_MESSAGE)) return "filter";
  if (hasCode(MALFORMED_OUTPUT_CODE) || says(UNPARSED_MESSAGE)) return "request";
  if (wordings.some((wording) => REFUSED_FORMAT_MESSAGE.test(wording))) return "request";
  if (context.hasTools && wordings.some((wording) => BARE_PARSER_MESSAGE.test(wording))) return "request";
  if (!context.hasRetryAfter && says(ACCOUNT_MESSAGE)) return "account";
  if (status === undefined) return hasCode(REQUEST_CODE) && !hasCode(BUSY_CODE) ? "request" : "provider";
  return status >= 500 || [403, 407, 408, 409, 429, 498, 499].includes(status) ? "provider" : "request";
}
