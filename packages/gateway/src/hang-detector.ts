/** How long a try stays open after a hang-up, so that a nearly finished reply can report its real usage. */
const GRACE_MS = 2000;
/** A client that hangs up sooner than this after an event did not time out: it had read all that it wanted. */
const MIN_STALL_MS = 500;
/**
 * Until a model's first hang in a run, it may stay silent for this multiple of the time that its client waited.
 * The maximum is under `LONG_TRY_MS`, so that a command that hit a real hang is still retried.
 */
const FIRST_WAIT = { factor: 8, maxMs: 270_000 };

/**
 * Decides when to abort a try after its client has hung up. A slow model and a hung provider look alike to the client,
 * so a silent try is kept open: if the reply comes, the attempt counts, and if nothing comes, the command is retried.
 */
export class HangDetector {
  readonly #abort = new AbortController();
  readonly #hasHungBefore: () => boolean;
  #maxSilenceMs: number;
  #progressAt = performance.now();
  #hasStarted = false;
  #timer: NodeJS.Timeout | undefined;
  #isWaiting = false;
  /** Whether the client hung up while the provider was silent. */
  wasStalled = false;
  /** Whether the try was aborted because the provider stayed silent for the whole timeout. */
  hasExpired = false;

  /**
   * @param maxSilenceMs 0 to abort every try after the grace period.
   * @param hasHungBefore whether this model has already hung in this run, and so used up `FIRST_WAIT`.
   */
  constructor(maxSilenceMs: number, hasHungBefore: () => boolean) {
    this.#maxSilenceMs = maxSilenceMs;
    this.#hasHungBefore = hasHungBefore;
  }

  get signal(): AbortSignal {
    return this.#abort.signal;
  }

  get silentMs(): number {
    return performance.now() - this.#progressAt;
  }

  /** Call this for each part of the answer. Headers and keep-alive pings are not progress. */
  onProgress(): void {
    this.#progressAt = performance.now();
    this.#hasStarted = true;
    if (this.#isWaiting) this.#abortAfter(GRACE_MS, false);
  }

  onHangUp(): void {
    this.wasStalled = this.silentMs >= MIN_STALL_MS;
    const waits = this.#maxSilenceMs > 0 && (this.wasStalled || !this.#hasStarted);
    const firstMs = this.#hasHungBefore() ? 0 : Math.min(FIRST_WAIT.maxMs, FIRST_WAIT.factor * this.silentMs);
    const leftMs = Math.max(this.#maxSilenceMs, firstMs) - this.silentMs;
    this.#abortAfter(Math.max(GRACE_MS, waits ? leftMs : 0), waits);
  }

  /** Stops waiting for a late reply, when it can no longer change the outcome. */
  disable(): void {
    this.#maxSilenceMs = 0;
    if (this.#isWaiting) this.#abortAfter(GRACE_MS, false);
  }

  end(): void {
    this.#isWaiting = false;
    clearTimeout(this.#timer);
  }

  #abortAfter(ms: number, isWaiting: boolean): void {
    clearTimeout(this.#timer);
    this.#isWaiting = isWaiting;
    this.#timer = setTimeout(() => {
      this.hasExpired = isWaiting;
      this.#abort.abort();
    }, ms);
  }
}
