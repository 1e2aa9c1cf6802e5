import type { Change, Split } from "@evalfarm/protocol";
import { changeWithInterval, splitNames } from "@evalfarm/decision/figures";
import { formatCount } from "@evalfarm/util";
import type { JSX } from "preact";
import type { Pairing } from "../../pages/page.ts";
import type { CaseFilter } from "../cases/filter.ts";
import { CountLink } from "../cases/links.tsx";
import { type Column, Grid } from "./grid.tsx";
import { RateCell } from "./rate.tsx";

export interface ChangeRow {
  change: Change;
  columns: Pairing;
  split?: Split;
}

function filterOf({ columns, split }: ChangeRow): CaseFilter {
  return { column: columns.later, against: columns.earlier, split };
}

export const MOVEMENT_COLUMNS: readonly Column<ChangeRow>[] = [
  { name: "Change (95% interval)", cell: ({ change }) => changeWithInterval(change) },
  ...(["rose", "fell"] as const).map((show): Column<ChangeRow> => ({
    name: `Cases that ${show}`,
    kind: "figure",
    cell: (row) => <CountLink count={row.change[show]} to={{ ...filterOf(row), show }} />,
  })),
];

interface ChangeGridProps {
  name: string;
  /** What to call the two sides. */
  sides: readonly [earlier: string, later: string];
  rows: readonly ChangeRow[];
}

/** A row for each set of cases that was compared. */
export function ChangeGrid({ name, sides: [earlier, later], rows }: ChangeGridProps): JSX.Element {
  const columns: Column<ChangeRow>[] = [
    { name: "Split", cell: ({ split }) => (split ? splitNames([split]) : "all") },
    { name: "Cases", kind: "figure", cell: ({ change }) => formatCount(change.cases) },
    {
      name: earlier,
      cell: (row) => <RateCell rate={row.change.baseline} to={filterOf(row)} hasBar={false} />,
    },
    { name: later, cell: (row) => <RateCell rate={row.change} to={filterOf(row)} hasBar={false} /> },
    ...MOVEMENT_COLUMNS,
  ];
  return <Grid name={name} rows={rows} columns={columns} />;
}
