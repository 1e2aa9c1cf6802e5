import type { Trend, TrendPoint } from "@evalfarm/protocol";
import { percent, pluralize, points } from "@evalfarm/util";
import { Badge, Link, Select, navigate, useHashParams, type HashParams } from "@evalfarm/ui/browser";
import type { JSX } from "preact";
import { useMemo, useState } from "preact/hooks";
import { formatTime, shortCommit, shortId } from "../run-facts.tsx";
import { TOP_ID } from "../session.ts";
import { type Fall, type TrendHistory, historyOf, largestFalls, runBefore } from "./history.ts";
import { TrendChart } from "./trend-chart.tsx";

/** As many as the style sheet has colours. */
const MAX_SERIES = 5;
const MAX_FALLS = 3;

function nameOf(point: TrendPoint): string {
  return shortCommit(point) || `run ${shortId(point.run)}`;
}

/** @param variant to compare alone, if the runs have several. */
function comparisonOf(
  before: TrendPoint | undefined,
  after: TrendPoint | undefined,
  variant?: string,
): HashParams {
  return { run: after?.run, ...(before && { baseline: before.run, variant, baseline_variant: variant }) };
}

function Falls({ falls, namesVariants }: { falls: readonly Fall[]; namesVariants: boolean }): JSX.Element {
  return (
    <div>
      <h3>Where it fell</h3>
      <p class="hint">
        {falls.length > 0
          ? "Large and lasting falls first. Open one to test it, case by case."
          : "No fall stands out."}
      </p>
      <ol class="falls" aria-label="Falls">
        {falls.map(({ variant, before, after }) => (
          <li key={after.run}>
            <Link to={comparisonOf(before, after, namesVariants ? variant : undefined)} at={TOP_ID}>
              <span class="id">{nameOf(after)}</span>{" "}
              <Badge tone="bad">{points(after.score - before.score)}</Badge>
            </Link>
            <div class="hint">
              {percent(before.score)} to {percent(after.score)}
              {namesVariants && ` in ${variant}`} · {formatTime(after.created_at)}
            </div>
          </li>
        ))}
      </ol>
    </div>
  );
}

/** The chart's legend, with the figures of one run. Its slider does for the keyboard what the pointer does. */
function Readout({
  history,
  index,
  onSelect,
}: {
  history: TrendHistory;
  index: number;
  onSelect(this: void, index: number): void;
}): JSX.Element | null {
  const { runs, series } = history;
  const [run, before] = [runs[index], runBefore(history, index)];
  if (!run) return null;
  const where = [nameOf(run), run.branch, formatTime(run.created_at)].filter(Boolean).join(" · ");
  return (
    <div class="readout">
      <input
        type="range"
        aria-label="Run in the trend"
        aria-valuetext={where}
        max={runs.length - 1}
        value={index}
        onInput={(event) => onSelect(Number(event.currentTarget.value))}
      />
      <div>
        <Link to={comparisonOf(before, run)} at={TOP_ID}>
          {where}
        </Link>
      </div>
      {series.map(({ variant, line, others }, colour) => {
        const point = [...line, ...others].find((own) => own.run === run.run);
        return (
          <div class={`series series-${colour}`}>
            <b>{point ? percent(point.score) : "not run"}</b>{" "}
            <span class="hint">{point?.interval_95?.map(percent).join(" to ")}</span>{" "}
            {variant !== "default" && variant}
          </div>
        );
      })}
    </div>
  );
}

export function TrendView({ trend }: { trend: Trend }): JSX.Element | null {
  const params = useHashParams();
  const { name, variants } = trend;
  const chosen = variants.find(({ variant }) => variant === params.variant);
  // The latest variants are the ones still in use.
  const history = useMemo(
    () => historyOf({ variants: chosen ? [chosen] : variants.slice(-MAX_SERIES) }),
    [trend, chosen],
  );
  const falls = useMemo(() => largestFalls(history.series, MAX_FALLS), [history]);
  const [pointed, setPointed] = useState<string>();
  const { runs, branch, series } = history;
  if (variants.every((own) => own.points.length < 2)) return null;
  const found = runs.findIndex(({ run }) => run === pointed);
  const index = found < 0 ? runs.length - 1 : found;
  const select = (at: number): void => setPointed(runs[at]?.run);
  const open = (at: number): void => navigate(comparisonOf(runBefore(history, at), runs[at]));
  const title = `Trend of ${name}`;
  const hasOthers = series.some(({ others }) => others.length > 0);
  return (
    <section class="card trend" aria-label={title}>
      <header>
        <div>
          <h2>{title}</h2>
          <p class="hint">
            The score and its 95% interval in the latest {pluralize(runs.length, "complete sweep")}.
            {hasOthers &&
              ` Lines and falls follow ${branch ?? "the runs with no branch"}, and hollow dots are other branches.`}{" "}
            Click a run to compare it with the one before.
          </p>
        </div>
        {variants.length > 1 && (
          <Select
            label="Variant"
            value={chosen?.variant ?? ""}
            none={variants.length > MAX_SERIES ? `the latest ${MAX_SERIES}` : "all"}
            options={variants.map(({ variant }) => variant)}
            onChoose={(variant) => navigate({ ...params, variant }, "replaceState")}
          />
        )}
      </header>
      <div>
        {runs.length > 1 && (
          <TrendChart
            label={title}
            history={history}
            falls={falls}
            selected={index}
            onPoint={select}
            onOpen={open}
          />
        )}
        <Readout history={history} index={index} onSelect={select} />
      </div>
      <Falls falls={falls} namesVariants={variants.length > 1} />
    </section>
  );
}
