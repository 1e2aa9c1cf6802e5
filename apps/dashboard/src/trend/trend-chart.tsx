import type { TrendPoint } from "@evalfarm/protocol";
import { Chart, type Scale, rateAxis } from "@evalfarm/ui/browser";
import type { JSX, TargetedMouseEvent } from "preact";
import { shortId } from "../run-facts.tsx";
import type { Fall, TrendHistory } from "./history.ts";

const TICKS = 4;
/** With more runs, their dots would run together. */
const MAX_DOTS = 80;

function boundsOf({ score, interval_95 }: TrendPoint): [low: number, high: number] {
  return interval_95 ?? [score, score];
}

interface TrendChartProps {
  label: string;
  history: TrendHistory;
  falls: readonly Fall[];
  /** The index of a run. */
  selected: number;
  onPoint(this: void, index: number): void;
  onOpen(this: void, index: number): void;
}

/** Each variant's score by run, in a band of its 95% intervals. */
export function TrendChart({
  label,
  history,
  falls,
  selected,
  onPoint,
  onOpen,
}: TrendChartProps): JSX.Element {
  const { runs, series } = history;
  const last = runs.length - 1;
  const indexes = new Map(runs.map(({ run }, index) => [run, index]));
  const ticked = new Set(Array.from({ length: TICKS }, (_, tick) => Math.round((tick * last) / (TICKS - 1))));
  const ticks = runs.flatMap(({ commit, run }, value) =>
    ticked.has(value) ? { value, text: commit?.slice(0, 7) ?? shortId(run) } : [],
  );
  const name = `${runs.some(({ commit }) => commit) ? "Commit" : "Run"}, oldest first`;
  const yAxis = rateAxis(series.flatMap(({ line, others }) => [...line, ...others].flatMap(boundsOf)));

  const draw = (x: Scale, y: Scale): JSX.Element => {
    const xOf = ({ run }: TrendPoint): number => x(indexes.get(run) ?? 0);
    const through = (points: TrendPoint[], valueOf: (point: TrendPoint) => number): string =>
      points.map((point) => `${xOf(point).toFixed(1)},${y(valueOf(point)).toFixed(1)}`).join(" ");
    const dot = (point: TrendPoint, kind: string, radius: number): JSX.Element => (
      <circle class={kind} cx={xOf(point)} cy={y(point.score)} r={radius} />
    );
    const whisker = (point: TrendPoint): JSX.Element => {
      const [low, high] = boundsOf(point).map(y);
      return <line x1={xOf(point)} x2={xOf(point)} y1={low} y2={high} />;
    };
    const indexAt = ({ currentTarget, clientX }: TargetedMouseEvent<SVGRectElement>): number => {
      const { left, width } = currentTarget.getBoundingClientRect();
      return Math.min(last, Math.max(0, Math.round(((clientX - left) / width) * last)));
    };
    const [top, bottom] = [y(yAxis.high), y(yAxis.low)];
    const isSparse = runs.length <= MAX_DOTS;
    return (
      <>
        {series.map(({ line, others }, colour) => (
          <g class={`series series-${colour}`}>
            <polygon
              points={`${through(line, (point) => boundsOf(point)[1])} ${through(line.toReversed(), (point) => boundsOf(point)[0])}`}
            />
            <polyline points={through(line, ({ score }) => score)} />
            {isSparse && [...line, ...others].map(whisker)}
            {isSparse && line.map((point) => dot(point, "", 3))}
            {others.map((point) => dot(point, "other", isSparse ? 3 : 1.5))}
          </g>
        ))}
        {falls.map(({ after }) => dot(after, "fall", 6))}
        <line class="whisker" x1={x(selected)} x2={x(selected)} y1={top} y2={bottom} />
        <rect
          class="target"
          x={x(0)}
          y={top}
          width={x(last) - x(0)}
          height={bottom - top}
          onPointerMove={(event) => onPoint(indexAt(event))}
          onClick={(event) => onOpen(indexAt(event))}
        />
      </>
    );
  };
  return (
    <Chart label={label} xAxis={{ low: 0, high: last, ticks, name }} yAxis={yAxis}>
      {draw}
    </Chart>
  );
}
