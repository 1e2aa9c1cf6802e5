import { rateNoun } from "@evalfarm/decision/figures";
import { dollars, pValue } from "@evalfarm/util";
import type { JSX } from "preact";
import type { Page, PageVariant, SweepBody } from "../../pages/page.ts";
import { COMPARISON_TONES } from "../../report.ts";
import { comparisonVerdict } from "../../verdicts.ts";
import { Badge, VariantName } from "../parts/basics.tsx";
import { CHANGE_COLUMNS } from "../cases/change-table.tsx";
import { milliseconds } from "../parts/format.ts";
import { CostChart } from "./cost-chart.tsx";
import { MatrixView } from "./matrix-view.tsx";
import type { VariantComparison } from "@evalfarm/protocol";
import { countColumn } from "../cases/links.tsx";
import { rateColumn } from "../cases/rate-cell.tsx";
import { TableSection } from "../parts/data-table.tsx";

type SweepViewProps = SweepBody & Pick<Page, "isPartial">;

function Variants({ variants, isPartial }: Omit<SweepViewProps, "kind" | "comparisons">): JSX.Element {
  return (
    <TableSection<PageVariant>
      name="Variants"
      hint={`Counts are of attempts. App failures are crashes, timeouts and exceeded caps or limits, and count as failed.${isPartial ? " More figures are being counted." : ""}`}
      noun="variants"
      rows={variants}
      columns={[
        { name: "Variant", cell: ({ name }) => <VariantName name={name} /> },
        rateColumn(variants),
        countColumn("Passed", "passing", ({ passed }) => passed),
        countColumn("Failed", "failing", ({ failed }) => failed),
        countColumn("App failures", "mishaps", ({ failed, statuses }) => failed - (statuses.failed ?? 0)),
        !isPartial && countColumn("Truncated", "truncated", ({ truncated }) => truncated),
        variants.some(({ unassessed }) => unassessed > 0) &&
          countColumn("Unassessed", "unassessed", ({ unassessed }) => unassessed),
        !isPartial && {
          name: "Median time",
          kind: "figure",
          cell: ({ median_ms }) => milliseconds(median_ms),
        },
        !isPartial && { name: "p95 time", kind: "figure", cell: ({ p95_ms }) => milliseconds(p95_ms) },
        variants.some(({ cost_usd }) => cost_usd !== null) && {
          name: "Cost",
          kind: "figure",
          cell: ({ cost_usd }) => dollars(cost_usd),
        },
      ]}
    />
  );
}

function ComparisonVerdict(comparison: VariantComparison): JSX.Element {
  return (
    <>
      <Badge tone={COMPARISON_TONES[comparison.verdict]}>{comparisonVerdict(comparison)}</Badge>{" "}
      <span class="hint">{pValue(comparison.p_adjusted)}</span>
    </>
  );
}

function Comparisons({ comparisons }: Pick<SweepBody, "comparisons">): JSX.Element {
  const rows = comparisons.map((change) => ({
    change,
    columns: { earlier: change.baseline_variant, later: change.variant },
  }));
  return (
    <TableSection<(typeof rows)[number]>
      name="Comparisons"
      hint={`${rateNoun(comparisons) === "score" ? "Scores, case" : "Case"} by case. Each p is two-sided, and corrected for the number of comparisons.`}
      noun="comparisons"
      rows={rows}
      columns={[
        { name: "Variant", cell: ({ columns }) => <VariantName name={columns.later} /> },
        { name: "Against", kind: "prose", cell: ({ columns }) => <VariantName name={columns.earlier} /> },
        ...CHANGE_COLUMNS,
        { name: "Verdict", cell: ({ change }) => <ComparisonVerdict {...change} /> },
      ]}
    />
  );
}

export function SweepView({ variants, comparisons, isPartial }: SweepViewProps): JSX.Element {
  return (
    <>
      <Variants variants={variants} isPartial={isPartial} />
      <CostChart variants={variants} />
      <MatrixView variants={variants} />
      {comparisons.length > 0 && <Comparisons comparisons={comparisons} />}
    </>
  );
}
