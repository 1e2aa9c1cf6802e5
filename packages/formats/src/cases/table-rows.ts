import type { Columns } from "@evalfarm/protocol";
import { mapLazily, pluralize, UserError } from "@evalfarm/util";
import type { CsvRecord } from "./delimited-text.ts";
import { checkCount, foldName, type RawCase, type RawCases } from "./rows.ts";
import { splitTable } from "./table-header.ts";

/** Reads CSV and TSV. An empty cell is absent. */
export function tableRows(pieces: Iterable<string>, path: string, renamed: Columns): RawCases {
  const { header, body } = splitTable(pieces, path, renamed.input ?? "input");
  if (!header) return { columns: [], rows: [] };

  const padded = header.cells.map((cell) => cell.trim());
  const names = padded.slice(0, padded.findLastIndex((name) => name !== "") + 1);
  const columns = names.filter((name) => name !== "");
  const repeated = findRepeated(columns);
  if (repeated) {
    throw new UserError(
      `${path}, line ${header.number} has two columns named \`${repeated}\`. Rename or remove one.`,
    );
  }

  // An empty input that has an answer is a case. Without one it is a note or a total, and is refused later.
  const [input, expected] = (["input", "expected"] as const).map((field) =>
    columns.find((name) => foldName(name) === foldName(renamed[field] ?? field)),
  );
  const rows = mapLazily(body, (line, index) => {
    checkCount(path, index + 1);
    const row = toTableRow(line, names, path);
    if (input !== undefined && expected !== undefined && expected in row.values) row.values[input] ??= "";
    return row;
  });
  return { columns, rows };
}

function findRepeated(names: readonly string[]): string | undefined {
  const seen = new Set<string>();
  return names.find((name) => seen.size === seen.add(name).size);
}

function toTableRow({ number, cells }: CsvRecord, names: readonly string[], path: string): RawCase {
  const location = `line ${number}`;
  if (cells.length < names.length || cells.findLastIndex((cell) => cell.trim() !== "") >= names.length) {
    throw new UserError(
      `${path}, ${location} has ${pluralize(cells.length, "cell")}, but the header names ${names.length}. ` +
        "Give it one cell for each column, with quotes around any that has the delimiter, or delete it if it is not a case.",
    );
  }
  if (names.length > 1 && names.every((name, index) => name === cells[index]?.trim())) {
    throw new UserError(`${path}, ${location} repeats the header. Delete it.`);
  }
  const values: RawCase["values"] = {};
  for (const [index, name] of names.entries()) {
    const cell = cells[index] ?? "";
    // The first column has no name where pandas or R wrote row numbers into it.
    if (name === "" && index > 0 && cell.trim() !== "") {
      throw new UserError(
        `${path}, ${location} has a value in column ${index + 1}, which has no name. Name it in the header.`,
      );
    }
    if (name !== "" && cell !== "") values[name] = cell;
  }
  return { location, values, spelled: values };
}
