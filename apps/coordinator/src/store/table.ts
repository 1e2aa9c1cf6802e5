import { hashOf } from "@evalfarm/workspace";
import {
  type AliasedRawBuilder,
  type Compilable,
  type CompiledQuery,
  type Insertable,
  NOOP_QUERY_EXECUTOR,
  type OperationNodeSource,
  QueryCreator,
  type RawBuilder,
  type RootOperationNode,
  SqliteQueryCompiler,
  createQueryId,
  sql,
} from "kysely";
import type { Database, SqlValue, Statement } from "./database.ts";
import type { Tables } from "./schema.ts";

export type Queries = QueryCreator<Tables>;
export type NewRow<Name extends keyof Tables> = Insertable<Tables[Name]>;

/** Users' text as a key. Postgres indexes at most 2,700 bytes of a row. */
export function indexKey(text: string): string {
  return Buffer.byteLength(text) > 1000 ? hashOf(text) : text;
}

/** Called only once, with placeholders as `args`: it may put them into the query, but not compute with them. */
type BuildQuery<Args extends unknown[], Row> = (
  q: Queries,
  ...args: Args
) => Compilable<Row> & OperationNodeSource;

type Query<Args extends unknown[], Result> = (...args: Args) => Promise<Result>;

/** Picks the value of one SQL parameter out of a call's arguments. */
type Binder = (args: unknown[]) => unknown;

const queries: Queries = new QueryCreator({ executor: NOOP_QUERY_EXECUTOR });
let preparedCount = 0;

function compileNode(query: OperationNodeSource): CompiledQuery {
  return new SqliteQueryCompiler().compileQuery(
    query.toOperationNode() as RootOperationNode,
    createQueryId(),
  );
}

/** Each of `args` becomes a placeholder, or an object of placeholders if it is an object. */
function compile<Args extends unknown[]>(build: BuildQuery<Args, unknown>, args: Args): [string, Binder[]] {
  const binders = new Map<unknown, Binder>();
  function placeholder(binder: Binder): symbol {
    const symbol = Symbol("placeholder");
    binders.set(symbol, binder);
    return symbol;
  }
  const placeholders = args.map((arg, index) => {
    if (typeof arg !== "object" || arg === null) return placeholder((actual) => actual[index]);
    const field = (key: string): symbol =>
      placeholder((actual) => (actual[index] as Record<string, unknown>)[key]);
    return Object.fromEntries(Object.keys(arg).map((key) => [key, field(key)]));
  });
  const query = compileNode(build(queries, ...(placeholders as Args)));
  return [query.sql, query.parameters.map((value) => binders.get(value) ?? (() => value))];
}

/** Compiles a query on first use, since building a query costs more than running it. */
export function prepare<Args extends unknown[]>(
  build: BuildQuery<Args, unknown>,
): (...args: Args) => Statement {
  let compiled: [string, Binder[]] | undefined;
  const name = `q${(preparedCount += 1)}`;
  return (...args) => {
    const [text, binders] = (compiled ??= compile(build, args));
    return { name, text, values: binders.map((bind) => bind(args) as SqlValue) };
  };
}

/** Turns kysely queries into methods. Each must be SQL that both SQLite and Postgres accept. */
export abstract class StoreTable {
  protected readonly db: Database;

  constructor(db: Database) {
    this.db = db;
  }

  protected row<Args extends unknown[], Row>(build: BuildQuery<Args, Row>): Query<Args, Row | undefined> {
    const statement = prepare(build);
    return (...args) => this.db.row(statement(...args));
  }

  protected rows<Args extends unknown[], Row>(build: BuildQuery<Args, Row>): Query<Args, Row[]> {
    const statement = prepare(build);
    return (...args) => this.db.rows(statement(...args));
  }

  /** Runs a query whose text depends on its values, and so is not prepared. */
  protected select<Row>(build: BuildQuery<[], Row>): Promise<Row[]> {
    const { sql: text, parameters } = compileNode(build(queries));
    return this.db.rows({ text, values: parameters as SqlValue[] });
  }

  /** The method resolves to the number of rows that changed. To change several atomically, `prepare` and commit them. */
  protected change<Args extends unknown[]>(build: BuildQuery<Args, unknown>): Query<Args, number> {
    const statement = prepare(build);
    return async (...args) => (await this.db.commit([statement(...args)]))[0] ?? 0;
  }

  protected exists<Args extends unknown[]>(build: BuildQuery<Args, unknown>): Query<Args, boolean> {
    const row = this.row(build);
    return async (...args) => (await row(...args)) !== undefined;
  }

  /** For an aggregate that is selected as `n`. The method gives 0 in place of null. */
  protected number<Args extends unknown[]>(build: BuildQuery<Args, { n: number }>): Query<Args, number> {
    const row = this.row(build);
    return async (...args) => (await row(...args))?.n ?? 0;
  }

  /** For a query that selects a `jsonColumn` of one row, by its key. The method gives the parsed value. */
  protected json<Args extends unknown[], T>(
    build: BuildQuery<Args, { json: T }>,
  ): Query<Args, T | undefined> {
    const statement = prepare(build);
    return async (...args) => {
      const found = await this.db.row<{ json: string }>({ isLookup: true, ...statement(...args) });
      return found && (JSON.parse(found.json) as T);
    };
  }
}

export function jsonColumn<Value>(column: "body" | "pin"): AliasedRawBuilder<Value, "json"> {
  return sql.ref<Value>(column).as("json");
}

type JsonColumnName = "body" | "spec" | "state";

/** A string inside a JSON column, or the JSON text of an object or array. `path` is keys joined by dots. */
export function jsonField<Value extends string | null = string>(
  column: JsonColumnName,
  path: string,
): RawBuilder<Value> {
  return sql`json_extract(${sql.ref(column)}, ${sql.lit(`$.${path}`)})`;
}

export function jsonNumber(column: JsonColumnName, path: string): RawBuilder<number | null> {
  return sql`CAST(${jsonField(column, path)} AS DOUBLE PRECISION)`;
}

/** The columns that tell one run's rows apart, in the order of each table's index. */
export const ROW_KEYS = {
  attempts: ["measurement", "version", "variant", "position", "repeat"],
  results: ["measurement", "kind", "version", "variant", "item", "repeat"],
  offers: ["work"],
  calls: ["rowid"],
  grade_labels: ["attempt", "user"],
  cases: ["position"],
  run_documents: ["run"],
} as const satisfies { [Name in keyof Tables]?: readonly (keyof Tables[Name])[] };

/** Deletes at most `limit` of a run's rows, so that no transaction is long. */
export function deleteSome(table: keyof typeof ROW_KEYS, limit: number): BuildQuery<[run: string], unknown> {
  const key = sql.join([...new Set(["run", ...ROW_KEYS[table]])].map((column) => sql.ref(column)));
  return (q, run) =>
    q
      .deleteFrom(table)
      .where(
        sql<boolean>`(${key}) IN (SELECT ${key} FROM ${sql.table(table)} WHERE run = ${run} LIMIT ${sql.lit(limit)})`,
      );
}

export const PAGE_ROWS = 200;

/**
 * Keyset pagination, for bounded memory.
 * @param pageAfter gives at most `PAGE_ROWS` rows that follow `last`, or the first ones.
 */
export async function* paginate<Key, Row extends Key>(
  pageAfter: (last?: Key) => Promise<Row[]>,
): AsyncGenerator<Row> {
  let last: Key | undefined;
  do {
    const page = await pageAfter(last);
    for (const row of page) yield row;
    last = page[PAGE_ROWS - 1];
  } while (last);
}
