import type { Fault } from "./failures.ts";
import { type Fingerprint, fingerprintOf, isRetryOf } from "./fingerprint.ts";
import type { CallResult, ProxiedCall } from "./proxied-call.ts";
import type { VettedRequest } from "./vetted-request.ts";
import type { TimeSpan, WaitClock } from "./wait-clock.ts";

/** Refunds of lost time are capped, so that a client which retries for ever still hits its command's timeout. */
const MAX_REFUNDS = 3;

interface CallTiming {
  start: number;
  /** Set once the call's time has been given back to the command. */
  refund?: TimeSpan;
}

/** Tracks which faults still invalidate one sandbox's result, given that its client may retry failed calls itself. */
export class FaultTracker {
  readonly #clock: WaitClock;
  readonly #inFlight = new Map<ProxiedCall, { timing: CallTiming; fingerprint: () => Fingerprint }>();
  readonly #fatal = new AbortController();
  /** Faults that a successful retry of the same request will cancel. */
  #recoverable: { timing: CallTiming; request: Fingerprint; fault: Fault }[] = [];
  #fatalFault: Fault | undefined;
  #refunds = 0;
  #detectsHangs = true;

  constructor(clock: WaitClock) {
    this.#clock = clock;
  }

  /** Aborted by a fault that no retry can cancel. */
  get signal(): AbortSignal {
    return this.#fatal.signal;
  }

  get fault(): Fault | undefined {
    return this.#fatalFault ?? this.#recoverable[0]?.fault;
  }

  skipHangDetection(): void {
    this.#detectsHangs = false;
    for (const call of this.#inFlight.keys()) call.skipHangDetection();
  }

  /** For a command that was killed: that closed its connections, so its client did not give up. */
  ignoreHangUps(): void {
    this.#recoverable = this.#recoverable.filter(({ fault }) => !fault.isFromHangUp);
  }

  async run(call: ProxiedCall, request: VettedRequest): Promise<CallResult> {
    // Hashed lazily, since most calls follow no failure.
    let hashed: Fingerprint | undefined;
    const fingerprint = (): Fingerprint => (hashed ??= fingerprintOf(request));
    const timing: CallTiming = { start: performance.now() };
    this.#refundRetried(fingerprint);
    this.#inFlight.set(call, { timing, fingerprint });
    if (!this.#detectsHangs) call.skipHangDetection();
    const result = await call.run().finally(() => this.#inFlight.delete(call));
    // An answer shows that the model was only slow, which is the command's own time.
    if (result.wasAnswered && timing.refund) timing.refund.end = timing.refund.start;

    const { fault } = result;
    if (fault?.isRecoverable) {
      this.#recoverable.push({ timing, request: fingerprint(), fault });
    } else if (fault) {
      if (this.#fatalFault?.outcome !== "halt") this.#fatalFault = fault;
      this.#fatal.abort(new Error(fault.message));
      this.skipHangDetection();
    } else if (result.call.error === null) {
      this.#recoverable = this.#recoverable.filter((earlier) => !isRetryOf(fingerprint(), earlier.request));
    }
    return result;
  }

  /** When the client retries a call that hung or broke off, the lost time does not count against its timeout. */
  #refundRetried(retry: () => Fingerprint): void {
    const lost = this.#recoverable
      .filter(({ request }) => isRetryOf(retry(), request))
      .map(({ timing }) => timing);
    for (const [call, { timing, fingerprint }] of this.#inFlight) {
      if (!call.hasHungUp || !isRetryOf(retry(), fingerprint())) continue;
      // The retry will show whether the provider answers, and must not queue behind the call that it replaces.
      call.skipHangDetection();
      if (call.isStalled) lost.push(timing);
    }
    for (const call of lost) {
      if (!call.refund && this.#refunds++ < MAX_REFUNDS) call.refund = this.#clock.addSince(call.start);
    }
  }
}
