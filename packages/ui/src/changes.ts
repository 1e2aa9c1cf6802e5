import type { Change, CostChange, Headline } from "@evalfarm/protocol";
import {
  changeWithInterval,
  formatPassRate,
  rateNoun,
  rateWithInterval,
  splitNames,
} from "@evalfarm/decision/figures";
import { formatCount, percent, pluralize } from "@evalfarm/util";
import { tableOf, type Table } from "./report.ts";

/**
 * A row for each set of cases that was compared.
 * @param isNamed whether to name even a plain pass rate, as beside a metric.
 */
export function changeTable(
  caption: string,
  [subject, earlier, later]: readonly [subject: string, earlier: string, later: string],
  changes: Readonly<Record<string, Change | null | undefined>>,
  isNamed = false,
): Table {
  const rows = Object.entries(changes).flatMap(([name, change]) => (change ? { ...change, name } : []));
  const isScored = rateNoun(rows) === "score";
  return tableOf(caption, rows, {
    [subject]: ({ name }) => name,
    cases: ({ cases }) => cases,
    [`${earlier}${isScored || isNamed ? ` ${rateNoun(rows)}` : ""} (95% interval)`]: ({ baseline }) =>
      rateWithInterval(baseline),
    [later]: rateWithInterval,
    change: changeWithInterval,
    "rose / fell": ({ rose, fell }) => `${rose} / ${fell}`,
    "pass rate": isScored && ((row) => `${formatPassRate(row.baseline)} to ${formatPassRate(row)}`),
  });
}

/** The cases that a recommendation is based on, as in "40 sealed cases, on new attempts". */
export function describeBasis({ cases, splits, measurement }: Headline): string {
  return `${pluralize(cases, `${splitNames(splits)} case`)}${measurement === null ? "" : ", on new attempts"}`;
}

export function formatCost(metric: CostChange["metric"], amount: number): string {
  if (metric === "cost") return `$${Number(amount.toPrecision(3))}`;
  return `${formatCount(Math.round(amount))} ${metric === "tokens" ? "tokens" : "ms"}`;
}

/** A sentence on the change in cost, or none if the cost is unknown. */
export function describeCost(cost: CostChange | null, earlier = "at the baseline"): string[] {
  if (!cost) {
    return [];
  }
  const { metric, baseline_mean, current_mean, ratio, ratio_interval_95 } = cost;
  const [before, after] = [baseline_mean, current_mean].map((mean) => formatCost(metric, mean));
  const isSaving = ratio < 1;
  const share = (factor: number): string => percent(isSaving ? 1 - factor : factor - 1);
  const ends = isSaving ? ratio_interval_95?.toReversed() : ratio_interval_95;
  const interval = ends ? ` (95% interval ${ends.map(share).join(" to ")})` : "";
  const change = ratio === 1 ? "" : `: a ${isSaving ? "saving" : "rise"} of ${share(ratio)}${interval}`;
  return [
    `An attempt took ${before} on average ${earlier}, and takes ${after} now (${ratio.toFixed(2)}×)${change}.`,
  ];
}
