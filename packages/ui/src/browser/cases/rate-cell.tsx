import type { Measure, Rate, Slice } from "@evalfarm/protocol";
import {
  describeLeftOut,
  formatMeasure,
  formatPassRate,
  hasOwnScore,
  rateNoun,
  scoreOf,
} from "@evalfarm/decision/figures";
import { percent } from "@evalfarm/util";
import type { JSX } from "preact";
import type { CaseFilter } from "./filter.ts";
import { CasesLink } from "./links.tsx";
import type { TableColumn } from "../parts/data-table.tsx";
import { capitalised } from "../parts/format.ts";

/** Draws the interval on a scale of 0% to 100%. Hidden from screen readers, since the text beside it says the same. */
export function IntervalBar({ at, low, high }: Record<"at" | "low" | "high", number>): JSX.Element {
  return (
    <svg class="interval" aria-hidden="true">
      <line class="track" x1="0" x2="100%" y1="50%" y2="50%" />
      <line class="span" x1={percent(low)} x2={percent(high)} y1="50%" y2="50%" />
      <circle cx={percent(at)} cy="50%" r="4" />
    </svg>
  );
}

interface SliceCellProps {
  kind: Measure["kind"];
  slice: Omit<Slice, "cases">;
  to: CaseFilter;
  bar?: boolean;
}

/** A mean with its interval, linked to the attempts behind it. */
export function SliceCell({
  kind,
  slice: { name, mean, interval_95 },
  to,
  bar,
}: SliceCellProps): JSX.Element {
  const format = (value: number): string => formatMeasure({ kind, name }, value);
  return (
    <>
      {" "}
      <span class="rate">
        <CasesLink to={to}>{format(mean)}</CasesLink>
        <span class="hint">{interval_95?.map(format).join(" to ")}</span>
        {bar && interval_95 && kind !== "metric" && (
          <IntervalBar at={mean} low={interval_95[0]} high={interval_95[1]} />
        )}
      </span>
    </>
  );
}

/** A score, and the pass rate under it if that differs. */
export function RateCell({ rate, to, bar }: { rate: Rate; to: CaseFilter; bar?: boolean }): JSX.Element {
  const { mean, interval } = scoreOf(rate);
  if (mean === null || interval === null) {
    return <CasesLink to={to}>not assessed</CasesLink>;
  }
  return (
    <>
      <SliceCell kind="check" slice={{ name: "score", mean, interval_95: interval }} to={to} bar={bar} />
      {hasOwnScore(rate) && <div class="hint aside">pass rate {formatPassRate(rate)}</div>}
      {rate.left_out && <div class="hint">{describeLeftOut(rate.left_out)}</div>}
    </>
  );
}

export function rateColumn(rows: readonly Rate[]): TableColumn<Rate & { name: string }> {
  return {
    name: `${capitalised(rateNoun(rows))} (95% interval)`,
    cell: (row) => <RateCell rate={row} to={{ column: row.name }} bar />,
  };
}
