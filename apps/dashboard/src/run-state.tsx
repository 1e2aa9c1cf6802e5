import type { WatchedRun } from "@evalfarm/protocol";
import { pluralize, dollars, duration, formatCount } from "@evalfarm/util";
import type { Tone } from "@evalfarm/ui";
import { Badge } from "@evalfarm/ui/browser";
import type { JSX } from "preact";
import { useMemo } from "preact/hooks";
import { EtaEstimator } from "./eta.ts";

const TONES: Readonly<Record<WatchedRun["status"], Tone>> = {
  running: "plain",
  complete: "good",
  incomplete: "warning",
  interrupted: "warning",
  failed: "bad",
};

export function shortId(id: string): string {
  return id.slice(0, 8);
}

export function RunState({ run: { status, progress, waiting, refusal } }: { run: WatchedRun }): JSX.Element {
  const eta = useMemo(() => new EtaEstimator(), []);
  const left = useMemo(() => eta.secondsLeft(progress, performance.now()), [progress]);
  const { label = "", done = 0, total = 0 } = progress ?? {};
  const count = total > 0 ? `: ${formatCount(done)} of ${formatCount(total)}` : "";
  return (
    <div class="state">
      <Badge tone={TONES[status]}>{status}</Badge>{" "}
      {total > 0 && <progress value={done} max={total} aria-label={label} />}
      {progress && (
        <div class="hint">
          {label}
          {count}
          {left !== null && !waiting && `, ${duration(left)} left`}
        </div>
      )}
      {waiting && <div class="hint">{waiting}</div>}
      {refusal && <div class="hint">Not resumed: {refusal}</div>}
    </div>
  );
}

export function Spend({ run: { calls, spent_usd, budget_usd } }: { run: WatchedRun }): JSX.Element {
  return (
    <div>
      {dollars(calls === 0 ? 0 : spent_usd)}
      {budget_usd !== null && ` of $${budget_usd}`}
      <div class="hint">{pluralize(calls, "model call")}</div>
    </div>
  );
}
