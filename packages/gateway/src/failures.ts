// Sorts errors into the upstream's failures, which never count against the app, and errors for the app to handle.
import type { IncomingHttpHeaders } from "node:http";
import { UNREACHABLE } from "@evalfarm/protocol";
import { textIn } from "@evalfarm/providers";
import { codeOf, messageOf } from "@evalfarm/util";
import { CredentialsError } from "./clouds/credentials.ts";
import type { Upstream } from "./upstreams.ts";
import type { VettedRequest } from "./vetted-request.ts";

/** A longer Retry-After is treated as a permanent failure. */
const MAX_RETRY_AFTER_MS = 10 * 60_000;
const MAX_QUOTED_CHARS = 300;

/** Error codes that occur before any of the request is sent, so that nothing can have been billed. */
const UNSENT =
  /^(?:ECONNREFUSED|ENOTFOUND|EAI_AGAIN|EHOSTUNREACH|ENETUNREACH|UND_ERR_CONNECT_TIMEOUT)$|CERT|SSL|TLS|SIGNATURE/;

/** A try that got no answer, through no fault of the sandbox. */
export interface UpstreamFailure {
  /** Completes a sentence that starts with the upstream's name. */
  message: string;
  /** A `transient` failure is retried. An `account` failure would hit every call, so it stops the run. */
  kind: "transient" | "permanent" | "account";
  status?: number;
  retryAfterMs?: number;
  /** Whether a service may have carried the request out, so that sending it again could do it twice. */
  mayHaveActed?: boolean;
}

/** An error that the app or its model caused. It is passed on for the app to handle. */
export interface RequestError {
  message: string;
  /** Whether a content filter blocked the request. */
  isFiltered: boolean;
}

/** A failed call that invalidates the sandbox's result, because the app is not to blame for it. */
export interface Fault {
  message: string;
  /** Whether the job is retried, ends as an error, or stops its whole run. */
  outcome: "retry" | "error" | "halt";
  /** Whether a successful retry by the app's own client cancels the fault. */
  isRecoverable?: boolean;
  /** Whether its only evidence is a closed connection, which killing the sandbox also causes. */
  isFromHangUp?: boolean;
}

type Blame = { failure: UpstreamFailure } | { failure: null; requestError: RequestError };

/** The start of `text` on one line, to append to a message. */
export function quoted(text: string): string {
  const line = text.replace(/\s+/g, " ").trim();
  return line && `: ${line.slice(0, MAX_QUOTED_CHARS).replace(/\.$/, "")}`;
}

/** Reads `retry-after-ms` first, as the providers' SDKs do, and then `retry-after` as seconds or a date. */
export function retryAfterIn(headers: IncomingHttpHeaders): number | undefined {
  const after = textIn(headers["retry-after"]);
  const found = [
    Number.parseFloat(textIn(headers["retry-after-ms"])),
    /^[\d.]+$/.test(after) ? 1000 * Number(after) : Date.parse(after) - Date.now(),
  ].find(Number.isFinite);
  return found === undefined ? undefined : Math.max(0, found);
}

/** Handles an error reply, an error inside a 200 and an error event. The last two count as the status that they name. */
export function blameError(
  { route: { upstream, url, method }, body: request }: VettedRequest,
  { statusCode, headers }: { statusCode: number; headers: IncomingHttpHeaders },
  body: unknown,
  text: string,
): { blame: Blame; hasOutput: boolean } {
  const stated = retryAfterIn(headers);
  const hasRetryAfter = stated !== undefined;
  const reply = { status: statusCode, headers, body, text, hasRetryAfter, request };
  const error = upstream.provider.classifyError(reply);
  const { cause, status, hasOutput = false } = error;
  const answered = `answered ${status ?? "with an error"}${quoted(error.message)}`;
  type Result = ReturnType<typeof blameError>;
  const failed = (kind: UpstreamFailure["kind"], message = answered, more = {}): Result => ({
    blame: { failure: { kind, status, message, ...more } },
    hasOutput,
  });
  if (statusCode >= 300 && statusCode < 400) {
    const fix = `Correct its base URL, or set follow_redirects in [upstreams.${upstream.name}]`;
    const message = `answered ${statusCode}, a redirect, which was refused. ${fix}`;
    return failed("permanent", message, { status: statusCode });
  }
  // Many keys may call models but not list them, and clients that list them carry on without the list.
  const cannotList = method === "GET" && status === 403 && cause === "provider";
  if (cause === "request" || cause === "filter" || cannotList) {
    const hint = status === 404 ? `. Check the model's name, and that the upstream has ${url.pathname}` : "";
    const requestError = { message: answered + hint, isFiltered: cause === "filter" };
    return { blame: { failure: null, requestError }, hasOutput };
  }
  if (status === 401) return failed("account", keyRefusal(upstream));
  if (cause === "account") return failed("account");
  if (status === 403) return failed("permanent");
  return { blame: { failure: outage(answered, status, stated ?? error.retryAfterMs) }, hasOutput };
}

/** The upstream's own message is left out, because it may quote part of the key. */
export function keyRefusal({ keyVariable, credentials }: Upstream): string {
  if (credentials) return "refused the worker's cloud credentials (401). Sign in again where the worker runs";
  return `refused the key (401). ${keyVariable ? `Check ${keyVariable}` : "Give it a key_env"} where the worker runs`;
}

/** A rate limit or a server's error. */
export function outage(message: string, status: number | undefined, retryAfterMs?: number): UpstreamFailure {
  return (retryAfterMs ?? 0) > MAX_RETRY_AFTER_MS
    ? { kind: "permanent", status, message: `${message}, and asked for a pause of over ten minutes` }
    : { kind: "transient", status, message, retryAfterMs };
}

export function isIdempotent({ method }: { method: string }): boolean {
  return ["GET", "HEAD", "OPTIONS", "PUT", "DELETE"].includes(method);
}

export function wasSent(error: unknown): boolean {
  return !(error instanceof CredentialsError) && !UNSENT.test(String(codeOf(error)));
}

export function connectionFailure(error: unknown): UpstreamFailure {
  if (error instanceof CredentialsError) {
    return { kind: error.isTransient ? "transient" : "account", message: error.message };
  }
  const cause = messageOf(error) || String(codeOf(error));
  const what = wasSent(error) ? "broke off" : UNREACHABLE;
  return { kind: "transient", message: `${what}${quoted(cause)}` };
}

/** How long a rate limit pauses every call to the upstream. 0 for any other failure. */
export function throttleMs({ status, retryAfterMs = 0 }: UpstreamFailure): number {
  return status === 429 || status === 402 ? retryAfterMs : 0;
}
