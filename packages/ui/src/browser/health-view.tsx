import { formatCount, percent } from "@evalfarm/util";
import type { JSX } from "preact";
import { chanceAtLargestK } from "../health-report.ts";
import type { HealthBody } from "../pages/page.ts";
import { CountLink } from "./cases/links.tsx";
import { Section } from "./parts/basics.tsx";
import { DataTable } from "./parts/data-table.tsx";
import { RateCell } from "./cases/rate-cell.tsx";

export function HealthView({ runs }: HealthBody): JSX.Element {
  return (
    <Section title="Results">
      <DataTable
        name="Results"
        noun="results"
        rows={runs}
        columns={[
          { name: "Result", cell: ({ name }) => name },
          {
            name: "Pass rate (95% interval)",
            cell: (run) => <RateCell rate={run} to={{ column: run.name }} />,
          },
          { name: "Cases", kind: "figure", cell: ({ cases }) => formatCount(cases) },
          {
            name: "Checks passed",
            kind: "figure",
            cell: ({ name, checks }) => (
              <CountLink count={checks.passed} to={{ column: name, show: "passing" }} />
            ),
          },
          {
            name: "Checks failed",
            kind: "figure",
            cell: ({ name, checks }) => (
              <CountLink count={checks.failed} to={{ column: name, show: "failing" }} />
            ),
          },
          {
            name: "Checks unassessed",
            kind: "figure",
            cell: ({ name, checks }) => (
              <CountLink count={checks.unassessed} to={{ column: name, show: "unassessed" }} />
            ),
          },
          {
            name: "Resolvable change",
            kind: "figure",
            cell: ({ resolvable_change }) =>
              resolvable_change === null ? "unknown" : percent(resolvable_change),
          },
          { name: "pass@k", kind: "figure", cell: ({ pass_at_k }) => chanceAtLargestK(pass_at_k) },
          { name: "pass^k", kind: "figure", cell: ({ pass_hat_k }) => chanceAtLargestK(pass_hat_k) },
        ]}
      />
    </Section>
  );
}
