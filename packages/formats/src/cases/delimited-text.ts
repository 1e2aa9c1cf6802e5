import { UserError } from "@evalfarm/util";
import { CsvError, type Info, type Options, parse } from "csv-parse/sync";
import { countMatches } from "../count-matches.ts";
import { preview } from "../schema-problems.ts";
import { rejectExcess } from "../text-file.ts";
import { checkCount } from "./rows.ts";
import { scanTable } from "./table-scan.ts";

/** A record of a CSV or TSV file, with the line that it starts on. */
export interface CsvRecord {
  number: number;
  cells: string[];
}

/** One delimiter, or several spellings of it with the longest first. */
export type Delimiter = string | string[];

export const HEADER_SEARCH_LINES = 20;
const LINE_BREAK = /\r\n|\n|\r/g;
/** Empty lines are skipped for speed: the parser builds an error object for every record of a different width. */
const ANY_SHAPE: Options = {
  skip_empty_lines: true,
  record_delimiter: ["\r\n", "\n", "\r"],
  relax_column_count: true,
};

/** Leaves out records whose cells are all blank. */
export function splitCells(
  text: string,
  path: string,
  options: Omit<Options, "delimiter"> & { delimiter: Delimiter },
): CsvRecord[] {
  const [shortest = ""] = [options.delimiter].flat().slice(-1);
  const { excess, filledRows } = scanTable(text, shortest, options.quote !== false);
  checkCount(path, filledRows - HEADER_SEARCH_LINES);
  rejectExcess(path, excess);
  const lines: CsvRecord[] = [];
  let number = 1;
  const take = (cells: string[], { empty_lines }: Info): null => {
    if (cells.some((cell) => cell.trim() !== "")) lines.push({ number: number + empty_lines, cells });
    number += cells.reduce((breaks, cell) => breaks + countMatches(cell, LINE_BREAK), 1);
    return null;
  };
  parse(text, { ...ANY_SHAPE, ...options, on_record: take });
  return lines;
}

export function readLines(text: string, delimiter: Delimiter, path: string): CsvRecord[] {
  let lines: CsvRecord[];
  try {
    lines = splitCells(text, path, { delimiter });
  } catch (cause) {
    if (!(cause instanceof CsvError)) throw cause;
    // No spreadsheet wrote these quotes, so this is the plain kind of TSV, in which a quote is text.
    if (delimiter === "\t") return splitCells(text, path, { delimiter, quote: false });
    throw new UserError(
      `${path}, line ${lineAfter(text, delimiter, Number(cause["records"])) + Number(cause["empty_lines"])} has a stray or unclosed quote. ` +
        `Put the whole cell in quotes, with no space before them, and double each quote inside it: "a 5"" nail".`,
      { cause },
    );
  }
  if (delimiter === "\t" && text.includes('"')) refuseAmbiguousQuotes(text, lines, path);
  return lines;
}

/** The parser reports where it gave up, which for an unclosed quote is far below the mistake. */
function lineAfter(text: string, delimiter: Delimiter, goodRecords: number): number {
  if (goodRecords === 0) return 1;
  const records = parse(text, { ...ANY_SHAPE, delimiter, to: goodRecords });
  return 1 + goodRecords + countMatches(records.flat().join(" "), LINE_BREAK);
}

/** In TSV, `"yes"` is yes to a spreadsheet and "yes" to `cut`. The file must show which of them wrote it. */
function refuseAmbiguousQuotes(text: string, unquoted: readonly CsvRecord[], path: string): void {
  if (unquoted.some(({ cells }) => cells.some((cell) => /["\t\r\n]/.test(cell)))) return;
  const [header, ...body] = splitCells(text, path, { delimiter: "\t", quote: false });
  if (header?.cells.some((cell) => cell.startsWith('"'))) return;
  for (const { number, cells } of body) {
    // Excel also quotes a cell that contains a comma.
    const cell = cells.find((candidate) => candidate.startsWith('"') && !candidate.includes(","));
    if (cell === undefined) continue;
    throw new UserError(
      `${path}, line ${number}: the quotes around ${preview(cell.slice(1, -1))} may or may not be part of the text. ` +
        `Remove them, or triple them to keep them: """text""".`,
    );
  }
}
