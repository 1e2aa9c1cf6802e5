import type { ColumnFigures, Trace } from "./page.ts";
import { type StopReasons, isTruncated } from "./previews.ts";

/** Counts each column's truncations and durations. Durations go in a histogram, so that memory stays bounded. */
export class ColumnStats {
  readonly #columns = new Map<string, { truncated: number; times: Map<number, number> }>();

  add(column: string, attempt: StopReasons & Pick<Trace, "status" | "duration_ms">): void {
    const tally = this.#columns.get(column) ?? { truncated: 0, times: new Map<number, number>() };
    this.#columns.set(column, tally);
    tally.truncated += Number(isTruncated(attempt));
    if (attempt.duration_ms === null || attempt.status === "error") return;
    const time = Number(attempt.duration_ms.toPrecision(3));
    tally.times.set(time, (tally.times.get(time) ?? 0) + 1);
  }

  of(column: string): ColumnFigures {
    const { truncated = 0, times = [] } = this.#columns.get(column) ?? {};
    const ordered = [...times].sort(([a], [b]) => a - b);
    const total = ordered.reduce((sum, [, count]) => sum + count, 0);
    const quantile = (share: number): number | null => {
      let seen = 0;
      return ordered.find(([, count]) => (seen += count) >= share * total)?.[0] ?? null;
    };
    return { truncated, median_ms: quantile(0.5), p95_ms: quantile(0.95) };
  }
}
