import { excessInJsonPieces, repeatable } from "@evalfarm/util";
import { countMatches } from "../count-matches.ts";
import { parseJsonText, rewriteNumbers } from "../json-text.ts";
import { rejectExcess } from "../text-file.ts";
import { checkCount, fitsNumber, listIn, type RawCase, type RawCases, toRow, withColumns } from "./rows.ts";

export function jsonLinesRows(pieces: Iterable<string>, path: string): RawCases {
  let count = 0;
  for (const piece of pieces) count += countMatches(piece, /\S[^\r\n]*/g);
  checkCount(path, count);
  // Any other excess is one line's, and is refused with its number.
  if (excessInJsonPieces(pieces) === "large") rejectExcess(path, "large");
  return withColumns(repeatable(() => parseLines(pieces, path)));
}

function* parseLines(pieces: Iterable<string>, path: string): Generator<RawCase> {
  const fix = "Write one whole case on each line, or name the file .json if it is a single list.";
  let number = 0;
  for (const piece of pieces) {
    for (const [, line = ""] of piece.matchAll(/(?!$)([^\r\n]*)(?:\r\n?|\n|$)/g)) {
      number += 1;
      if (line.trim() === "") continue;
      const location = `line ${number}`;
      const { values, spelled } = parseKeepingSpelling(line, `${path}, ${location}`, fix);
      yield toRow(path, location, values, spelled);
    }
  }
}

export function jsonRows(text: string, path: string): RawCases {
  const fix = "Write one JSON list of cases, or name the file .jsonl if it has a case on each line.";
  const { values, spelled } = parseKeepingSpelling(text, path, fix);
  const spelledList = listIn(path, spelled);
  return withColumns(
    listIn(path, values).map((item, index) => toRow(path, `case ${index + 1}`, item, spelledList[index])),
  );
}

function parseKeepingSpelling(
  text: string,
  where: string,
  fix: string,
): Record<"values" | "spelled", unknown> {
  const parsed = parseJsonText(text, where, fix);
  const quotingUnless = (staysNumber: (spelling: string) => boolean): unknown => {
    const quoted = rewriteNumbers(text, (spelling) => (staysNumber(spelling) ? spelling : `"${spelling}"`));
    return quoted === text ? parsed : JSON.parse(quoted);
  };
  const spelled = quotingUnless((spelling) => String(Number(spelling)) === spelling && fitsNumber(spelling));
  return { values: spelled === parsed ? parsed : quotingUnless(fitsNumber), spelled };
}
