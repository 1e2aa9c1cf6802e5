import type { Rate } from "@evalfarm/protocol";
import { describeLeftOut } from "@evalfarm/decision/figures";
import { percent } from "@evalfarm/util";
import type { JSX } from "preact";
import type { CaseFilter } from "./filter.ts";
import { CasesLink } from "./links.tsx";
import type { TableColumn } from "../parts/data-table.tsx";

/** Draws the interval on a scale of 0% to 100%. Hidden from screen readers, since the text beside it says the same. */
function IntervalBar({ at, low, high }: Record<"at" | "low" | "high", number>): JSX.Element {
  return (
    <svg class="interval" aria-hidden="true">
      <line class="track" x1="0" x2="100%" y1="50%" y2="50%" />
      <line class="span" x1={percent(low)} x2={percent(high)} y1="50%" y2="50%" />
      <circle cx={percent(at)} cy="50%" r="4" />
    </svg>
  );
}

/** A pass rate with its interval, linked to the cases behind it. */
export function RateCell({ rate, to, bar }: { rate: Rate; to: CaseFilter; bar?: boolean }): JSX.Element {
  const { pass_rate, interval_95, left_out } = rate;
  if (pass_rate === null || interval_95 === null) return <CasesLink to={to}>not assessed</CasesLink>;
  const [low, high] = interval_95;
  return (
    <>
      {" "}
      <span class="rate">
        <CasesLink to={to}>{percent(pass_rate)}</CasesLink>
        <span class="hint">
          {percent(low)} to {percent(high)}
        </span>
        {bar && <IntervalBar at={pass_rate} low={low} high={high} />}
      </span>
      {left_out && <div class="hint">{describeLeftOut(left_out)}</div>}
    </>
  );
}

export const RATE_COLUMN: TableColumn<Rate & { name: string }> = {
  name: "Pass rate (95% interval)",
  cell: (row) => <RateCell rate={row} to={{ column: row.name }} bar />,
};
