import { dollars, pValue } from "@evalfarm/util";
import type { JSX } from "preact";
import type { PageVariant, SweepBody } from "../../pages/page.ts";
import { COMPARISON_TONES } from "../../report.ts";
import { comparisonVerdict } from "../../verdicts.ts";
import type { CaseFilter } from "../cases/filter.ts";
import { CountLink } from "../cases/links.tsx";
import { Badge, VariantName, Section } from "../parts/basics.tsx";
import { CHANGE_COLUMNS } from "../cases/change-table.tsx";
import { type TableColumn, DataTable } from "../parts/data-table.tsx";
import { RateCell } from "../cases/rate-cell.tsx";
import { milliseconds } from "../parts/format.ts";
import { CostChart } from "./cost-chart.tsx";
import { MatrixView } from "./matrix-view.tsx";

function countColumn(
  name: string,
  show: CaseFilter["show"],
  count: (variant: PageVariant) => number,
): TableColumn<PageVariant> {
  return {
    name,
    kind: "figure",
    cell: (variant) => <CountLink count={count(variant)} to={{ column: variant.name, show }} />,
  };
}

function Variants({ variants }: Pick<SweepBody, "variants">): JSX.Element {
  return (
    <Section
      title="Variants"
      hint="Counts are of attempts. Mishaps are the app's crashes, timeouts and caps, and are among the failed."
    >
      <DataTable
        name="Variants"
        noun="variants"
        rows={variants}
        columns={[
          { name: "Variant", cell: ({ name }) => <VariantName name={name} /> },
          {
            name: "Pass rate (95% interval)",
            cell: (variant) => <RateCell rate={variant} to={{ column: variant.name }} />,
          },
          countColumn("Passed", "passing", ({ passed }) => passed),
          countColumn("Failed", "failing", ({ failed }) => failed),
          countColumn("Mishaps", "mishaps", ({ failed, statuses }) => failed - (statuses.failed ?? 0)),
          countColumn("Truncated", "truncated", ({ truncated }) => truncated),
          variants.some(({ unassessed }) => unassessed > 0) &&
            countColumn("Unassessed", "unassessed", ({ unassessed }) => unassessed),
          { name: "Median time", kind: "figure", cell: ({ median_ms }) => milliseconds(median_ms) },
          { name: "p95 time", kind: "figure", cell: ({ p95_ms }) => milliseconds(p95_ms) },
          variants.some(({ cost_usd }) => cost_usd !== null) && {
            name: "Cost",
            kind: "figure",
            cell: ({ cost_usd }) => dollars(cost_usd),
          },
        ]}
      />
    </Section>
  );
}

function Comparisons({ comparisons }: Pick<SweepBody, "comparisons">): JSX.Element {
  const rows = comparisons.map((change) => ({
    ...change,
    change,
    columns: { earlier: change.baseline_variant, later: change.variant },
  }));
  return (
    <Section
      title="Comparisons"
      hint="Case by case. Each p is two-sided, and corrected for the number of comparisons."
    >
      <DataTable<(typeof rows)[number]>
        name="Comparisons"
        noun="comparisons"
        rows={rows}
        columns={[
          { name: "Variant", cell: ({ variant }) => <VariantName name={variant} /> },
          {
            name: "Against",
            kind: "prose",
            cell: ({ baseline_variant }) => <VariantName name={baseline_variant} />,
          },
          ...CHANGE_COLUMNS,
          {
            name: "Verdict",
            cell: (row) => (
              <>
                <Badge tone={COMPARISON_TONES[row.verdict]}>{comparisonVerdict(row)}</Badge>{" "}
                <span class="hint">{pValue(row.p_adjusted)}</span>
              </>
            ),
          },
        ]}
      />
    </Section>
  );
}

export function SweepView({ variants, comparisons }: SweepBody): JSX.Element {
  return (
    <>
      <Variants variants={variants} />
      <CostChart variants={variants} />
      <MatrixView variants={variants} />
      {comparisons.length > 0 && <Comparisons comparisons={comparisons} />}
    </>
  );
}
