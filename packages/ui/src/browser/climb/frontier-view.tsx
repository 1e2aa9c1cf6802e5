import { percent } from "@evalfarm/util";
import type { JSX } from "preact";
import { formatCost } from "../../changes.ts";
import { nameOfVersion } from "../../climb-steps.ts";
import type { Frontier } from "../../climb-story.ts";
import { CasesLink } from "../cases/links.tsx";
import { Section, VariantName } from "../parts/basics.tsx";
import { DataTable } from "../parts/data-table.tsx";
import { capitalised } from "../parts/format.ts";
import { FrontierPlot } from "../sweep/cost-chart.tsx";

interface FrontierViewProps extends Frontier {
  columnOf(this: void, version: string): string;
}

export function FrontierView({ metric, points, columnOf }: FrontierViewProps): JSX.Element {
  const rows = points.map((point, index) => ({
    ...point,
    name: `${point.variant}, ${nameOfVersion(point.version)}`,
    number: index + 1,
    rate: point.score,
  }));
  const price = (amount: number): string => formatCost(metric, amount);
  return (
    <Section
      title="Frontier"
      hint="The line joins the versions that no other beats for the same cost. Scores are the search's, on the tuning and held-out cases together."
    >
      <div class="sides frontier">
        <FrontierPlot
          noun="score"
          points={rows}
          frontier={rows.filter(({ on_frontier }) => on_frontier)}
          costName={`${metric} per attempt`}
          price={price}
        />
        <div>
          <DataTable
            name="Frontier"
            noun="versions"
            rows={rows}
            pageSize={12}
            columns={[
              {
                name: "Variant",
                cell: ({ number, variant, version, on_frontier, remarks }) => (
                  <span class="numbered">
                    <span class={`dot ${on_frontier ? "solid" : "hollow"}`}>{number}</span>
                    <span class="name">
                      <VariantName name={variant} />
                      <span class="hint under">{[nameOfVersion(version), ...remarks].join(", ")}</span>
                    </span>
                  </span>
                ),
              },
              {
                name: "Score",
                kind: "figure",
                cell: ({ version, score }) => (
                  <CasesLink to={{ column: columnOf(version) }}>{percent(score)}</CasesLink>
                ),
              },
              { name: `${capitalised(metric)} per attempt`, kind: "figure", cell: ({ cost }) => price(cost) },
            ]}
          />
        </div>
      </div>
    </Section>
  );
}
