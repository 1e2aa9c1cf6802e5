import { codeOf, messageOf } from "@evalfarm/util";
import type { CallRequest } from "./call-request.ts";
import { recordsIn, textIn } from "./dialects/dialect.ts";
import { type ProviderError, causeOf } from "./provider-error.ts";
import type { Upstream } from "./upstreams.ts";

const FIRST_BACKOFF_MS = 500;
const LONGEST_BACKOFF_MS = 30_000;
/** A provider that asks for more than this has failed, for our purposes. */
const LONGEST_PAUSE_MS = 10 * 60_000;
/** Being told when to come back is part of sharing a limit, and takes more turns than an outage is given. */
const THROTTLED_RETRIES_FACTOR = 4;
const QUOTED_CHARS = 300;
/** A try that fails after this long was probably worked on and billed, and its repeat would fail alike. */
export const LONG_TRY_MS = 5 * 60_000;

/** Errors that come before any of a request has left, so that nothing can have been billed. */
const UNSENT =
  /^(?:ECONNREFUSED|ENOTFOUND|EAI_AGAIN|EHOSTUNREACH|ENETUNREACH|UND_ERR_CONNECT_TIMEOUT)$|CERT|SSL|TLS|SIGNATURE/;

export type Headers = Readonly<Record<string, string | string[] | undefined>>;

/** A try that gave no answer, through no fault of the sandbox's. */
export interface Failure {
  /** Follows the upstream's name. */
  message: string;
  /** Another try may mend a `transient` one. An `account` one would meet every call of the run. */
  kind: "transient" | "permanent" | "account";
  status?: number;
  retryAfterMs?: number;
}

/** An error that the app or its model caused, and that is the app's to handle. */
export interface Objection {
  message: string;
  /** Whether the request was blocked for its content. */
  isFiltered: boolean;
}

export function quoted(text: string): string {
  const line = text.replace(/\s+/g, " ").trim();
  return line && `: ${line.slice(0, QUOTED_CHARS).replace(/\.$/, "")}`;
}

/** In seconds or as a date, or in the milliseconds that both providers' SDKs look for first. */
function retryAfterMs(headers: Headers): number | undefined {
  const after = textIn(headers["retry-after"]);
  const readings = [
    Number.parseFloat(textIn(headers["retry-after-ms"])),
    /^[\d.]+$/.test(after) ? 1000 * Number(after) : Date.parse(after) - Date.now(),
  ];
  const found = readings.find(Number.isFinite);
  return found === undefined ? undefined : Math.max(0, found);
}

/** For an error reply, an error inside a 200 and an error event alike. The last two count as the status that they name. */
export function bookError(
  error: ProviderError,
  { statusCode, headers }: { statusCode: number; headers: Headers },
  { route: { upstream, url, method }, body }: CallRequest,
): { failure: Failure } | { failure: null; objection: Objection } {
  if (statusCode >= 300 && statusCode < 400) {
    const cure = `Correct its base URL, or set follow_redirects in [upstreams.${upstream.name}]`;
    const message = `answered ${statusCode}, a redirect, which was refused. ${cure}`;
    return { failure: { kind: "permanent", status: statusCode, message } };
  }
  const status = statusCode >= 400 ? statusCode : error.status;
  const asked = retryAfterMs(headers);
  const hasTools = recordsIn(body?.["tools"]).length > 0;
  const cause = causeOf(error, status, { hasTools, hasRetryAfter: asked !== undefined });
  const message = `answered ${status ?? "with an error"}${quoted(error.message)}`;
  // A key that may call models often may not list them, and clients that list them go on without.
  const mayNotList = method === "GET" && status === 403 && cause === "provider";
  if (cause === "request" || cause === "filter" || mayNotList) {
    const hint = status === 404 ? `. Check the model's name, and that the upstream has ${url.pathname}` : "";
    return { failure: null, objection: { message: message + hint, isFiltered: cause === "filter" } };
  }
  if (status === 401) {
    // Providers quote a part of a wrong key.
    const cure = upstream.keyVariable ? `Check ${upstream.keyVariable}` : "Give it a key_env";
    return {
      failure: { kind: "account", status, message: `refused the key (401). ${cure} where the worker runs` },
    };
  }
  if (cause === "account") return { failure: { kind: "account", status, message } };
  if (status === 403) return { failure: { kind: "permanent", status, message } };
  return {
    failure:
      (asked ?? 0) > LONGEST_PAUSE_MS
        ? { kind: "permanent", status, message: `${message}, and asked for a pause of over ten minutes` }
        : { kind: "transient", status, message, retryAfterMs: asked },
  };
}

export function wasSent(error: unknown): boolean {
  return !UNSENT.test(String(codeOf(error)));
}

export function lostConnection(error: unknown): Failure {
  const cause = messageOf(error) || String(codeOf(error));
  return {
    kind: "transient",
    message: `${wasSent(error) ? "broke off" : "cannot be reached"}${quoted(cause)}`,
  };
}

/** How long every call to the upstream holds back. */
export function sharedPauseMs({ status, retryAfterMs: asked = 0 }: Failure): number {
  return status === 429 || status === 402 ? asked : 0;
}

/** How long this call waits before its next try. Null where it has had its last. */
export function backoffMs(failure: Failure, tries: number, { retries }: Upstream): number | null {
  const isThrottled = sharedPauseMs(failure) > 0;
  if (failure.kind !== "transient" || tries > retries * (isThrottled ? THROTTLED_RETRIES_FACTOR : 1)) {
    return null;
  }
  // The limiter holds it back with all the others, and then lets it go first.
  if (isThrottled) return 0;
  const full = Math.min(LONGEST_BACKOFF_MS, FIRST_BACKOFF_MS * 2 ** (tries - 1));
  return failure.retryAfterMs || full * (0.5 + Math.random() / 2);
}
