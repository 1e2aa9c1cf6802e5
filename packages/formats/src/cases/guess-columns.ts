import type { Columns } from "@evalfarm/protocol";
import { UserError, listSome } from "@evalfarm/util";
import { readColumnNames } from "./read-cases.ts";
import { foldName } from "./rows.ts";

const USUAL_NAMES = {
  input: ["text", "question", "prompt", "query", "ticket", "message", "body", "task"],
  expected: [
    "label",
    "category",
    "answer",
    "target",
    "intent",
    "class",
    "reference",
    "ideal",
    "answers",
    "__expected",
  ],
};

/** Adds a column for the input and the answer where the file has none of our name, and just one of a usual name. */
export async function guessColumns(
  path: string,
  given: Columns,
): Promise<{ columns: Columns; found: readonly string[]; missing: (keyof typeof USUAL_NAMES)[] }> {
  const found = await readColumnNames(path, given);
  const columns = { ...given };
  const missing: (keyof typeof USUAL_NAMES)[] = [];
  for (const field of ["input", "expected"] as const) {
    const named = given[field];
    if (named !== undefined && !found.some((name) => foldName(name) === foldName(named))) {
      throw new UserError(
        `${path} has no column "${named}" among ${listSome(found, 20)}. Correct --${field}-column.`,
      );
    }
    if (named !== undefined || found.some((name) => foldName(name) === field)) continue;
    const [only, rival] = found.filter((name) => USUAL_NAMES[field].includes(foldName(name)));
    if (only !== undefined && rival === undefined) columns[field] = only;
    else missing.push(field);
  }
  if (columns.expected !== undefined && foldName(columns.expected) === foldName(columns.input ?? "input")) {
    throw new UserError(
      `"${columns.expected}" in ${path} cannot be both the input and the expected answer. Name two columns with --input-column and --expected-column.`,
    );
  }
  return { columns, found, missing };
}
