import { formatCount } from "@evalfarm/util";
import type { JSX } from "preact";
import { chanceAtLargestK, formatResolvable } from "../health-report.ts";
import type { HealthBody } from "../pages/page.ts";
import type { RunHealth } from "@evalfarm/protocol";
import { countColumn } from "./cases/links.tsx";
import { rateColumn } from "./cases/rate-cell.tsx";
import { type TableColumn, TableSection } from "./parts/data-table.tsx";

const COLUMNS: readonly TableColumn<RunHealth>[] = [
  { name: "Cases", kind: "figure", cell: ({ cases }) => formatCount(cases) },
  countColumn("Checks passed", "passing_check", ({ checks }) => checks.passed),
  countColumn("Checks failed", "failing", ({ checks }) => checks.failed),
  countColumn("Checks unassessed", "unassessed_check", ({ checks }) => checks.unassessed),
  { name: "Resolvable change", kind: "figure", cell: formatResolvable },
  { name: "pass@k", kind: "figure", cell: ({ pass_at_k }) => chanceAtLargestK(pass_at_k) },
  { name: "pass^k", kind: "figure", cell: ({ pass_hat_k }) => chanceAtLargestK(pass_hat_k) },
];

export function HealthView({ runs }: HealthBody): JSX.Element {
  return (
    <TableSection<RunHealth>
      name="Results"
      noun="results"
      rows={runs}
      columns={[{ name: "Result", cell: ({ name }) => name }, rateColumn(runs), ...COLUMNS]}
    />
  );
}
