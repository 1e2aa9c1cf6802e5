import { groupBy } from "@evalfarm/util";
import type { JSX } from "preact";
import type { PageVariant } from "../../pages/page.ts";
import { TableSection, type TableColumn } from "../parts/data-table.tsx";
import { RateCell } from "../cases/rate-cell.tsx";

const EFFORT_KEY = /effort|reasoning|thinking/i;

/** A pivot table with effort, or else the matrix's last key, across. Renders nothing unless two keys vary. */
export function MatrixView({ variants }: { variants: readonly PageVariant[] }): JSX.Element | null {
  const valuesOf = (key: string): string[] => [...new Set(variants.map(({ values }) => values[key] ?? ""))];
  const keys = Object.keys(variants[0]?.values ?? {}).filter((key) => valuesOf(key).length > 1);
  const across = keys.find((key) => EFFORT_KEY.test(key)) ?? keys.at(-1);
  const down = keys.filter((key) => key !== across);
  if (across === undefined || down.length === 0) return null;
  const rows = [...groupBy(variants, ({ values }) => down.map((key) => values[key]).join(", "))];
  const columns = valuesOf(across).map((value): TableColumn<(typeof rows)[number]> => ({
    name: `${across}: ${value}`,
    cell: ([, own]) =>
      own
        .filter(({ values }) => values[across] === value)
        .map((variant) => <RateCell rate={variant} to={{ column: variant.name }} bar />),
  }));
  const title = `Score by ${down.join(", ")} and ${across}`;
  columns.unshift({ name: down.join(", "), cell: ([name]) => name });
  return <TableSection name={title} rows={rows} columns={columns} />;
}
