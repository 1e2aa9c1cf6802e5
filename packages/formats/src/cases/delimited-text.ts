import { UserError, findIn, repeatable } from "@evalfarm/util";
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

type CellOptions = Omit<Options, "delimiter"> & { delimiter: Delimiter };

class StrayQuote extends UserError {}

/** Joins pieces that end inside a quoted cell. */
function* wholeRecords(pieces: Iterable<string>): Generator<string> {
  let [joined, quotes] = ["", 0];
  for (const piece of pieces) {
    joined += piece;
    quotes += countMatches(piece, /"/g);
    if (quotes % 2 === 1) continue;
    yield joined;
    joined = "";
  }
  yield joined;
}

function recordsIn(text: string, firstLine: number, path: string, options: CellOptions): CsvRecord[] {
  const lines: CsvRecord[] = [];
  let number = firstLine;
  const take = (cells: string[], { empty_lines }: Info): null => {
    if (cells.some((cell) => cell.trim() !== "")) lines.push({ number: number + empty_lines, cells });
    number += cells.reduce((breaks, cell) => breaks + countMatches(cell, LINE_BREAK), 1);
    return null;
  };
  try {
    parse(text, { ...ANY_SHAPE, ...options, on_record: take });
  } catch (cause) {
    if (!(cause instanceof CsvError)) throw cause;
    // The parser reports where it gave up, which for an unclosed quote is far below the mistake.
    throw new StrayQuote(
      `${path}, line ${number + Number(cause["empty_lines"])} has a stray or unclosed quote. ` +
        `Put the whole cell in quotes, with no space before them, and double each quote inside it: "a 5"" nail".`,
      { cause },
    );
  }
  return lines;
}

/** Leaves out records whose cells are all blank. */
export function splitCells(
  pieces: Iterable<string>,
  path: string,
  options: CellOptions,
): Iterable<CsvRecord> {
  const [shortest = ""] = [options.delimiter].flat().slice(-1);
  const hasQuoting = options.quote !== false;
  const texts = hasQuoting ? repeatable(() => wholeRecords(pieces)) : pieces;
  const { excess, filledRows } = scanTable(texts, shortest, hasQuoting);
  checkCount(path, filledRows - HEADER_SEARCH_LINES);
  rejectExcess(path, excess);
  return repeatable(function* () {
    let line = 1;
    for (const text of texts) {
      yield* recordsIn(text, line, path, options);
      line += countMatches(text, LINE_BREAK);
    }
  });
}

export function readLines(pieces: Iterable<string>, delimiter: Delimiter, path: string): Iterable<CsvRecord> {
  const lines = splitCells(pieces, path, { delimiter });
  if (delimiter !== "\t" || !findIn(pieces, (piece) => piece.includes('"'))) return lines;
  let needsQuotes = false;
  try {
    for (const { cells } of lines) needsQuotes ||= cells.some((cell) => /["\t\r\n]/.test(cell));
  } catch (cause) {
    if (!(cause instanceof StrayQuote)) throw cause;
    // No spreadsheet wrote these quotes, so this is the plain kind of TSV, in which a quote is text.
    return splitCells(pieces, path, { delimiter, quote: false });
  }
  if (!needsQuotes) refuseAmbiguousQuotes(pieces, path);
  return lines;
}

/** In TSV, `"yes"` is yes to a spreadsheet and "yes" to `cut`. The file must show which of them wrote it. */
function refuseAmbiguousQuotes(pieces: Iterable<string>, path: string): void {
  const lines = splitCells(pieces, path, { delimiter: "\t", quote: false });
  const [header] = lines;
  if (header?.cells.some((cell) => cell.startsWith('"'))) return;
  for (const { number, cells } of lines) {
    // Excel also quotes a cell that contains a comma.
    const cell = cells.find((candidate) => candidate.startsWith('"') && !candidate.includes(","));
    if (cell === undefined) continue;
    throw new UserError(
      `${path}, line ${number}: the quotes around ${preview(cell.slice(1, -1))} may or may not be part of the text. ` +
        `Remove them, or triple them to keep them: """text""".`,
    );
  }
}
