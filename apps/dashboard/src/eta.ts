import type { Progress } from "@evalfarm/protocol";

/** Works out the time left in a run's present stage, from what this page has seen of it. */
export class EtaEstimator {
  #first: { label: string; at: number; fresh: number } | undefined;

  /** Null until it has moved. Results that a resume found in the store took no time, and stay out of the rate. */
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
