import {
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

/**
 * Turns kysely queries into methods. Each is compiled on first use, since building a query costs more than running
 * it. They bypass kysely's async driver, so that no other request can come between the queries of one operation.
 */
export abstract class StoreTable {
  protected readonly db: StoreDatabase;

  constructor(db: StoreDatabase) {
    this.db = db;
  }

  protected row<Args extends unknown[], Row>(
    build: BuildQuery<Args, Row>,
  ): (...args: Args) => Row | undefined {
    return this.#prepare("row", build);
  }

  protected rows<Args extends unknown[], Row>(build: BuildQuery<Args, Row>): (...args: Args) => Row[] {
    return this.#prepare("rows", build);
  }

  /** The method returns the number of rows that changed. */
  protected change<Args extends unknown[]>(build: BuildQuery<Args, unknown>): (...args: Args) => number {
    return this.#prepare("change", build);
  }

  #prepare<Args extends unknown[], Result>(
    run: "row" | "rows" | "change",
    build: BuildQuery<Args, unknown>,
  ): (...args: Args) => Result {
    let compiled: [string, Binder[]] | undefined;
    return (...args) => {
      const [text, binders] = (compiled ??= compile(build, args));
      return this.db[run](
        text,
        binders.map((bind) => bind(args) as SqlValue),
      ) as Result;
    };
  }
}

/** A value inside a JSON column, by a key or a `$.path`. */
export function jsonField<Value>(column: "body" | "spec" | "state", path: string): RawBuilder<Value> {
  return sql`${sql.ref(column)} ->> ${sql.lit(path)}`;
}

export function parseBody<Value>(row: { body: string } | undefined): Value | undefined {
  return row && (JSON.parse(row.body) as Value);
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
