import type { Columns } from "@evalfarm/protocol";
import { findIn, mapLazily } from "@evalfarm/util";
import { type RawCase, type RawCases, foldName } from "./rows.ts";
import { valueAt } from "../value-at.ts";

/** Adds a column for each name under [columns] that is a path into the rows, such as `vars.question`. */
export function withNestedColumns({ columns, rows }: RawCases, named: Columns): RawCases {
  const paths = [...new Set(Object.values(named))].filter(
    (name) =>
      name?.includes(".") &&
      !columns.includes(name) &&
      findIn(rows, ({ values }) => valueAt(values, name) !== undefined),
  );
  if (paths.length === 0) return { columns, rows };
  const filled = withEachPart(rows, (part) => {
    for (const path of paths) {
      const value = valueAt(part, path);
      if (value !== undefined) part[path] = value;
    }
  });
  return { columns: [...columns, ...paths], rows: filled };
}

function withEachPart(rows: Iterable<RawCase>, change: (part: RawCase["values"]) => void): Iterable<RawCase> {
  return mapLazily(rows, (row) => {
    for (const part of [row.values, row.spelled]) change(part);
    return row;
  });
}

const INPUT_FIELD = "input.";

/** Joins columns such as `input.name` and `input.city` into one input, in a file that has no other. */
export function withInputFields({ columns, rows }: RawCases, named: Columns): RawCases {
  const fields = columns.filter((name) => name.toLowerCase().startsWith(INPUT_FIELD));
  const hasInput = named.input !== undefined || columns.some((name) => foldName(name) === "input");
  if (hasInput || fields.length === 0) return { columns, rows };
  const joined = withEachPart(rows, (part) => {
    part["input"] = Object.fromEntries(
      fields.map((name) => [name.slice(INPUT_FIELD.length), part[name] ?? ""]),
    );
  });
  return { columns: ["input", ...columns.filter((name) => !fields.includes(name))], rows: joined };
}
