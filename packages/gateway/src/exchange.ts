import { randomUUID } from "node:crypto";
import type { ServerResponse } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { HUNG_UP, type MeteredCall, type Reservation, type Settlement } from "@evalfarm/protocol";
import { type Json, messageOf } from "@evalfarm/util";
import type { Fault } from "./call-record.ts";
import { type CallRequest, withoutAddedLimit } from "./call-request.ts";
import { type Asking, inputOf, nameIn, usageOf } from "./dialects/dialect.ts";
import { type Failure, LONG_TRY_MS, backoffMs, lostConnection, sharedPauseMs, wasSent } from "./failures.ts";
import type { Leases } from "./leases.ts";
import type { Pricer } from "./prices.ts";
import { type Prefix, type PromptCache, cacheablePrefixes } from "./prompt-cache.ts";
import type { ProviderClient } from "./provider-client.ts";
import { type Outcome, relayReply, sendError, unheard } from "./replies.ts";
import { SilenceWatch } from "./silence-watch.ts";
import type { Wait, WaitClock } from "./wait-clock.ts";

/** Less than this is the ledger's own round trip, and no wait. */
const NOTABLE_WAIT_MS = 50;

const UNBILLED = { usage: null, cost_usd: 0, estimated: false } as const;

export interface Means {
  job: Pick<Reservation, "kind" | "key" | "execution">;
  leases: Leases;
  provider: ProviderClient;
  price: Pricer;
  clock: WaitClock;
  promptCache: PromptCache;
  /** The upstreams and models that answer only without the `max_tokens` that the gateway adds. */
  rejectingLimit: Set<string>;
  /** The runs, upstreams and models in which a call was never answered. */
  hungModels: Set<string>;
  /** How long a provider may send nothing before a call that the app gave up on is its fault. */
  maxSilenceMs: number;
}

export interface Exchanged {
  call: Omit<MeteredCall, "by">;
  response: Json;
  fault: Fault | null;
  /** Whether the provider answered in the end, even if too late for the client. */
  wasAnswered: boolean;
}

function seconds(ms: number): string {
  return `${(ms / 1000).toFixed(1)} s`;
}

function stopReasonOf(outcome: Outcome | undefined, { maxOutput }: Asking): string | null {
  if (outcome?.objection?.isFiltered) return "content_filter";
  const { stopReason = null, tokens } = outcome?.answer ?? {};
  // llama.cpp calls a response completed even where its limit cut it off.
  const usedLimit = maxOutput && tokens && tokens.output >= maxOutput;
  return stopReason === "completed" && usedLimit ? "max_output_tokens" : stopReason;
}

/** One call of a sandbox, through as many tries as it takes. Each try is reserved before it is sent, and settled after. */
export class Exchange {
  #request: CallRequest;
  readonly #response: ServerResponse;
  readonly #means: Means;
  readonly #wait: Wait;
  readonly #hungUp = new AbortController();
  readonly #prefixes: readonly Prefix[];
  /** Of the try that is under way. */
  #watch: SilenceWatch | undefined;
  /** Of the last try. The earlier ones are the ledger's alone. */
  #spent: Pick<MeteredCall, "usage" | "cost_usd" | "estimated"> = UNBILLED;
  #last: Outcome | undefined;
  #tries = 0;
  #isListening = true;
  #wasLimitRejected = false;
  #durationMs = 0;
  /** Of a client that hung up with no answer: how long it had stayed, and how much of that it had waited on us. */
  #gaveUp: { afterMs: number; waitedMs: number } | undefined;

  constructor(request: CallRequest, response: ServerResponse, means: Means) {
    const { api, tokens_per_minute } = request.route.upstream;
    this.#request = request;
    this.#prefixes = api === "anthropic" && tokens_per_minute ? cacheablePrefixes(request) : [];
    this.#response = response;
    this.#means = means;
    this.#wait = means.clock.begin();
    const hangUp = (): void => {
      if (response.writableEnded) return;
      const [now, { start, end }] = [performance.now(), this.#wait];
      if (!response.headersSent) this.#gaveUp = { afterMs: now - start, waitedMs: (end ?? now) - start };
      this.#hungUp.abort();
      this.#watch?.onHangUp();
    };
    if (response.closed) hangUp();
    else response.once("close", hangUp);
  }

  get hasHungUp(): boolean {
    return this.#hungUp.signal.aborted;
  }

  /** Whether the client has hung up on a provider that is silent. */
  get isStalled(): boolean {
    return this.#watch?.wasStalled ?? false;
  }

  get #target(): string {
    return `${this.#request.route.upstream.name} ${this.#request.model}`;
  }

