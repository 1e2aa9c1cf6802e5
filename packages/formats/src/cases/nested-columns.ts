import type { Columns } from "@evalfarm/protocol";
import { type RawCases, foldName } from "./rows.ts";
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

const INPUT_FIELD = "input.";

/** Joins columns such as `input.name` and `input.city` into one input, in a file that has no other. */
export function withInputFields({ columns, rows }: RawCases, named: Columns): RawCases {
  const fields = columns.filter((name) => name.toLowerCase().startsWith(INPUT_FIELD));
  const hasInput = named.input !== undefined || columns.some((name) => foldName(name) === "input");
  if (hasInput || fields.length === 0) return { columns, rows };
  for (const part of rows.flatMap(({ values, spelled }) => [values, spelled])) {
    part["input"] = Object.fromEntries(
      fields.map((name) => [name.slice(INPUT_FIELD.length), part[name] ?? ""]),
    );
  }
  return { columns: ["input", ...columns.filter((name) => !fields.includes(name))], rows };
}
