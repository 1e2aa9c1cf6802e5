const CHECK_MS = 1000;

/** Notices that this process did not run for a while, as when it was stopped or its machine was frozen. */
export class PauseDetector {
  readonly #thresholdMs: number;
  readonly #timer = setInterval(() => this.#check(), CHECK_MS).unref();
  #checkedAt = performance.now();
  #count = 0;

  constructor(thresholdMs: number) {
    this.#thresholdMs = thresholdMs;
  }

  /** The pauses so far. One that has just ended counts, though no timer has fired since. */
  get count(): number {
    this.#check();
    return this.#count;
  }

  close(): void {
    clearInterval(this.#timer);
  }

  #check(): void {
    const now = performance.now();
    if (now - this.#checkedAt > this.#thresholdMs) this.#count += 1;
    this.#checkedAt = now;
  }
}
