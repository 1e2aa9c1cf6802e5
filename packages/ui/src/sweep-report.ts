import type { RunState, SweepReport, VariantSummary } from "@evalfarm/protocol";
import { changeWithInterval, describeLeftOut, rateWithInterval } from "@evalfarm/decision/figures";
import { pluralize, dollars, pValue } from "@evalfarm/util";
import { findingLine } from "./health-report.ts";
import { regradeSentence, regradeTables } from "./regrade.ts";
import { COMPARISON_TONES, nonEmpty, tableOf, type Report, type Table } from "./report.ts";
import { spendTables } from "./spend.ts";
import { comparisonVerdict, sweepVerdict } from "./verdicts.ts";

/** An unfinished run shows no pass rate, since its attempts so far may not be representative. */
function unfinishedRate({ left_out }: VariantSummary): string {
  return left_out ? `none yet (${describeLeftOut(left_out)})` : "none yet";
}

export function sweepTables({ variants, comparisons }: SweepReport, status: RunState["status"]): Table[] {
  const rates = tableOf("Variants", variants, {
    variant: ({ name }) => name,
    "pass rate (95% interval)": status === "complete" ? rateWithInterval : unfinishedRate,
    cases: ({ cases }) => cases,
    attempts: ({ attempts }) => attempts,
    passed: ({ passed }) => passed,
    failed: ({ failed }) => failed,
    unassessed: ({ unassessed }) => unassessed,
    cost: variants.some(({ cost_usd }) => cost_usd !== null) && (({ cost_usd }) => dollars(cost_usd)),
  });
  const changes = tableOf("Comparisons, case by case", comparisons, {
    variant: ({ variant }) => variant,
    against: ({ baseline_variant }) => baseline_variant,
    "change (95% interval)": changeWithInterval,
    "rose / fell": ({ rose, fell }) => `${rose} / ${fell}`,
    "verdict (two-sided, corrected)": (row) => `${comparisonVerdict(row)} (${pValue(row.p_adjusted)})`,
  });
  return [
    rates,
    ...nonEmpty({ ...changes, tones: comparisons.map(({ verdict }) => COMPARISON_TONES[verdict]) }),
  ];
}

export function sweepReport({ status, error, sweep, regrade, spend, notices }: RunState): Report {
  const { variants = [], comparisons = [], findings = [] } = sweep ?? {};
  const attempts = variants.reduce((total, variant) => total + variant.attempts, 0);
  const size = `${pluralize(attempts, "attempt")} over ${pluralize(variants.length, "variant")}`;
  return {
    title: regrade ? "Regrade" : "Sweep",
    headline:
      status === "complete"
        ? `${sweepVerdict(variants, comparisons).sentence} ${size}.${regrade ? ` ${regradeSentence(regrade)}` : ""}`
        : `Not complete (${status}): ${size} so far. ${error ?? ""}`.trim(),
    tables: [
      ...(regrade ? regradeTables(regrade) : []),
      ...(sweep ? sweepTables(sweep, status) : []),
      ...spendTables(spend),
    ],
    notes: [...findings.map(findingLine), ...notices],
  };
}
