import { type RunEntry, type WatchedRun, labelTexts } from "@evalfarm/protocol";
import { pluralize, dollars, duration, formatCount, percent } from "@evalfarm/util";
import type { Tone } from "@evalfarm/ui";
import { Badge, IntervalBar, Link } from "@evalfarm/ui/browser";
import type { ComponentChildren, JSX } from "preact";
import { useMemo } from "preact/hooks";
import { EtaEstimator } from "./eta.ts";
import { TOP_ID } from "./session.ts";

// The facts about a run, each on two lines, for a row of the list and for the head of a page.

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

export function shortCommit({ commit, dirty }: Pick<RunEntry, "commit" | "dirty">): string {
  return commit ? `${commit.slice(0, 7)}${dirty ? " + edits" : ""}` : "";
}

export function formatTime(isoTime: string): string {
  const time = new Date(isoTime);
  const year = time.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  return time.toLocaleString(undefined, {
    year,
    month: "short",
    day: "numeric",
    hour: "numeric",
    minute: "2-digit",
  });
}

type Detail = string | false | null | undefined;

/** The list cuts both lines short, so the second is also a tooltip. */
function Fact({ details, children }: { details: Detail[]; children: ComponentChildren }): JSX.Element {
  const text = details.filter(Boolean).join(" · ");
  return (
    <div class="fact">
      <div>{children}</div>
      <div class="hint" title={text}>
        {text}
      </div>
    </div>
  );
}

export function RunName({
  run: { id, name, command, config, folder, labels },
}: {
  run: WatchedRun;
}): JSX.Element {
  return (
    <Fact details={[command !== "sweep" && command, folder, ...labelTexts(labels), !folder && config]}>
      <Link to={{ run: id }} at={TOP_ID} class="run">
        <span class="id">{shortId(id)}</span> <bdi title={name}>{name}</bdi>
      </Link>
    </Fact>
  );
}

/** The branch links to the eval's history on it. */
export function Commit({ run }: { run: WatchedRun }): JSX.Element {
  const { name, branch } = run;
  return (
    <Fact details={[shortCommit(run)]}>
      {branch ? (
        <Link to={{ name, branch }} at={TOP_ID} label={`${branch}: history of ${name}`}>
          <bdi title={branch}>{branch}</bdi>
        </Link>
      ) : (
        <span class="hint">no branch</span>
      )}
    </Fact>
  );
}

/** Of several variants, the highest and the lowest. An unfinished run has none, since its attempts may not be representative. */
export function Score({ run: { status, scores, command } }: { run: WatchedRun }): JSX.Element | null {
  const [best, ...others] = scores.toSorted((a, b) => b.score - a.score);
  if (!best || status !== "complete") return null;
  const { variant, score, interval_95 } = best;
  const [worst, interval] = [others.at(-1), interval_95?.map(percent).join(" to ")];
  // A row cuts its details short, and must not hide a variant that fell.
  const details = worst
    ? [`worst of ${scores.length}: ${percent(worst.score)}`, `best: ${variant}`, interval]
    : [interval, command === "hillclimb-run" && "final test"];
  return (
    <Fact details={details}>
      <b class="score">{percent(score)}</b>{" "}
      {interval_95 && <IntervalBar at={score} low={interval_95[0]} high={interval_95[1]} />}
    </Fact>
  );
}

export function RunState({ run }: { run: WatchedRun }): JSX.Element {
  const { status, progress, waiting, refusal, folder } = run;
  const eta = useMemo(() => new EtaEstimator(), []);
  const left = useMemo(() => eta.secondsLeft(progress, performance.now()), [progress]);
  const { label = "", done = 0, total = 0 } = progress ?? {};
  const count = total > 0 ? `: ${formatCount(done)} of ${formatCount(total)}` : "";
  const details = [
    waiting,
    refusal && `Not resumed: ${refusal}`,
    `${label}${count}${left !== null && !waiting ? `, ${duration(left)} left` : ""}`,
    // A folder cannot tell.
    folder !== undefined && status === "running" && "unless it was killed",
  ];
  return (
    <Fact details={details}>
      <Badge tone={TONES[status]}>{status}</Badge>{" "}
      {total > 0 && <progress value={done} max={total} aria-label={label} />}
    </Fact>
  );
}

export function hasSpend({ calls, budget_usd }: WatchedRun): boolean {
  return calls > 0 || budget_usd !== null;
}

export function Spend({ run }: { run: WatchedRun }): JSX.Element | null {
  const { calls, spent_usd, budget_usd } = run;
  return hasSpend(run) ? (
    <Fact details={[pluralize(calls, "model call")]}>
      {dollars(calls === 0 ? 0 : spent_usd)}
      {budget_usd !== null && ` of $${budget_usd}`}
    </Fact>
  ) : null;
}

export function Submitted({
  run: { created_at, user, actor, project, folder },
}: {
  run: WatchedRun;
}): JSX.Element {
  const who = folder === undefined ? `${user}, in ${project}` : user;
  return <Fact details={[who, actor !== user && actor && `by ${actor}`]}>{formatTime(created_at)}</Fact>;
}
