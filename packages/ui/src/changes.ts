import type { Change, CostChange, Headline } from "@evalfarm/protocol";
import { changeWithInterval, rateWithInterval, splitNames } from "@evalfarm/decision/figures";
import { pluralize } from "@evalfarm/util";
import type { Table } from "./report.ts";

/** A row for each set of cases that was compared. */
export function changeTable(
  caption: string,
  later: string,
  changes: Readonly<Record<string, Change | null | undefined>>,
): Table {
  const row = (name: string, change: Change): string[] => [
    name,
    String(change.cases),
    rateWithInterval(change.baseline),
    rateWithInterval(change),
    changeWithInterval(change),
    `${change.rose} / ${change.fell}`,
  ];
  return {
    caption,
    header: ["split", "cases", "baseline (95% interval)", later, "change", "rose / fell"],
    rows: Object.entries(changes).flatMap(([name, change]) => (change ? [row(name, change)] : [])),
  };
}

/** What a recommendation rests on, as in "40 sealed cases, measured afresh". */
export function describeBasis({ cases, splits, measurement }: Headline): string {
  return `${pluralize(cases, `${splitNames(splits)} case`)}${measurement === null ? "" : ", measured afresh"}`;
}

export function describeCost(
  { metric, baseline_mean, current_mean, ratio }: CostChange,
  earlier = "at the baseline",
): string {
  const amount = (mean: number): string =>
    metric === "cost"
      ? `$${Number(mean.toPrecision(3))}`
      : `${Math.round(mean)} ${metric === "tokens" ? "tokens" : "ms"}`;
  return `An attempt took ${amount(baseline_mean)} on average ${earlier}, and takes ${amount(current_mean)} now (${ratio.toFixed(2)}×).`;
}