  /** Once the client has hung up, drops the call without waiting to see whether the provider answers. */
  stopListening(): void {
    this.#isListening = false;
    this.#watch?.stopListening();
  }

  async run(): Promise<Exchanged> {
    const fault = await this.#tryUntilAnswered().catch((error: unknown): Fault | null =>
      this.#hungUp.signal.aborted
        ? null
        : {
            outcome: "retry",
            isMendable: true,
            message: `a model call could not be made: ${messageOf(error)}`,
          },
    );
    this.#wait.end ??= performance.now();
    const { hasHungUp } = this;
    if (fault) sendError(this.#response, 502, `evalfarm: ${fault.message}.`);
    const status = this.#gaveUp ? null : this.#response.statusCode;
    const error = fault?.message ?? (hasHungUp ? HUNG_UP : this.#last?.objection?.message) ?? null;
    return {
      call: { ...this.#described(), status, error },
      response: this.#last?.answer?.content ?? null,
      fault: fault ?? this.#impatience(),
      wasAnswered: this.#last?.failure === null,
    };
  }

  async #tryUntilAnswered(): Promise<Fault | null> {
    const { upstream, isFree } = this.#request.route;
    const { signal } = this.#hungUp;
    const { job, hungModels, maxSilenceMs } = this.#means;
    const inRun = `${job.key.run} ${this.#target}`;
    if (this.#request.addsLimit && this.#means.rejectingLimit.has(this.#target)) {
      this.#request = withoutAddedLimit(this.#request);
    }
    for (;;) {
      const id = randomUUID();
      const refusal = isFree ? null : await this.#reserve(id);
      if (refusal !== null) return { outcome: "halt", message: refusal };
      const watch = new SilenceWatch(this.#isListening ? maxSilenceMs : 0, () => hungModels.has(inRun));
      const { failure, rejectsAddedLimit } = await this.#try(id, watch);
      if (watch.hasExpired) hungModels.add(inRun);
      if (rejectsAddedLimit) {
        this.#wasLimitRejected = true;
        this.#request = withoutAddedLimit(this.#request);
        continue;
      }
      if (!failure) return null;
      const message = `the upstream "${upstream.name}" ${failure.message}`;
      if (failure.kind === "account") return { outcome: "halt", message };
      if (signal.aborted) return this.#faultAfterHangUp(failure, watch);
      // What the sandbox has of an answer cannot be taken back.
      if (this.#response.headersSent) return { outcome: "retry", isMendable: true, message };
      if (this.#durationMs >= LONG_TRY_MS) {
        const why = "It was not sent again, since it may have been billed. Stream calls that take so long";
        return { outcome: "error", message: `${message}, after ${seconds(this.#durationMs)}. ${why}` };
      }
      const pauseMs = backoffMs(failure, this.#tries - Number(this.#wasLimitRejected), upstream);
      if (pauseMs === null) {
        const outcome = failure.status === 402 ? "halt" : "error";
        return { outcome, message: this.#tries > 1 ? `${message} (${this.#tries} tries)` : message };
      }
      await sleep(isFree ? Math.max(pauseMs, sharedPauseMs(failure)) : pauseMs, null, { signal });
    }
  }

  /** The provider's, where the client left after a silence and no answer ever came. */
  #faultAfterHangUp(failure: Failure, watch: SilenceWatch): Fault | null {
    const hasFailed = watch.wasStalled && !watch.signal.aborted;
    if (!watch.hasExpired && !hasFailed) return null;
    const what = hasFailed
      ? failure.message
      : `sent nothing for ${seconds(watch.silentMs)}. If the model needs that long, stream the call or raise timeout_seconds`;
    return {
      outcome: this.#durationMs >= LONG_TRY_MS ? "error" : "retry",
      isMendable: true,
      message: `the upstream "${this.#request.route.upstream.name}" ${what}`,
    };
  }

  #reserve(id: string): Promise<string | null> {
    const { route, body, model, isBounded, expected } = this.#request;
    const { name, requests_per_minute, tokens_per_minute, concurrency } = route.upstream;
    const { job, leases, price, promptCache } = this.#means;
    const serviceTier = nameIn(body?.["service_tier"]);
    // The provider may serve a call on its default tier, whichever was asked for.
    const [onTier, onDefault] = [
      serviceTier && price(expected, model, { serviceTier }),
      price(expected, model, null),
    ];
    const reservation = (): Reservation => ({
      id,
      upstream: name,
      model,
      limits: { requests_per_minute, tokens_per_minute, concurrency },
      tokens: expected.input + expected.output,
      exempt_tokens: Math.min(expected.input, promptCache.expectedReads(this.#prefixes)),
      cost_usd: onDefault === null ? null : Math.max(onDefault, onTier || 0),
      is_bounded: isBounded,
      waited_ms: performance.now() - this.#wait.start,
      ...job,
    });
    return leases.acquire(reservation, this.#hungUp.signal);
  }

  async #try(id: string, watch: SilenceWatch): Promise<Outcome> {
    const request = this.#request;
    const { leases, provider } = this.#means;
    const sentAt = (this.#wait.end = performance.now());
    this.#tries += 1;
    this.#watch = watch;
    if (this.hasHungUp) watch.onHangUp();
    const outcome = await provider
      .send(request.route, request.headers, request.text, watch.signal)
      .then((reply) => relayReply(request, reply, this.#response, () => watch.onProgress()))
      .catch((error: unknown): Outcome => {
        const failure = lostConnection(error);
        return wasSent(error) ? unheard(request, failure) : { billed: null, answer: null, failure };
      });
    watch.end();
    this.#watch = undefined;
    this.#last = outcome;
    // Before the settlement, during which the app may make its next call.
    if (this.#wasLimitRejected && outcome.answer) this.#means.rejectingLimit.add(this.#target);
    this.#durationMs = performance.now() - sentAt;
    if (outcome.failure && !this.#response.headersSent && !this.hasHungUp) this.#wait.end = null;
    const pause_ms = outcome.failure ? sharedPauseMs(outcome.failure) : 0;
    if (!request.route.isFree) await leases.settle({ id, charge: this.#charge(outcome), pause_ms });
    return outcome;
  }

  #charge({ billed, answer, failure }: Outcome): Settlement["charge"] {
    this.#spent = UNBILLED;
    if (!billed) return null;
    const { tokens, estimated } = billed;
    const cost_usd = this.#means.price(tokens, this.#request.model, answer);
    this.#spent = { usage: usageOf(tokens), cost_usd, estimated };
    if (!estimated) this.#means.promptCache.record(this.#prefixes, tokens);
    const wasted = failure !== null && !this.#hungUp.signal.aborted;
    return {
      model: answer?.model ?? this.#request.model,
      tokens: inputOf(tokens) + tokens.output,
      // Anthropic leaves cache reads out of its rate limit. OpenAI does not.
      exempt_tokens: this.#request.route.upstream.api === "anthropic" ? tokens.cacheRead : 0,
      cost_usd,
      estimated,
      wasted,
    };
  }

  /** Ours, unless the answer is seen to take longer than the client would have stayed even with no wait. */
  #impatience(): Fault | null {
    const { afterMs = 0, waitedMs = 0 } = this.#gaveUp ?? {};
    if (waitedMs < NOTABLE_WAIT_MS || this.#durationMs > afterMs) return null;
    const cause = this.#last?.failure?.status ? `answered ${this.#last.failure.status}` : "was busy";
    return {
      outcome: "retry",
      isMendable: true,
      isOfHangUp: true,
      message: `the command gave up on a model call that had waited ${seconds(waitedMs)} while the upstream "${this.#request.route.upstream.name}" ${cause}. Raise its client's own timeout`,
    };
  }

  #described(): Omit<MeteredCall, "by" | "status" | "error"> {
    const { route, model, asking } = this.#request;
    const answer = this.#last?.answer;
    const settings = Object.entries(asking.settings).filter(
      ([, value]) => typeof value === "string" && value !== "",
    );
    return {
      upstream: route.upstream.name,
      path: route.path,
      model: { asked: model, answered: answer?.model ?? null, reasoning: asking.reasoning },
      settings: settings.map((pair) => pair.join("=").slice(0, 100)).join(" "),
      stop_reason: stopReasonOf(this.#last, asking),
      reasoned: Boolean(answer?.reasoned || answer?.tokens?.reasoning),
      ...this.#spent,
      tries: this.#tries,
      duration_ms: Math.round(this.#durationMs),
      waited_ms: Math.round((this.#wait.end ?? 0) - this.#wait.start),
    };
  }
}
