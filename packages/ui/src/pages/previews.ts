import { type Preview, asText, passedShare, wasTruncated } from "@evalfarm/protocol";
import type { ColumnFigures, Trace } from "./page.ts";
import { isUnseen } from "./unseen.ts";

const PREVIEW_CHARS = 160;

type Stopped = Pick<Trace, "stop_reason"> & { calls: readonly Pick<Trace, "stop_reason">[] };
type Previewed = Stopped &
  Pick<Trace, "case_id" | "split" | "repeat" | "status" | "checks" | "message" | "input" | "output">;

function isTruncated(attempt: Stopped): boolean {
  return wasTruncated(attempt) || attempt.calls.some(wasTruncated);
}

function scoreOf({ status, checks }: Previewed): number | null {
  if (status === "error") return null;
  return status === "failed" ? passedShare(checks) : Number(status === "passed");
}

export function previewOf(attempt: Previewed, column: string, trace: string): Preview {
  const { case_id, split, repeat, status, checks, message } = attempt;
  const start = (text: string): string => {
    if (isUnseen(split)) return "";
    return text.length > PREVIEW_CHARS ? `${text.slice(0, PREVIEW_CHARS)}…` : text;
  };
  return {
    column,
    case_id,
    split,
    repeat,
    status,
    score: scoreOf(attempt),
    truncated: isTruncated(attempt),
    input: start(asText(attempt.input)),
    output: start(attempt.output),
    reason: start(message ?? Object.values(checks).find(({ pass }) => pass === false)?.reason ?? ""),
    trace,
  };
}

/** Times are rounded and counted, so that any number of attempts takes little room. */
export class FigureTally {
  readonly #columns = new Map<string, { truncated: number; times: Map<number, number> }>();

  add(column: string, attempt: Stopped & Pick<Trace, "status" | "duration_ms">): void {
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
