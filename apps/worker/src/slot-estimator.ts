import type { JobDelivery } from "@evalfarm/protocol";

/** Decay factor of the moving average, per result. It also limits how fast concurrency can rise. */
const DECAY = 0.8;
/** Estimates are multiples of this, so that they add up exactly in floating point. */
const STEP = 1 / 1024;

/**
 * Estimates the fraction of a slot that a queue's jobs need: the share of their time not spent waiting on a model.
 * As a worker fills up, the jobs' own work slows, and so the estimate rises again.
 */
export class SlotEstimator {
  #ownMs = 0;
  #modelMs = 0;
  #share = 1;

  /** Time spent on the rate limiter is ignored, since more jobs would only wait there too. */
  record({ duration_ms, model_ms, limiter_ms }: JobDelivery["execution"]): void {
    this.#ownMs = DECAY * this.#ownMs + Math.max(1, duration_ms - model_ms - limiter_ms);
    this.#modelMs = DECAY * this.#modelMs + model_ms;
    this.#share = Math.max(DECAY * this.#share, this.#ownMs / (this.#ownMs + this.#modelMs));
  }

  slotsPerJob(min: number): number {
    return Math.min(1, Math.ceil(Math.max(min, this.#share) / STEP) * STEP);
  }
}
