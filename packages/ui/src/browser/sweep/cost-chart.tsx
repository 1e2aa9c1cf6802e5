import type { Interval } from "@evalfarm/protocol";
import { rateNoun, scoreOf } from "@evalfarm/decision/figures";
import type { JSX } from "preact";
import type { PageVariant } from "../../pages/page.ts";
import { briefRate } from "../../verdicts.ts";
import { CasesLink } from "../cases/links.tsx";
import { axisOver, rateAxis } from "../parts/axis.ts";
import { Section } from "../parts/basics.tsx";
import { Chart } from "../parts/chart.tsx";
import { capitalised } from "../parts/format.ts";
import { usePages } from "../parts/pager.tsx";
import { frontierOf } from "./frontier.ts";

const KEYS_PER_PAGE = 12;
/** A point's label moves to its left if the next point is nearer than this many pixels. */
const LABEL_ROOM = 24;
const LABEL_LEFT = { x: -7, y: -7, "text-anchor": "end" };
const LABEL_RIGHT = { x: 7, y: 16, "text-anchor": "start" };

function dollars(amount: number): string {
  return `$${amount.toLocaleString("en-US", { maximumSignificantDigits: 3 })}`;
}

interface PlotPoint {
  name: string;
  /** Its label in the plot. */
  number: number;
  cost: number;
  rate: number;
  interval?: Interval;
}

interface FrontierPlotProps {
  /** What the rates are. */
  noun: string;
  /** Cheapest first, like `frontier`. */
  points: readonly PlotPoint[];
  frontier: readonly PlotPoint[];
  costName: string;
  price(this: void, cost: number): string;
}

export function FrontierPlot({ noun, points, frontier, costName, price }: FrontierPlotProps): JSX.Element {
  return (
    <Chart
      label={`${capitalised(noun)} against cost. On the frontier: ${frontier.map(({ name }) => name).join("; ")}.`}
      xAxis={{ ...axisOver(0, (points.at(-1)?.cost || 1) * 1.05, 4, price), name: costName }}
      yAxis={rateAxis(points.flatMap(({ interval, rate }) => interval ?? rate))}
    >
      {(x, y) => (
        <>
          <polyline
            class="path"
            points={frontier.map(({ cost, rate }) => `${x(cost)},${y(rate)}`).join(" ")}
          />
          {points.map(
            ({ cost, interval }) =>
              interval && (
                <line class="whisker" x1={x(cost)} x2={x(cost)} y1={y(interval[0])} y2={y(interval[1])} />
              ),
          )}
          {points.map((point, index) => {
            const next = points[index + 1];
            const isCrowded =
              next && Math.hypot(x(next.cost) - x(point.cost), y(next.rate) - y(point.rate)) < LABEL_ROOM;
            return (
              <g
                class={frontier.includes(point) ? "solid" : "hollow"}
                transform={`translate(${x(point.cost)} ${y(point.rate)})`}
              >
                <title>{point.name}</title>
                <circle r="5" />
                <text {...(isCrowded ? LABEL_LEFT : LABEL_RIGHT)}>{point.number}</text>
              </g>
            );
          })}
        </>
      )}
    </Chart>
  );
}

/** Renders nothing unless two variants have a cost. */
export function CostChart({ variants }: { variants: readonly PageVariant[] }): JSX.Element | null {
  const points = variants
    .flatMap((variant) => {
      const { name, cost_usd, attempts } = variant;
      const { mean: rate, interval } = scoreOf(variant);
      if (cost_usd === null || rate === null || interval === null) return [];
      return { name, cost: (1000 * cost_usd) / attempts, rate, interval, text: briefRate(variant) };
    })
    .sort((a, b) => a.cost - b.cost)
    .map((point, index) => ({ ...point, number: index + 1 }));
  const { shown, pager } = usePages(points, KEYS_PER_PAGE, "variants");
  const maxCost = points.at(-1)?.cost ?? 0;
  if (points.length < 2 || maxCost === 0) return null;
  const frontier = frontierOf(points);
  const kindOf = (point: (typeof points)[number]): string => (frontier.includes(point) ? "solid" : "hollow");
  return (
    <Section
      title="Score against cost"
      hint="The line joins the frontier: variants that no other beats for the same money. The bars are 95% intervals."
    >
      <div class="sides keyed">
        <FrontierPlot
          noun={rateNoun(variants)}
          points={points}
          frontier={frontier}
          costName="cost of 1,000 attempts"
          price={dollars}
        />
        <div>
          <ul class="key">
            {shown.map((point) => (
              <li>
                <span class={`dot ${kindOf(point)}`}>{point.number}</span>
                <span>
                  <CasesLink to={{ column: point.name }}>{point.name}</CasesLink>
                  <span class="hint under">
                    {point.text} for {dollars(point.cost)}
                    {frontier.includes(point) && ", on the frontier"}
                  </span>
                </span>
              </li>
            ))}
          </ul>
          {pager}
        </div>
      </div>
    </Section>
  );
}
