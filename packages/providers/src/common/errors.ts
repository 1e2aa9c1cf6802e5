// Tells whose fault an error is, from the codes and wordings of the providers, routers and local servers that we know.
import { isRecord, parseJson } from "@evalfarm/util";
import { type JsonObject, recordIn, recordsIn, textIn } from "../fields.ts";
import type { ClassifiedError, ErrorReply } from "../provider.ts";

/** Past this length a message is quoting the request or the output, which does not show the cause. */
const MAX_MESSAGE_CHARS = 4000;

/** The pause after a rate limit that names none. With the default retries, it outlasts a quota of one minute. */
export const THROTTLE_MS = 3000;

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
/** Account errors that several providers distinguish from a bad request only by wording. */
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
/** Messages of servers that answer 500 when they cannot use the model's output or the app's input. */
const UNPARSED_MESSAGE = anyOf(
  /(?:error parsing|failed to parse|invalid|malformed) tool[ _]call|tool[ _]call parsing failed/,
  /failed to parse (?:input at pos|messages|tools)|model produced output that does not match/,
  /model produced invalid content|too large to process|input length exceeds the context|roles must alternate/,
  /(?:image|audio) input is not supported/,
);
/** llama-cpp-python answers 500 to an unsupported `response_format`, and Ollama to an unusable schema. */
const UNSUPPORTED_FORMAT_MESSAGE = /input should be 'text' or 'json_object'|invalid json schema/i;
/** Some of Ollama's tool call parsers return Go's bare error. An invalid "<" instead means that a proxy got HTML. */
const BARE_PARSER_MESSAGE =
  /^(?:failed to parse (?:XML|JSON)|XML syntax error|expected element type|invalid character '[^<])/;

interface ErrorDetails {
  message: string;
  /** The HTTP status that the body names. */
  status: number | undefined;
  /** Every type, code and reason that the body gives. */
  codes: string[];
  metadata: JsonObject;
}

/** The part of a reply or stream event that reports an error. */
function errorPartOf(body: unknown): JsonObject | undefined {
  // Gemini wraps its errors in a list.
  const whole = recordIn(Array.isArray(body) ? body[0] : body);
  return [whole, recordIn(whole["response"]), ...recordsIn(whole["choices"])].find(
    ({ error, type, object, finish_reason, status }) =>
      (isRecord(error) ? Object.values(error).some(Boolean) : textIn(error) !== "") ||
      [type, object, finish_reason].includes("error") ||
      status === "failed",
  );
}

export function isError(body: unknown): boolean {
  return errorPartOf(body) !== undefined;
}

/** The provider's own error inside a router's: OpenRouter puts it in `metadata.raw`, and LiteLLM in its message. */
function wrappedIn({ message, metadata }: ErrorDetails): ErrorDetails | undefined {
  const raw = metadata["raw"] ?? /^litellm\..*?Exception(?: \w+)? ?[-:] (?:b')?(.*)/s.exec(message)?.[1];
  if (typeof raw !== "string") return undefined;
  const json = /^[[{]/.test(raw) && parseJson(raw.slice(raw.indexOf("{"), raw.lastIndexOf("}") + 1));
  return readError(json, raw);
}

function readError(body: unknown, text: string): ErrorDetails {
  const part = errorPartOf(body) ?? recordIn(body);
  const error = isRecord(part["error"]) ? part["error"] : part;
  const metadata = recordIn(error["metadata"]);
  const message = [error["message"], part["error"], part["detail"], text].map(textIn).find(Boolean) ?? "";
  const names = [
    ...["type", "code", "status"].map((key) => error[key]),
    ...["error_type", "native_finish_reason", "limit_source"].map((key) => part[key] ?? metadata[key]),
    "flagged_input" in metadata && "moderation",
    ...recordsIn([error["details"]].flat()).map((detail) => detail["error_code"] ?? detail["reason"]),
  ];
  return {
    message: message.slice(0, MAX_MESSAGE_CHARS),
    status: [error["code"], error["status"], error["status_code"]]
      .filter((code) => typeof code !== "object")
      .map(Number)
      .find((code) => Number.isInteger(code) && code >= 400 && code < 600),
    codes: names.map(textIn).filter(Boolean),
    metadata,
  };
}

function causeOf(
  error: ErrorDetails,
  status: number | undefined,
  { hasRetryAfter, request }: ErrorReply,
): ClassifiedError["cause"] {
  const errors = [error, wrappedIn(error) ?? []].flat();
  const codes = errors.flatMap((each) => each.codes);
  const hasTools = recordsIn(request?.["tools"]).length > 0;
  const mentions = (pattern: RegExp): boolean => errors.some(({ message }) => pattern.test(message));
  const hasCode = (pattern: RegExp): boolean => codes.some((code) => pattern.test(code));
  // Text after a quotation mark or a bracket may be the app's or the model's, so it is not matched.
  const says = (pattern: RegExp): boolean =>
    errors.some(({ message }) => pattern.test(message.split(/(?<!\w)['"`{[]/, 1)[0] ?? ""));

  // OpenRouter's cap on the cost of calls in flight, which clears as they end.
  if (status === 402 && hasRetryAfter) return "provider";
  if (status === 401 || status === 402 || hasCode(ACCOUNT_CODE)) return "account";
  if (hasCode(FILTER_CODE) || says(FILTER_MESSAGE)) return "filter";
  if (hasCode(MALFORMED_OUTPUT_CODE) || says(UNPARSED_MESSAGE)) return "request";
  if (mentions(UNSUPPORTED_FORMAT_MESSAGE) || (hasTools && mentions(BARE_PARSER_MESSAGE))) return "request";
  if (!hasRetryAfter && says(ACCOUNT_MESSAGE)) return "account";
  if (status === undefined) return hasCode(REQUEST_CODE) && !hasCode(BUSY_CODE) ? "request" : "provider";
  return status >= 500 || [403, 407, 408, 409, 429, 498, 499].includes(status) ? "provider" : "request";
}

export function classifyError(reply: ErrorReply): ClassifiedError {
  const error = readError(reply.body, reply.text);
  const status = reply.status >= 400 ? reply.status : error.status;
  // A router may fail after the model has generated something, and then returns that beside the error.
  const { choices, output } = recordIn(reply.body);
  const parts = recordsIn(choices ?? output);
  const hasOutput =
    parts.length > 0 &&
    (status === undefined || /"(?:content|text|arguments)":"[^"]/.test(JSON.stringify(parts)));
  return { cause: causeOf(error, status, reply), message: error.message, status, hasOutput };
}
