import { type Preview, SKIPPED, attemptScore, checkScore, wasGraded, wasTruncated } from "@evalfarm/protocol";
import { asText, truncate } from "@evalfarm/util";
import type { Trace } from "./page.ts";
import { isUnseen } from "../unseen.ts";
import { shortName, valueKey } from "./value-keys.ts";

const PREVIEW_CHARS = 160;

export type StopReasons = Pick<Trace, "stop_reason"> & { calls: readonly Pick<Trace, "stop_reason">[] };
export type Previewed = StopReasons &
  Pick<
    Trace,
    | "case_id"
    | "split"
    | "repeat"
    | "status"
    | "checks"
    | "metrics"
    | "label"
    | "tags"
    | "message"
    | "input"
    | "output"
    | "duration_ms"
  >;

export function isTruncated(attempt: StopReasons): boolean {
  return wasTruncated(attempt) || attempt.calls.some(wasTruncated);
}

function valuesOf(attempt: Previewed, score: number): Preview["values"] {
  const values: Record<string, number> = {};
  const { checks, metrics } = attempt;
  for (const name in checks) {
    const own = checks[name] ? checkScore(checks[name]) : null;
    if (own !== null) {
      values[valueKey({ kind: "check", name })] = own;
    }
  }
  for (const [name, value] of wasGraded(attempt) && metrics ? Object.entries(metrics) : []) {
    values[valueKey({ kind: "metric", name })] = value;
  }
  for (const name of attempt.tags ?? []) {
    values[valueKey({ kind: "tag", name })] = score;
  }
  return values;
}

/** What only some attempts need, for a count to find its cases. */
function checkDetails(attempt: Previewed): Pick<Preview, "weights" | "partly" | "skipped"> {
  const details: ReturnType<typeof checkDetails> = attempt.stop_reason === SKIPPED ? { skipped: true } : {};
  for (const name in wasGraded(attempt) ? attempt.checks : undefined) {
    const { pass = null, weight = 1 } = attempt.checks[name] ?? {};
    const part = pass === null ? "unassessed" : pass && attempt.status === "failed" && "passed";
    if (part && !details.partly?.includes(part)) {
      (details.partly ??= []).push(part);
    }
    if (weight !== 1) {
      (details.weights ??= {})[valueKey({ kind: "check", name })] = weight;
    }
  }
  return details;
}

export function previewOf(attempt: Previewed, column: string, trace: string): Preview {
  const { case_id, split, repeat, status, checks, message } = attempt;
  const score = attemptScore(attempt);
  const label = score === null || isUnseen(split) ? undefined : attempt.label;
  const start = (text: string): string => (isUnseen(split) ? "" : truncate(text, PREVIEW_CHARS));
  return {
    column,
    case_id,
    split,
    repeat,
    status,
    score,
    values: score === null ? undefined : valuesOf(attempt, score),
    label: label && { expected: shortName(label.expected), chosen: label.chosen && shortName(label.chosen) },
    truncated: isTruncated(attempt),
    input: start(asText(attempt.input)),
    output: start(attempt.output),
    reason: start(message ?? Object.values(checks).find(({ pass }) => pass === false)?.reason ?? ""),
    trace,
    ...checkDetails(attempt),
  };
}
