import { type Columns, configSchema } from "@evalfarm/protocol";
import { groupBy, listSome, UserError } from "@evalfarm/util";
import { CONVERSATION_FIELDS } from "./conversations.ts";
import { foldName } from "./rows.ts";

export type Field = keyof Columns;

export interface ColumnMap {
  /** For each field that the file has, its column. */
  columnOf: Columns;
  /** For each column, the entries of a case's `fields` that it fills, each with its position among them. */
  extras: Map<string, { name: string; column: string; position: number }[]>;
}

const FIELDS = configSchema.shape.columns.unwrap().keyof().options;
/** Fields that do not affect a run, and are kept in `fields`. */
const DESCRIPTIVE: readonly Field[] = ["labels", "tags", "source", "difficulty", "expect_action", "rubric"];
/** Fields that only some apps have. To the others, a column of such a name is plain data. */
const OF_SOME_APPS: readonly Field[] = ["attachments", ...CONVERSATION_FIELDS];

/** @param extra those of the fields in `OF_SOME_APPS` that this app has. */
export function mapColumns(
  found: readonly string[],
  renamed: Columns,
  path: string,
  extra: readonly Field[] = [],
): ColumnMap {
  const quoted = found.map((name) => JSON.stringify(name.slice(0, 60)));
  const listed = `Its columns are: ${listSome(quoted, 20)}.`;
  const columnOf: Columns = {};
  for (const field of FIELDS) {
    const name = renamed[field];
    if (name === undefined) continue;
    columnOf[field] = found.includes(name) ? name : findColumn(found, name, path);
    if (columnOf[field] === undefined) {
      throw new UserError(
        `${path} has no column "${name}". ${listed} Correct \`${field}\` under [columns] in the config.`,
      );
    }
  }

  const claimed = Object.values(columnOf);
  const unclaimed = found.filter((name) => !claimed.includes(name));
  for (const field of FIELDS) {
    if (extra.includes(field) || !OF_SOME_APPS.includes(field)) {
      columnOf[field] ??= findColumn(unclaimed, field, path);
    }
  }
  if (columnOf.input === undefined) {
    throw new UserError(
      `${path} has no \`input\` column. ${listed} Name the one that has the input in the config: [columns] input = "NAME".`,
    );
  }

  const used = Object.values(columnOf);
  const extras: [name: string, column: string][] = found
    .filter((name) => !used.includes(name) || (claimed.includes(name) && !isOwnName(name, columnOf)))
    .map((name) => [name, name]);
  for (const field of [...DESCRIPTIVE, ...OF_SOME_APPS]) {
    const column = columnOf[field];
    if (column !== undefined) extras.push([field, column]);
  }
  const placed = extras.map(([name, column], position) => ({ name, column, position }));
  return { columnOf, extras: groupBy(placed, ({ column }) => column) };
}

function isOwnName(column: string, columnOf: Columns): boolean {
  return FIELDS.some((field) => field === column && columnOf[field] === column);
}

function findColumn(found: readonly string[], name: string, path: string): string | undefined {
  const [match, second] = found.filter((column) => foldName(column) === foldName(name));
  if (second === undefined) return match;
  throw new UserError(
    `${path} has both "${match}" and "${second}", and either could be \`${name}\`. Rename one.`,
  );
}
