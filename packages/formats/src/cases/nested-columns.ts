import type { Columns } from "@evalfarm/protocol";
import type { RawCases } from "./rows.ts";
import { valueAt } from "../value-at.ts";

/** Adds a column for each name under [columns] that is a path into the rows, such as `vars.question`. */
export function withNestedColumns({ columns, rows }: RawCases, named: Columns): RawCases {
  const paths = [...new Set(Object.values(named))].filter(
    (name) =>
      name?.includes(".") &&
      !columns.includes(name) &&
      rows.some(({ values }) => valueAt(values, name) !== undefined),
  );
  for (const path of paths) {
    for (const part of rows.flatMap(({ values, spelled }) => [values, spelled])) {
      const value = valueAt(part, path);
      if (value !== undefined) part[path] = value;
    }
  }
  return { columns: [...columns, ...paths], rows };
}
