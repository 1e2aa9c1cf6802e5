import type { RunState, SweepReport, VariantComparison, VariantSummary } from "@evalfarm/protocol";
import { changeWithInterval, describeLeftOut, rateWithInterval } from "@evalfarm/decision/figures";
import { pluralize, dollars, pValue } from "@evalfarm/util";
import { findingLine } from "./health-report.ts";
import { regradeSentence, regradeTables } from "./regrade.ts";
import { COMPARISON_TONES, type Report, type Table } from "./report.ts";
import { spendTables } from "./spend.ts";
import { comparisonVerdict, sweepVerdict } from "./verdicts.ts";

/** The attempts that an unfinished run has assessed need not be like the rest, so they give no rate. */
function unfinishedRate({ left_out }: VariantSummary): string {
  return left_out ? `none yet (${describeLeftOut(left_out)})` : "none yet";
}

function variantTable(variants: readonly VariantSummary[], isComplete: boolean): Table {
  const priced = variants.some((variant) => variant.cost_usd !== null);
  return {
    caption: "Variants",
    header: [
      "variant",
      "pass rate (95% interval)",
      "cases",
      "attempts",
      "passed",
      "failed",
      "unassessed",
      ...(priced ? ["cost"] : []),
    ],
    rows: variants.map((variant) => [
      variant.name,
      isComplete ? rateWithInterval(variant) : unfinishedRate(variant),
      ...[variant.cases, variant.attempts, variant.passed, variant.failed, variant.unassessed].map(String),
      ...(priced ? [dollars(variant.cost_usd)] : []),
    ]),
  };
}

function comparisonTable(comparisons: readonly VariantComparison[]): Table {
  return {
    caption: "Comparisons, case by case",
    header: ["variant", "against", "change (95% interval)", "rose / fell", "verdict (two-sided, corrected)"],
    rows: comparisons.map((comparison) => [
      comparison.variant,
      comparison.baseline_variant,
      changeWithInterval(comparison),
      `${comparison.rose} / ${comparison.fell}`,
      `${comparisonVerdict(comparison)} (${pValue(comparison.p_adjusted)})`,
    ]),
    tones: comparisons.map(({ verdict }) => COMPARISON_TONES[verdict]),
  };
}

export function sweepTables({ variants, comparisons }: SweepReport, status: RunState["status"]): Table[] {
  return [
    variantTable(variants, status === "complete"),
    ...(comparisons.length > 0 ? [comparisonTable(comparisons)] : []),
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
