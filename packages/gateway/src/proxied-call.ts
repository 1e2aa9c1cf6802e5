import { setTimeout as sleep } from "node:timers/promises";
import { HUNG_UP, type MeteredCall } from "@evalfarm/protocol";
import { type Json, messageOf } from "@evalfarm/util";
import pRetry from "p-retry";
import { type BillingContext, CallBilling } from "./call-billing.ts";
import type { ClientResponse } from "./client-response.ts";
import { type Fault, type UpstreamFailure, connectionFailure, throttleMs, wasSent } from "./failures.ts";
import { HangDetector } from "./hang-detector.ts";
import { relayReply, sendError } from "./relay.ts";
import { relayServiceReply } from "./service-relay.ts";
import { NOT_BILLED, type TryResult, lostReply } from "./try-result.ts";
import type { UpstreamClient } from "./upstream-client.ts";
import { type VettedRequest, withoutLimitAlias } from "./vetted-request.ts";
import type { TimeSpan, WaitClock } from "./wait-clock.ts";

/** Exponential backoff from 250-500 ms. The upstream's `retries` ends it, not p-retry's own count. */
const BACKOFF = { retries: Infinity, minTimeout: 250, maxTimeout: 30_000, randomize: true };
/** Rate limiting is routine when calls share a limit, so it gets this many times the retries of an outage. */
const THROTTLED_RETRIES_FACTOR = 4;
/** A try that fails after this long is not retried: it was probably billed, and would fail the same way. */
const LONG_TRY_MS = 5 * 60_000;
/** A shorter wait is only the round trip to the ledger, and cannot be why a client gave up. */
const MIN_WAIT_MS = 50;

export interface CallContext extends BillingContext {
  client: UpstreamClient;
  clock: WaitClock;
  /** The models, by upstream and name, that reject the limit alias. */
  aliasRejectedBy: Set<string>;
  /** The models, by run, upstream and name, that have left a call unanswered. */
  hungModels: Set<string>;
  /** How long a provider may stay silent before a call that the client abandoned is its fault. With 0, none is. */
  maxSilenceMs: number;
}

export interface CallResult {
  call: Omit<MeteredCall, "by">;
  response: Json;
  fault: Fault | null;
  /** Whether the provider answered in the end, even if too late for the client. */
  wasAnswered: boolean;
}

/** Asks p-retry for another try. */
class Retry extends Error {
  readonly needsBackoff: boolean;

  constructor(needsBackoff: boolean) {
    super("retry");
    this.needsBackoff = needsBackoff;
  }
}

function seconds(ms: number): string {
  return `${(ms / 1000).toFixed(1)} s`;
}

/** One call from a sandbox to an upstream, with all its retries. */
export class ProxiedCall {
  #request: VettedRequest;
  readonly #response: ClientResponse;
  readonly #context: CallContext;
  readonly #billing: CallBilling;
  /** The time spent on the limiter and on failed tries, until the start of the latest try. */
  readonly #wait: TimeSpan;
  readonly #hangUp = new AbortController();
  readonly #modelKey: string;
  /** Starts each message about a failure. */
  readonly #upstreamLabel: string;
  #maxSilenceMs: number;
  /** Set while a try is in flight. */
  #detector: HangDetector | undefined;
  #lastResult: TryResult | undefined;
  #lastTryMs = 0;
  #tries = 0;
  #wasAliasRejected = false;
  #fault: Fault | null = null;
  /** Set if the client hung up before any reply: how long it stayed, and how much of that was `#wait`. */
  #gaveUp: { afterMs: number; waitedMs: number } | undefined;

