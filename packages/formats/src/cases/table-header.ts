import { UserError } from "@evalfarm/util";
import {
  type Delimiter,
  HEADER_SEARCH_LINES,
  type CsvRecord,
  readLines,
  splitCells,
} from "./delimited-text.ts";
import { foldName } from "./rows.ts";

const DELIMITERS = [",", ";", "\t", "|"];
/** Excel's way to name the delimiter. */
const SEP_LINE = /^"?sep=(.)"?[,;\t]*(?=[\r\n])/i;

type HeaderTest = (line: CsvRecord) => boolean;

/** Finds the header row and the delimiter, both by looking for the input column's name. */
export function splitTable(
  text: string,
  path: string,
  inputColumn: string,
): { header?: CsvRecord; body: CsvRecord[] } {
  const namesInput: HeaderTest = ({ cells }) =>
    cells.some((cell) => foldName(cell) === foldName(inputColumn));
  const named = SEP_LINE.exec(text)?.[1];
  const table = text.replace(SEP_LINE, "");
  const lines = readLines(table, named ?? chooseDelimiter(table, path, namesInput), path);
  const header = findHeader(lines.slice(0, HEADER_SEARCH_LINES), path, namesInput);
  return { header, body: header ? lines.slice(lines.indexOf(header) + 1) : [] };
}

function chooseDelimiter(text: string, path: string, namesInput: HeaderTest): Delimiter {
  const usual = path.toLowerCase().endsWith(".tsv") ? "\t" : ",";
  const start = text.slice(0, 65_536).replaceAll('"', "");
  const readings = [usual, ...DELIMITERS].map((delimiter) => {
    const lines = splitCells(start, path, { delimiter, to: HEADER_SEARCH_LINES });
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
