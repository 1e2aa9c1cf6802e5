import type { Noise, Rate, Step } from "@evalfarm/protocol";
import { formatMeasure, rateNoun, scoreOf } from "@evalfarm/decision/figures";
import { formatCount } from "@evalfarm/util";
import type { JSX } from "preact";
import { MAX_UNFOLDED, lostRace, nameOfStep } from "../../climb-steps.ts";
import { briefRate } from "../../verdicts.ts";
import { type Axis, axisOver, metricAxis, rateAxis } from "../parts/axis.ts";
import { Chart, type Scale } from "../parts/chart.tsx";

const SPLITS = { tuning: "Tuning", held_out: "Held-out" } as const;
const RUG_HEIGHT = 8;

const MARKS = {
  kept: <circle class="kept" r="6" />,
  "narrows the gap": <circle class="narrowed" r="5" />,
  "rolled back": <path class="cross" d="M-5 -5L5 5M-5 5L5 -5" />,
  "dropped early": <path class="dropped" d="M-6 -5H6L0 6Z" />,
};

/** A step, and its place on the horizontal axis. */
interface Placed {
  step: Step;
  at: number;
}

interface Point {
  name: string;
  at: number;
  /** The score, or the metric that is the objective. */
  rate: number;
  /** The rate in words, with the range that left-out attempts allow. */
  text: string;
  /** The rate that it was compared with. */
  before: number;
  mark: keyof typeof MARKS;
}

function metricFigure({ name, mean }: { name: string; mean: number }): Pick<Point, "rate" | "text"> {
  return { rate: mean, text: formatMeasure({ kind: "metric", name }, mean) };
}

function scoreFigure(rate: Rate): Pick<Point, "rate" | "text"> {
  return { rate: scoreOf(rate).mean ?? 0, text: briefRate(rate) };
}

function markOf({ decision, dropped_after }: Step): Point["mark"] {
  if (decision === "narrows_gap") return "narrows the gap";
  return decision === "keep" ? "kept" : dropped_after ? "dropped early" : "rolled back";
}

function pointsOf(split: keyof typeof SPLITS, noise: Noise, placed: readonly Placed[]): Point[] {
  const { objective } = noise[split];
  const start = objective ? metricFigure(objective) : scoreFigure(noise[split]);
  const measured = placed.flatMap(({ step, at }): Point[] => {
    const [change, metric] = [step[split], step.objective?.[split]];
    const point = { name: `step ${nameOfStep(step)}`, at, mark: markOf(step) };
    if (metric?.cases) return [{ ...point, ...metricFigure(metric), before: metric.baseline_mean }];
    if (objective || !change || change.pass_rate === null) return [];
    return [{ ...point, ...scoreFigure(change), before: scoreFigure(change.baseline).rate }];
  });
  return [{ name: "baseline", at: 0, ...start, before: start.rate, mark: "kept" }, ...measured];
}

function describePoint({ name, text, mark }: Point): string {
  return `${name}: ${text}, ${mark}`;
}

/** The kept version's figure, which is level between kept steps. */
function keptPath(points: readonly Point[], end: number, x: Scale, y: Scale): string {
  const segments = points
    .filter(({ mark }) => mark === "kept")
    .map(({ at, rate }, index) => (index === 0 ? `M${x(at)} ${y(rate)}` : `H${x(at)}V${y(rate)}`));
  return `${segments.join("")}H${x(end)}`;
}

function countAxis(count: number): Axis {
  const { ticks } = axisOver(0, Math.max(count, 1), 5, formatCount);
  const high = Math.max(count, 1) * 1.02;
  return { low: -0.03 * high, high, ticks: ticks.filter(({ value }) => value <= high && value % 1 === 0) };
}

function Key({ name, children }: { name: string; children: JSX.Element }): JSX.Element {
  return (
    <span>
      <svg class="chart" width="16" height="16" viewBox="-8 -8 16 16" aria-hidden="true">
        {children}
      </svg>
      {name}
    </span>
  );
}

interface ProgressChartsProps {
  noise: Noise;
  steps: readonly Step[];
  /** All attempts, once the final test has taken its own. */
  total: number | null;
}

