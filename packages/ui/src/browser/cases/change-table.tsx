import type { Change, Split } from "@evalfarm/protocol";
import { changeWithInterval, rateNoun, splitNames } from "@evalfarm/decision/figures";
import { formatCount } from "@evalfarm/util";
import type { JSX } from "preact";
import type { ColumnPair } from "../../pages/page.ts";
import type { CaseFilter } from "./filter.ts";
import { CountLink } from "./links.tsx";
import { type TableColumn, DataTable } from "../parts/data-table.tsx";
import { RateCell } from "./rate-cell.tsx";

interface ChangeRow {
  change: Change;
  columns: ColumnPair;
  split?: Split;
}

function filterOf({ columns, split }: ChangeRow): CaseFilter {
  return { column: columns.later, against: columns.earlier, split };
}

/** Both rates are of the cases that both sides scored. */
function pairedIn(row: ChangeRow): CaseFilter {
  return { ...filterOf(row), show: "paired" };
}

export const CHANGE_COLUMNS: readonly TableColumn<ChangeRow>[] = [
  { name: "Change (95% interval)", cell: ({ change }) => changeWithInterval(change) },
  ...(["rose", "fell"] as const).map((show): TableColumn<ChangeRow> => ({
    name: `Cases that ${show}`,
    kind: "figure",
    cell: (row) => <CountLink count={row.change[show]} to={{ ...filterOf(row), show }} />,
  })),
];

interface ChangeTableProps {
  name: string;
  /** What to call the two sides. */
  sides: readonly [earlier: string, later: string];
  /** Whether to name even a plain pass rate, as beside a metric. */
  isNamed?: boolean;
  /** A row without a change is left out. */
  rows: readonly (Omit<ChangeRow, "change"> & { change?: Change | null })[];
}

/** A row for each set of cases that was compared. */
export function ChangeTable({
  name,
  sides: [earlier, later],
  rows,
  isNamed,
}: ChangeTableProps): JSX.Element | null {
  const measured = rows.flatMap(({ change, ...row }) => (change ? { ...row, change } : []));
  const noun = rateNoun(measured.map(({ change }) => change));
  const suffix = isNamed || noun === "score" ? ` (${noun})` : "";
  const columns: TableColumn<ChangeRow>[] = [
    { name: "Split", cell: ({ split }) => (split ? splitNames([split]) : "all") },
    { name: "Cases", kind: "figure", cell: ({ change }) => formatCount(change.cases) },
    { name: earlier + suffix, cell: (row) => <RateCell rate={row.change.baseline} to={pairedIn(row)} /> },
    { name: later + suffix, cell: (row) => <RateCell rate={row.change} to={pairedIn(row)} /> },
    ...CHANGE_COLUMNS,
  ];
  return measured.length > 0 ? <DataTable name={name} rows={measured} columns={columns} /> : null;
}
