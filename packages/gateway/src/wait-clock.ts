export interface TimeSpan {
  readonly start: number;
  /** Null while the span is open. It may be reopened or changed later, for example when a try fails. */
  end: number | null;
}

/** Adds up spans of time, counting overlaps once. */
export class WaitClock {
  readonly #spans: TimeSpan[] = [];

  begin(): TimeSpan {
    const span = { start: performance.now(), end: null };
    this.#spans.push(span);
    return span;
  }

  /** Adds a span from `start` until now, in order of start time. */
  addSince(start: number): TimeSpan {
    const span = { start, end: performance.now() };
    this.#spans.splice(this.#spans.findLastIndex((other) => other.start <= start) + 1, 0, span);
    return span;
  }

  totalMs(): number {
    const now = performance.now();
    let [total, covered] = [0, 0];
    for (const { start, end } of this.#spans) {
      const until = Math.max(covered, end ?? now);
      total += Math.max(0, until - Math.max(start, covered));
      covered = until;
    }
    return total;
  }
}