/** Each split's figure against the attempts spent, or by step for a review or a climb that did not count them. */
export function ProgressCharts({ noise, steps, total }: ProgressChartsProps): JSX.Element {
  const isCounted = steps.every(({ attempts_so_far }) => attempts_so_far !== undefined);
  const placed = steps.map((step, index) => ({
    step,
    at: isCounted ? (step.attempts_so_far ?? 0) : index + 1,
  }));
  const searched = placed.at(-1)?.at ?? 0;
  const end = Math.max(searched, isCounted ? (total ?? 0) : 0);
  const races = placed.filter(({ step }) => lostRace(step));
  const scored = placed.filter(({ step }) => !lostRace(step));
  const panels = (["tuning", "held_out"] as const).map((split) => ({
    split,
    band: (noise[split].objective ?? noise[split]).resolvable_change,
    points: pointsOf(split, noise, scored),
  }));
  const metric = noise.tuning.objective?.name;
  const noun =
    metric ?? rateNoun([noise.tuning, noise.held_out, ...steps.flatMap(({ tuning }) => tuning ?? [])]);
  const direction = steps.find(({ objective }) => objective)?.objective?.tuning.direction;
  const better = direction ? `${direction === "min" ? "Lower" : "Higher"} is better. ` : "";
  const xAxis = { ...countAxis(end), name: isCounted ? "attempts spent" : "steps" };
  const yAxis = (metric ? metricAxis : rateAxis)(
    panels.flatMap(({ band, points }) =>
      points.flatMap(({ rate, before }) => [rate, before - band, before + band]),
    ),
  );
  const isCrowded = scored.length > MAX_UNFOLDED;
  const used = Object.entries(MARKS).filter(([name]) => panels[0]?.points.some(({ mark }) => mark === name));
  return (
    <>
      <div class={isCrowded ? "sides crowded" : "sides"}>
        {panels.map(({ split, band, points }) => (
          <div>
            <h3>
              {SPLITS[split]} {noun}{" "}
              <span class="hint">
                noise ±
                {metric
                  ? formatMeasure({ kind: "metric", name: metric }, band)
                  : `${(band * 100).toFixed(1)} pp`}
              </span>
            </h3>
            <Chart
              label={`${SPLITS[split]} ${noun} against ${xAxis.name}. ${points
                .filter(({ mark }) => !isCrowded || mark === "kept")
                .map(describePoint)
                .join("; ")}.`}
              xAxis={xAxis}
              yAxis={yAxis}
            >
              {(x, y) => (
                <>
                  <rect
                    class="final-test"
                    x={x(searched)}
                    width={x(end) - x(searched)}
                    y={y(yAxis.high)}
                    height={y(yAxis.low) - y(yAxis.high)}
                  />
                  <path
                    class="band"
                    d={points
                      .map(({ at, before }, index) => {
                        const from = x(points[index - 1]?.at ?? 0);
                        return `M${from} ${y(before + band)}H${x(at)}V${y(before - band)}H${from}Z`;
                      })
                      .join("")}
                  />
                  <path
                    class="rug"
                    d={races.map(({ at }) => `M${x(at)} ${y(yAxis.low)}v${RUG_HEIGHT}`).join("")}
                  />
                  <path class="path" d={keptPath(points, searched, x, y)} />
                  {points.map((point) => (
                    <g transform={`translate(${x(point.at)} ${y(point.rate)})`}>
                      <title>{describePoint(point)}</title>
                      {MARKS[point.mark]}
                    </g>
                  ))}
                </>
              )}
            </Chart>
          </div>
        ))}
      </div>
      <p class="legend">
        {used.map(([name, mark]) => (
          <Key name={name}>{mark}</Key>
        ))}
        {races.length > 0 && (
          <Key name="lost its race, so has no score">
            <path class="rug" d="M0 -5V5" />
          </Key>
        )}
        {end > searched && (
          <Key name="final test">
            <rect class="final-test" x="-8" y="-8" width="16" height="16" />
          </Key>
        )}
      </p>
      <p class="hint">
        {better}The line follows the scores that won, which flatter the kept version. The band is the noise
        about the version that a step was compared with.
      </p>
    </>
  );
}