  constructor(request: VettedRequest, response: ClientResponse, context: CallContext) {
    this.#modelKey = `${request.route.upstream.name} ${request.model}`;
    this.#upstreamLabel = `the upstream "${request.route.upstream.name}"`;
    const dropsAlias = request.aliasFields.length > 0 && context.aliasRejectedBy.has(this.#modelKey);
    this.#request = dropsAlias ? withoutLimitAlias(request) : request;
    this.#response = response;
    this.#context = context;
    this.#billing = new CallBilling(request, context);
    this.#maxSilenceMs = context.maxSilenceMs;
    this.#wait = context.clock.begin();
    const onClose = (): void => {
      if (response.writableEnded) return;
      const [now, { start, end }] = [performance.now(), this.#wait];
      if (!response.headersSent) this.#gaveUp = { afterMs: now - start, waitedMs: (end ?? now) - start };
      this.#hangUp.abort();
      this.#detector?.onHangUp();
    };
    if (response.closed) onClose();
    else response.once("close", onClose);
  }

  get hasHungUp(): boolean {
    return this.#hangUp.signal.aborted;
  }

  /** Whether the client hung up while the provider was silent. */
  get isStalled(): boolean {
    return this.#detector?.wasStalled ?? false;
  }

  /** If the client hangs up, drop the call without waiting to see whether the provider answers. */
  skipHangDetection(): void {
    this.#maxSilenceMs = 0;
    this.#detector?.disable();
  }

  async run(): Promise<CallResult> {
    // The fault is kept in a field, because p-retry discards the result of a try once the signal has aborted.
    await pRetry(async () => (this.#fault = await this.#tryOnce()), {
      signal: this.#hangUp.signal,
      shouldRetry: ({ error }) => error instanceof Retry,
      shouldConsumeRetry: ({ error }) => !(error instanceof Retry) || error.needsBackoff,
      ...BACKOFF,
    }).catch((error: unknown) => {
      const message = `a model call could not be made: ${messageOf(error)}`;
      if (!this.hasHungUp) this.#fault = { outcome: "retry", isRecoverable: true, message };
    });
    this.#wait.end ??= performance.now();
    const [fault, { hasHungUp }] = [this.#fault, this];
    const { reply, requestError, failure, traced } = this.#lastResult ?? {};
    const { route, model, reasoning = null, settings = {} } = this.#request;
    if (fault) sendError(this.#response, route.upstream.provider, 502, `evalfarm: ${fault.message}.`);
    const named = Object.entries(settings).filter(([, value]) => typeof value === "string" && value !== "");
    const call = {
      upstream: route.upstream.name,
      ...(route.isService && { method: route.method }),
      path: route.path,
      model: route.isService
        ? null
        : {
            asked: model,
            answered: reply?.model ?? null,
            reasoning,
            ...(route.upstream.cloud === "azure" && { is_deployment: true }),
          },
      settings: named.map((pair) => pair.join("=").slice(0, 100)).join(" "),
      stop_reason: requestError?.isFiltered ? "content_filter" : (reply?.stopReason ?? null),
      reasoned: Boolean(reply?.reasoned || reply?.tokens?.reasoning),
      ...this.#billing.spent,
      tries: this.#tries,
      duration_ms: Math.round(this.#lastTryMs),
      waited_ms: Math.round(this.#wait.end - this.#wait.start),
      status: this.#gaveUp ? null : this.#response.statusCode,
      error: fault?.message ?? (hasHungUp ? HUNG_UP : requestError?.message) ?? null,
    };
    const response = (reply?.body ?? traced ?? null) as Json;
    return { call, response, fault: fault ?? this.#faultOfWaiting(), wasAnswered: failure === null };
  }

  /** @throws Retry if the call is to be sent again. */
  async #tryOnce(): Promise<Fault | null> {
    const refusal = await this.#billing.reserve(this.#wait.start, this.#hangUp.signal);
    if (refusal !== null) return { outcome: "halt", message: refusal };
    const { job, hungModels } = this.#context;
    const modelInRun = `${job.key.run} ${this.#modelKey}`;
    const detector = new HangDetector(this.#maxSilenceMs, () => hungModels.has(modelInRun));
    const { failure, rejectedAlias } = await this.#send(detector);
    if (detector.hasExpired) hungModels.add(modelInRun);
    if (rejectedAlias) {
      this.#wasAliasRejected = true;
      this.#request = withoutLimitAlias(this.#request);
      throw new Retry(false);
    }
    if (!failure) return null;
    const fault = this.#faultOf(failure, detector);
    if (fault || this.hasHungUp) return fault;
    // After a rate limit, the limiter pauses this call with all the others, and then admits it first.
    const isPausedByLimiter = throttleMs(failure) > 0 && !this.#request.route.endpoint.isFree;
    if (failure.retryAfterMs && !isPausedByLimiter) {
      await sleep(failure.retryAfterMs, null, { signal: this.#hangUp.signal });
    }
    throw new Retry(!failure.retryAfterMs);
  }

  async #send(detector: HangDetector): Promise<TryResult> {
    const request = this.#request;
    const sentAt = (this.#wait.end = performance.now());
    this.#tries += 1;
    this.#detector = detector;
    if (this.hasHungUp) detector.onHangUp();
    const relay = request.route.isService ? relayServiceReply : relayReply;
    const result = await this.#context.client
      .send(request, detector.signal)
      .then((received) => relay(request, received, this.#response, () => detector.onProgress()))
      .catch((error: unknown): TryResult => {
        const failure = connectionFailure(error);
        return wasSent(error) ? lostReply(request, failure) : { ...NOT_BILLED, failure };
      });
    detector.end();
    this.#detector = undefined;
    this.#lastResult = result;
    this.#lastTryMs = performance.now() - sentAt;
    // Recorded before settling, since the app may make its next call during the settlement.
    if (this.#wasAliasRejected && result.reply) this.#context.aliasRejectedBy.add(this.#modelKey);
    // A failed try that the client saw nothing of counts as waiting.
    if (result.failure && !this.#response.headersSent && !this.hasHungUp) this.#wait.end = null;
    await this.#billing.settle(result, this.hasHungUp);
    return result;
  }

  /** Null if the failure is to be retried, or followed a hang-up that was the client's own doing. */
  #faultOf(failure: UpstreamFailure, detector: HangDetector): Fault | null {
    const message = `${this.#upstreamLabel} ${failure.message}`;
    const wasLong = this.#lastTryMs >= LONG_TRY_MS;
    if (failure.kind === "account") return { outcome: "halt", message };
    if (this.hasHungUp) {
      // The provider is at fault only if the client left during a silence, and no answer ever came.
      const fault = { outcome: wasLong ? "error" : "retry", isRecoverable: true, message } as const;
      if (detector.wasStalled && !detector.signal.aborted) return fault;
      const silence = `sent nothing for ${seconds(detector.silentMs)}. If the model needs that long, stream the call or raise timeout_seconds`;
      return detector.hasExpired ? { ...fault, message: `${this.#upstreamLabel} ${silence}` } : null;
    }
    // The sandbox already has part of the reply, so only its own client can retry.
    if (this.#response.headersSent) return { outcome: "retry", isRecoverable: true, message };
    if (failure.mayHaveActed && !wasLong) return { outcome: "retry", isRecoverable: true, message };
    if (wasLong) {
      const why = "It was not sent again, since it may have been billed. Stream calls that take so long";
      return { outcome: "error", message: `${message}, after ${seconds(this.#lastTryMs)}. ${why}` };
    }
    const retries =
      this.#request.route.upstream.retries * (throttleMs(failure) > 0 ? THROTTLED_RETRIES_FACTOR : 1);
    if (failure.kind === "transient" && this.#tries - Number(this.#wasAliasRejected) <= retries) return null;
    const outcome = failure.status === 402 ? "halt" : "error";
    return { outcome, message: this.#tries > 1 ? `${message} (${this.#tries} tries)` : message };
  }

  /** A client that gave up after we made it wait is not at fault, unless the reply alone took longer than it stayed. */
  #faultOfWaiting(): Fault | null {
    const { afterMs = 0, waitedMs = 0 } = this.#gaveUp ?? {};
    if (waitedMs < MIN_WAIT_MS || this.#lastTryMs > afterMs) return null;
    const status = this.#lastResult?.failure?.status;
    const cause = `${this.#upstreamLabel} ${status ? `answered ${status}` : "was busy"}`;
    const message = `the command gave up on a model call that had waited ${seconds(waitedMs)} while ${cause}. Raise its client's own timeout`;
    return { outcome: "retry", isRecoverable: true, isFromHangUp: true, message };
  }
}
