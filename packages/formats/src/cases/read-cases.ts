import { extname } from "node:path";
import { type Case, type Columns, type Config, holdsConversations, isPrompt } from "@evalfarm/protocol";
import { LIMITS, MIB, UserError, findIn, mapLazily } from "@evalfarm/util";
import { type FileKind, readTextPieces } from "../text-file.ts";
import { assignIds } from "./case-ids.ts";
import { mapColumns } from "./column-map.ts";
import { jsonLinesRows, jsonRows } from "./json-rows.ts";
import { withInputFields, withNestedColumns } from "./nested-columns.ts";
import { CONVERSATION_FIELDS, withOpenings, withScript } from "./conversations.ts";
import { rowToCase } from "./row-to-case.ts";
import { type RawCases, requireWholeRows } from "./rows.ts";
import { partSharer } from "./shared-parts.ts";
import { tableRows } from "./table-rows.ts";

const CASE_FILE: FileKind = {
  noun: "case file",
  maxBytes: LIMITS.caseFileBytes,
  ifTooLarge: "Split it, and run each part.",
};
/** Parsing YAML takes about a hundred times the file's size in memory. */
const YAML_FILE: FileKind = { noun: "YAML case file", maxBytes: 8 * MIB, ifTooLarge: "Convert it to JSONL." };

type RowReader = (pieces: Iterable<string>, path: string, columns: Columns) => RawCases | Promise<RawCases>;

// The parser is slow to load, and few runs need it.
const yamlRows: RowReader = async (pieces, path) =>
  (await import("./yaml-rows.ts")).yamlRows([...pieces].join(""), path);

const FORMATS = new Map<string, [FileKind, RowReader]>([
  [".jsonl", [CASE_FILE, jsonLinesRows]],
  [".ndjson", [CASE_FILE, jsonLinesRows]],
  [".json", [CASE_FILE, (pieces, path) => jsonRows([...pieces].join(""), path)]],
  [".csv", [CASE_FILE, tableRows]],
  [".tsv", [CASE_FILE, tableRows]],
  [".yaml", [YAML_FILE, yamlRows]],
  [".yml", [YAML_FILE, yamlRows]],
]);

export async function readRawCases(path: string, columns: Columns): Promise<RawCases> {
  const format = FORMATS.get(extname(path).toLowerCase());
  if (!format) {
    throw new UserError(
      `${path} is not named as a case file. Give a file that ends in ${[...FORMATS.keys()].join(", ")}.`,
    );
  }
  const [kind, rowsIn] = format;
  const raw = await rowsIn(await readTextPieces(path, kind), path, columns);
  return withInputFields(withNestedColumns(raw, columns), columns);
}

/**
 * @param config tells which fields its app has besides the usual ones.
 * @param keep gives the form in which a case stays in memory.
 */
export async function readCases(
  path: string,
  columns: Columns,
  { run = [], user }: Pick<Config, "run" | "user"> = {},
  keep?: (item: Case) => Case,
): Promise<Case[]> {
  const [raw, converses] = [await readRawCases(path, columns), holdsConversations(run, user)];
  const { columns: found, rows } = converses ? withOpenings(raw, columns, user?.model !== undefined) : raw;
  const [first] = rows;
  if (!first) throw new UserError(`${path} has no cases. Add at least one, with an \`input\`.`);

  try {
    const columnMap = mapColumns(found, columns, path, [
      ...(isPrompt(run) ? (["attachments"] as const) : []),
      ...(converses ? CONVERSATION_FIELDS : []),
    ]);
    const share = partSharer();
    const drafts = mapLazily(rows, (row) => share(rowToCase(row, columnMap, path)));
    const locationOf = (index: number): string => findIn(rows, (_, at) => at === index)?.location ?? "";
    return assignIds(converses ? mapLazily(drafts, withScript) : drafts, locationOf, path, keep);
  } catch (error) {
    requireWholeRows(rows);
    throw error;
  }
}
