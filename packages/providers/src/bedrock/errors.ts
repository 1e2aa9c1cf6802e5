import { THROTTLE_MS, classifyError } from "../common/errors.ts";
import { recordIn, textIn } from "../fields.ts";
import type { Api } from "../provider.ts";

/** The status of each exception, for one inside a stream. */
const STATUSES: ReadonlyMap<string, number> = new Map([
  ["validation", 400],
  ["accessdenied", 403],
  ["modeltimeout", 408],
  ["modelstreamerror", 424],
  ["throttling", 429],
  ["internalserver", 500],
  ["serviceunavailable", 503],
]);
const ACCOUNT_MESSAGE =
  /^(?:error \d+: )?(?:too many (?:tokens|requests) per day|operation not allowed|model use case details|access to \w+ models is not allowed|your account is not authorized)/i;
const MALFORMED_OUTPUT_MESSAGE = /model produced invalid sequence/i;

/** AWS's SDKs take an exception's class from `__type`. */
export const errorBody: Api["errorBody"] = (status, message) => {
  const type = status === 403 ? "AccessDenied" : status < 500 ? "Validation" : "InternalServer";
  return { __type: `${type}Exception`, message };
};

export const classifyBedrockError: Api["classifyError"] = (reply) => {
  const body = recordIn(recordIn(reply.body)["error"] ?? reply.body);
  const named = textIn(reply.headers?.["x-amzn-errortype"] ?? body["type"] ?? body["__type"]);
  const type = /(\w+)Exception/.exec(named)?.[1]?.toLowerCase() ?? "";
  const error = classifyError({
    ...reply,
    status: reply.status >= 400 ? reply.status : (STATUSES.get(type) ?? reply.status),
    text: textIn(body["Message"]) || reply.text,
  });
  const { status, message } = error;
  // Wrong or expired credentials get a 403, as does a model that the account may not use.
  if (status === 403 || ACCOUNT_MESSAGE.test(message)) return { ...error, cause: "account" };
  if (MALFORMED_OUTPUT_MESSAGE.test(message)) return { ...error, cause: "request" };
  if (status === 429 || type === "servicequotaexceeded") {
    return { ...error, cause: "provider", status: 429, retryAfterMs: THROTTLE_MS };
  }
  return status === 424 && error.cause === "request" ? { ...error, cause: "provider" } : error;
};
