import type { Columns } from "@evalfarm/protocol";
import { UserError, listSome } from "@evalfarm/util";
import { foldName, requireWholeRows } from "./rows.ts";
import { readRawCases } from "./read-cases.ts";

const COMMON_NAMES = {
  input: /^(?:text|question|prompt|query|ticket|message|body|task)$/,
  expected: /^(?:label|category|answers?|target|intent|class|reference|ideal|__expected)$/,
};
type Guessed = keyof typeof COMMON_NAMES;

/** Guesses the input and answer columns, if the file has no column of that name and exactly one with a common name. */
export async function guessColumns(
  path: string,
  given: Columns,
): Promise<{ columns: Columns; found: readonly string[]; missing: Guessed[] }> {
  const { columns: found, rows } = await readRawCases(path, given);
  requireWholeRows(rows);
  const columns = { ...given };
  const missing: Guessed[] = [];
  for (const field of ["input", "expected"] as const) {
    const named = given[field];
    if (named !== undefined && !found.some((name) => foldName(name) === foldName(named))) {
      throw new UserError(
        `${path} has no column "${named}" among ${listSome(found, 20)}. Correct --${field}-column.`,
      );
    }
    if (named !== undefined || found.some((name) => foldName(name) === field)) continue;
    const [only, second] = found.filter((name) => COMMON_NAMES[field].test(foldName(name)));
    if (only !== undefined && second === undefined) columns[field] = only;
    else missing.push(field);
  }
  if (columns.expected !== undefined && foldName(columns.expected) === foldName(columns.input ?? "input")) {
    throw new UserError(
      `"${columns.expected}" in ${path} cannot be both the input and the expected answer. Name two columns with --input-column and --expected-column.`,
    );
  }
  return { columns, found, missing };
}
