import { type Json, isRecord, parseJson } from "@evalfarm/util";

/** How pandas writes a list of texts into a table's cell. */
const PYTHON_TEXT = /'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"/g;

function listInCell(cell: string): unknown {
  if (!/^\[\s*["']/.test(cell) || !/^\[[\s,]*\]$/.test(cell.replace(PYTHON_TEXT, ""))) return null;
  const unescaped = ([, single, double = ""]: RegExpMatchArray): string =>
    (single ?? double).replace(/\\(["'\\])/g, "$1");
  return parseJson(cell) ?? [...cell.matchAll(PYTHON_TEXT)].map(unescaped);
}

function entriesOf(expected: Json): unknown {
  if (typeof expected === "string") return listInCell(expected.trim());
  // SQuAD's spans, as a list of objects or an object of lists.
  const textOf = (value: unknown): unknown =>
    isRecord(value) && "answer_start" in value ? value["text"] : value;
  if (Array.isArray(expected)) return expected.map(textOf);
  // TriviaQA's.
  if (isRecord(expected) && "normalized_aliases" in expected) {
    return [expected["value"], expected["aliases"]].flat();
  }
  return textOf(expected);
}

/** The entries of an expected answer that lists several, as question sets do. Null for any other. */
export function acceptedAnswers(expected: Json): string[] | null {
  const entries = entriesOf(expected);
  const isList =
    Array.isArray(entries) &&
    entries.length > 0 &&
    entries.every((entry) => typeof entry === "string" || typeof entry === "number");
  return isList ? entries.map(String) : null;
}

/** Whether it is a worked solution in GSM8K's form, whose last line is like `#### 18`. */
export function isWorkedAnswer(expected: Json | undefined): boolean {
  return typeof expected === "string" && /\s#### ?-?\d[\d,.]*\s*$/.test(expected);
}
