import {
  type AliasedRawBuilder,
  type Compilable,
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
import type { SqlValue, StoreDatabase } from "./database.ts";
import type { Tables } from "./schema.ts";

export type Queries = QueryCreator<Tables>;
export type NewRow<Name extends keyof Tables> = Insertable<Tables[Name]>;

/** Called only once, with placeholders as `args`: it may put them into the query, but not compute with them. */
type BuildQuery<Args extends unknown[], Row> = (
  q: Queries,
  ...args: Args
) => Compilable<Row> & OperationNodeSource;

type Query<Args extends unknown[], Result> = (...args: Args) => Result;

/** Picks the value of one SQL parameter out of a call's arguments. */
type Binder = (args: unknown[]) => unknown;

const queries: Queries = new QueryCreator({ executor: NOOP_QUERY_EXECUTOR });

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
  const node = build(queries, ...(placeholders as Args)).toOperationNode() as RootOperationNode;
  const query = new SqliteQueryCompiler().compileQuery(node, createQueryId());
  return [query.sql, query.parameters.map((value) => binders.get(value) ?? (() => value))];
}

/** Compiles a query on first use, since building a query costs more than running it. */
function prepare<Args extends unknown[], Result>(
  build: BuildQuery<Args, unknown>,
  run: (text: string, values: SqlValue[]) => Result,
): Query<Args, Result> {
  let compiled: [string, Binder[]] | undefined;
  return (...args) => {
    const [text, binders] = (compiled ??= compile(build, args));
    const values = binders.map((bind) => bind(args) as SqlValue);
    return run(text, values);
  };
}

/**
 * Turns kysely queries into methods. They bypass kysely's async driver, so that no other request can come between the
 * queries of one operation.
 */
export abstract class StoreTable {
  protected readonly db: StoreDatabase;

  constructor(db: StoreDatabase) {
    this.db = db;
  }

  protected row<Args extends unknown[], Row>(build: BuildQuery<Args, Row>): Query<Args, Row | undefined> {
    return prepare(build, (text, values) => this.db.row(text, values));
  }

  protected rows<Args extends unknown[], Row>(build: BuildQuery<Args, Row>): Query<Args, Row[]> {
    return prepare(build, (text, values) => this.db.rows(text, values));
  }

  /** The method returns the number of rows that changed. */
  protected change<Args extends unknown[]>(build: BuildQuery<Args, unknown>): Query<Args, number> {
    return prepare(build, (text, values) => this.db.change(text, values));
  }

  protected exists<Args extends unknown[]>(build: BuildQuery<Args, unknown>): Query<Args, boolean> {
    return prepare(build, (text, values) => this.db.row(text, values) !== undefined);
  }

  /** For an aggregate that is selected as `n`. The method returns 0 in place of null. */
  protected number<Args extends unknown[]>(build: BuildQuery<Args, { n: number }>): Query<Args, number> {
    return prepare(build, (text, values) => this.db.row<{ n: number | null }>(text, values)?.n ?? 0);
  }

  /** For a query that selects a `jsonColumn`. The method returns the first row's parsed value. */
  protected json<Args extends unknown[], T>(
    build: BuildQuery<Args, { json: T }>,
  ): Query<Args, T | undefined> {
    return prepare(build, (text, values) => {
      const row = this.db.row<{ json: string }>(text, values);
      return row && (JSON.parse(row.json) as T);
    });
  }
}

export function jsonColumn<Value>(column: "body" | "pin"): AliasedRawBuilder<Value, "json"> {
  return sql.ref<Value>(column).as("json");
}

/** A value inside a JSON column, by a key or a `$.path`. */
export function jsonField<Value>(column: "body" | "spec" | "state", path: string): RawBuilder<Value> {
  return sql`${sql.ref(column)} ->> ${sql.lit(path)}`;
}

export const PAGE_ROWS = 200;

/** Keyset pagination on a positive integer column, for bounded memory. `pageAfter` must be limited to `PAGE_ROWS`. */
export function* paginate<Key extends string, Row extends Record<Key, number>>(
  pageAfter: (after: number) => Row[],
  key: Key,
): Generator<Row> {
  for (let after: number | undefined = 0; after !== undefined;) {
    const page = pageAfter(after);
    yield* page;
    after = page[PAGE_ROWS - 1]?.[key];
  }
}
