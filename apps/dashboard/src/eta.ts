import type { Progress } from "@evalfarm/protocol";

/** Estimates the time left in a run's current stage, from the progress that this page has seen. */
export class EtaEstimator {
  #first: { label: string; at: number; fresh: number } | undefined;

  /** Null until there is progress. Results that a resume reused took no time, so they do not count in the rate. */
  secondsLeft(progress: Progress | null, nowMs: number): number | null {
    if (!progress) {
      this.#first = undefined;
      return null;
    }
    const { label, done, total, reused } = progress;
    const fresh = done - reused;
    if (this.#first?.label !== label || fresh < this.#first.fresh) this.#first = { label, at: nowMs, fresh };
    const gained = fresh - this.#first.fresh;
    return gained === 0 ? null : ((total - done) * (nowMs - this.#first.at)) / gained / 1000;
  }
}
