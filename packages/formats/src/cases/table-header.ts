import { UserError, findIn, mapLazily, repeatable } from "@evalfarm/util";
import {
  type Delimiter,
  HEADER_SEARCH_LINES,
  type CsvRecord,
  readLines,
  splitCells,
} from "./delimited-text.ts";
import { foldName } from "./rows.ts";

const DELIMITERS = [",", ";", "\t", "|"];
const SAMPLED_CHARS = 65_536;
/** Excel's way to name the delimiter. */
const SEP_LINE = /^"?sep=(.)"?[,;\t]*(?=[\r\n])/i;

type HeaderTest = (line: CsvRecord) => boolean;

/** Finds the header row and the delimiter, both by looking for the input column's name. */
export function splitTable(
  pieces: Iterable<string>,
  path: string,
  inputColumn: string,
): { header?: CsvRecord; body: Iterable<CsvRecord> } {
  const namesInput: HeaderTest = ({ cells }) =>
    cells.some((cell) => foldName(cell) === foldName(inputColumn));
  const [first = ""] = pieces;
  const named = SEP_LINE.exec(first)?.[1];
  const table = mapLazily(pieces, (piece, index) => (index === 0 ? piece.replace(SEP_LINE, "") : piece));
  const lines = readLines(table, named ?? chooseDelimiter(table, path, namesInput), path);
  const top: CsvRecord[] = [];
  findIn(lines, (line) => top.push(line) === HEADER_SEARCH_LINES);
  const header = findHeader(top, path, namesInput);
  const body = repeatable(function* () {
    for (const line of lines) if (header && line.number > header.number) yield line;
  });
  return { header, body };
}

function chooseDelimiter(pieces: Iterable<string>, path: string, namesInput: HeaderTest): Delimiter {
  const usual = path.toLowerCase().endsWith(".tsv") ? "\t" : ",";
  let text = "";
  findIn(pieces, (piece) => (text += piece).length >= SAMPLED_CHARS);
  const start = text.slice(0, SAMPLED_CHARS).replaceAll('"', "");
  const readings = [usual, ...DELIMITERS].map((delimiter) => {
    const lines = [...splitCells([start], path, { delimiter, to: HEADER_SEARCH_LINES })];
    return { delimiter, header: lines.find(namesInput), width: lines[0]?.cells.length ?? 0 };
  });
  const [earliest] = readings
    .flatMap(({ delimiter, header }) => (header ? { delimiter, ...header } : []))
    .toSorted((a, b) => a.number - b.number);
  // With no input column anywhere, the widest reading gives the most useful list of columns.
  if (!earliest) return readings.toSorted((a, b) => b.width - a.width)[0]?.delimiter ?? usual;

  const { delimiter, cells } = earliest;
  const isSpaced = cells.length > 1 && cells.every((cell, index) => cell.startsWith(" ") === index > 0);
  return isSpaced && delimiter !== "\t" ? [`${delimiter} `, delimiter] : delimiter;
}

/** Skips titles, which fill one cell. A wider row above the header could be the real header, so it is refused. */
function findHeader(
  lines: readonly CsvRecord[],
  path: string,
  namesInput: HeaderTest,
): CsvRecord | undefined {
  const [first] = lines;
  const wide = lines.find(({ cells }) => cells.filter((cell) => cell.trim() !== "").length > 1);
  const named = lines.find(namesInput);
  if (!named) return wide ?? first;
  if (named === first || named === wide) return named;
  throw new UserError(
    `${path}: line ${named.number} looks like the header, but has other rows above it. Delete them, or name the input column under [columns] in the config.`,
  );
}
