import type { Case } from "@evalfarm/protocol";
import { findIn, isRecord, LIMITS, UserError, formatCount } from "@evalfarm/util";

/** A case that may still lack its id. */
export type CaseDraft = Omit<Case, "id"> & { id?: string };

/** One case as parsed from a file of any format, before validation. */
export interface RawCase {
  /** Such as "line 7". */
  location: string;
  values: Record<string, unknown>;
  /** The same values, but a number whose spelling parsing would change, such as `1.10`, stays a string. */
  spelled: Record<string, unknown>;
}

export interface RawCases {
  columns: string[];
  /** Each pass may parse the file again, and throws for a row that is broken. */
  rows: Iterable<RawCase>;
}

/** `Held out`, ` held_out ` and `held-out` are one name. */
export function foldName(name: string): string {
  return name
    .trim()
    .toLowerCase()
    .replace(/[\s-]+/g, "_");
}

/** Whether a double can represent this number. `007` and integers past 2^53 cannot be, and stay text. */
export function fitsNumber(spelling: string): boolean {
  if (!/^[+-]?\d+$/.test(spelling)) return true;
  return !/^[+-]?0\d/.test(spelling) && Number.isSafeInteger(Number(spelling));
}

export function toRow(path: string, location: string, values: unknown, spelled: unknown): RawCase {
  if (isRecord(values) && isRecord(spelled)) return { location, values, spelled };
  throw new UserError(
    `${path}, ${location} is not an object. Write each case like {"input": "…", "expected": "…"}.`,
  );
}

/** The key under which a document keeps its cases: ours, promptfoo's, or else its only list of objects. */
export function listKeyOf(document: Record<string, unknown>): string {
  const lists = Object.entries(document).filter(([, value]) => Array.isArray(value) && isRecord(value[0]));
  const usual = ["cases", "tests", "examples", "rows"].find((key) => lists.some(([name]) => name === key));
  if ("cases" in document || "input" in document) return "cases";
  return usual ?? (lists.length === 1 ? lists[0]?.[0] : undefined) ?? "cases";
}

/** The cases of a JSON or YAML document. */
export function listIn(path: string, document: unknown): unknown[] {
  const shared = isRecord(document) && document["defaultTest"];
  if (isRecord(shared) ? (shared["assert"] ?? shared["vars"]) : shared) {
    throw new UserError(
      `${path} has promptfoo's \`defaultTest\`, which would not be applied. Move its vars and assertions into each test.`,
    );
  }
  const list = isRecord(document) ? document[listKeyOf(document)] : document;
  if (!Array.isArray(list)) {
    throw new UserError(
      `${path} has no list of cases. Make it a list, or put the list under the key \`cases\`.`,
    );
  }
  checkCount(path, list.length);
  return list;
}

export function checkCount(path: string, cases: number): void {
  if (cases <= LIMITS.cases) return;
  throw new UserError(`${path} has over ${formatCount(LIMITS.cases)} cases. Split it, and run each part.`);
}

/** Reads every row, so that a broken one is reported before the mistakes that it may have caused. */
export function requireWholeRows(rows: Iterable<RawCase>): void {
  findIn(rows, () => false);
}

export function withColumns(rows: Iterable<RawCase>): RawCases {
  const columns = new Set<string>();
  for (const { values } of rows) for (const name in values) columns.add(name);
  return { columns: [...columns], rows };
}
