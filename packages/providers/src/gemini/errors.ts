import { THROTTLE_MS, classifyError } from "../common/errors.ts";
import { recordIn, recordsIn, textIn } from "../fields.ts";
import type { Api } from "../provider.ts";

const STATUS_NAMES: Readonly<Record<number, string>> = { 401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED" };

export const errorBody: Api["errorBody"] = (code, message) => ({
  error: { code, message, status: STATUS_NAMES[code] ?? (code < 500 ? "INVALID_ARGUMENT" : "UNAVAILABLE") },
});

/** Google puts the time to wait, and the quota that was reached, in the error's `details`. */
export const classifyGoogleError: Api["classifyError"] = (reply) => {
  const error = classifyError(reply);
  if (error.cause !== "provider") return error;
  if (error.status === 403 && reply.request) {
    // Naming a file or a cache that does not exist is also denied.
    return { ...error, cause: /\b(?:File|CachedContent)\b/.test(error.message) ? "request" : "account" };
  }
  if (error.status !== 429) return error;
  const details = recordsIn(recordIn(recordIn([reply.body].flat()[0])["error"])["details"]);
  const quotas = details.flatMap(({ violations }) => recordsIn(violations));
  if (quotas.some(({ quotaId }) => textIn(quotaId).includes("PerDay"))) return { ...error, cause: "account" };
  const seconds = details
    .map(({ retryDelay }) => Number.parseFloat(textIn(retryDelay)))
    .find((delay) => delay > 0);
  return { ...error, retryAfterMs: seconds ? 1000 * seconds : THROTTLE_MS };
};
