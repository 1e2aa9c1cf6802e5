// Copies rows from SQLite to Postgres. It reads both schemas, so that a new table or column needs no change here.
import { MIB } from "@evalfarm/util";
import type { Database, SqlValue, Statement } from "./database.ts";

const MAX_PAGE_ROWS = 2000;
/** A row that is larger makes a page of its own. */
const MAX_PAGE_BYTES = 4 * MIB;

type AnyRow = Record<string, SqlValue>;

const quote = (name: string): string => `"${name}"`;
const listOf = (names: readonly string[]): string => names.map(quote).join(", ");

async function namesFrom(db: Database, text: string, ...values: string[]): Promise<string[]> {
  return (await db.rows<{ name: string }>({ text, values })).map(({ name }) => name);
}

export function tablesOf(sqlite: Database): Promise<string[]> {
  return namesFrom(
    sqlite,
    "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'sqlite_*' ORDER BY name",
  );
}

export async function countRows(db: Database, table: string): Promise<number> {
  return (await db.row<{ n: number }>({ text: `SELECT count(*) AS n FROM ${quote(table)}` }))?.n ?? 0;
}

function columnsOf(postgres: Database, table: string, condition = "true"): Promise<string[]> {
  const text = `SELECT attname AS name FROM pg_attribute WHERE attrelid = to_regclass(?) AND attnum > 0 AND NOT attisdropped AND ${condition}`;
  return namesFrom(postgres, text, quote(table));
}

async function* pagesOf(
  sqlite: Database,
  table: string,
  columns: readonly string[],
): AsyncGenerator<AnyRow[]> {
  const primary = await namesFrom(
    sqlite,
    "SELECT name FROM pragma_table_info(?) WHERE pk > 0 ORDER BY pk",
    table,
  );
  const key = primary.length > 0 ? primary : ["rowid"];
  const selected = [...new Set([...key, ...columns])]
    .map((name) => `${quote(name)} AS ${quote(name)}`)
    .join(", ");
  const size = columns.map((name) => `ifnull(octet_length(${quote(name)}), 0)`).join(" + ");
  for (let after: SqlValue[] = []; ;) {
    const where = after.length > 0 ? `WHERE (${listOf(key)}) > (${key.map(() => "?").join(", ")})` : "";
    const select = (what: string, limit: number): Statement => ({
      name: table,
      text: `SELECT ${what} FROM ${quote(table)} ${where} ORDER BY ${listOf(key)} LIMIT CAST(? AS INTEGER)`,
      values: [...after, limit],
    });
    let bytes = 0;
    const sizes = await sqlite.rows<{ n: number }>(select(`${size} AS n`, MAX_PAGE_ROWS));
    const fitting = sizes.filter(({ n }) => (bytes += n) <= MAX_PAGE_BYTES).length;
    const page = await sqlite.rows<AnyRow>(select(selected, Math.max(1, fitting)));
    const last = page.at(-1);
    if (!last) return;
    after = key.map((name) => last[name] ?? null);
    yield page;
  }
}

/** Postgres's text cannot hold a NUL. */
function withoutNul(_key: string, value: unknown): unknown {
  return typeof value === "string" ? value.replaceAll("\0", "\ufffd") : value;
}

/**
 * The statements that fill a table of Postgres. Where it has a `rowid` column, that gets SQLite's, and so keeps the
 * order of insertion.
 */
export async function* copyTable(
  table: string,
  sqlite: Database,
  postgres: Database,
): AsyncGenerator<Statement> {
  const name = quote(table);
  const text = `INSERT INTO ${name} SELECT * FROM json_populate_recordset(NULL::${name}, ?) ON CONFLICT DO NOTHING`;
  for await (const page of pagesOf(sqlite, table, await columnsOf(postgres, table))) {
    yield { text, values: [JSON.stringify(page, withoutNul)] };
  }
  for (const column of await columnsOf(postgres, table, "attidentity != ''")) {
    const next = `SELECT setval(pg_get_serial_sequence(?, ?), coalesce(max(${quote(column)}), 0) + 1, false) FROM ${name}`;
    yield { text: next, values: [name, column] };
  }
  // Without statistics, the first queries would scan whole tables.
  yield { text: `ANALYZE ${name}` };
}
