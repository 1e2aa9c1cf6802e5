import type { Attempt, Grade, Hash, JobKey, MeteredCall, Spend, Status, TextRef } from "@evalfarm/protocol";
import { Batcher, groupBy } from "@evalfarm/util";
import type { SelectQueryBuilder } from "kysely";
import type { Statement } from "./database.ts";
import type { Tables } from "./schema.ts";
import {
  type NewRow,
  PAGE_ROWS,
  type Queries,
  StoreTable,
  jsonField,
  paginate,
  jsonColumn,
  prepare,
} from "./table.ts";

/** The attempts of one variant of one version in one measurement. */
export type Scope = Pick<JobKey, "run" | "measurement" | "version" | "variant">;

export interface StoredAttempt
  extends
    Spend,
    Grade,
    Pick<
      Attempt,
      "repeat" | "status" | "message" | "sources" | "agent" | "changed_programs" | "reused_from"
    > {
  output: TextRef;
  stderr: TextRef;
  /** JSON text. */
  transcript: TextRef;
  /** The blob that lists the collected files, if there are any. */
  artifacts?: Hash | null;
  /** The app's model calls, followed by its graders'. */
  calls: readonly MeteredCall[];
  /** The request and response bodies of `calls`: one `CallLog` for each command. */
  bodies: readonly TextRef[];
  /** JSON: the `FetchRecord`s of each command that has any. */
  fetches?: readonly TextRef[];
}

/** An `over_limit` attempt whose limit may yet be raised. As an `error` it is in no score, and can be replaced. */
export const STOPPED_FOR_NOW = { status: "error", stop_reason: "over_limit" } as const;

export function scopeColumns({ run, measurement, version, variant }: Scope): Scope {
  return { run, measurement, version, variant };
}

const SCOPE_ORDER = ["measurement", "version", "variant"] as const;

function inScope(q: Queries, scope: Scope): SelectQueryBuilder<Tables, "attempts", object> {
  return q.selectFrom("attempts").where((eb) => eb.and(scopeColumns(scope)));
}

function attemptAt(q: Queries, scope: Scope, position: number, repeat: number): ReturnType<typeof inScope> {
  return inScope(q, scope).where((eb) => eb.and({ position, repeat }));
}

/** Graded attempts, which workflows derive from job results. */
export class AttemptTable extends StoreTable {
  readonly #commits = new Batcher((writes: Statement[]) => this.db.commit(writes));

  readonly #upsert = prepare((q, row: NewRow<"attempts">) =>
    q
      .insertInto("attempts")
      .values(row)
      .onConflict((conflict) =>
        conflict
          .columns(["run", "measurement", "version", "variant", "position", "repeat"])
          .doUpdateSet((eb) => ({ status: eb.ref("excluded.status"), body: eb.ref("excluded.body") }))
          .where("attempts.status", "=", "error")
          .whereRef("attempts.body", "!=", "excluded.body"),
      ),
  );

  /** Overwrites an existing attempt only if that is an `error`. */
  #write(scope: Scope, position: number, attempt: StoredAttempt): Statement {
    const [{ repeat, status }, body] = [attempt, JSON.stringify(attempt)];
    return this.#upsert({ position, repeat, status, body, ...scopeColumns(scope) });
  }

  /** Concurrent calls share one commit. Resolves to whether the stored attempt changed. */
  async record(scope: Scope, position: number, attempt: StoredAttempt): Promise<boolean> {
    return (await this.#commits.add(this.#write(scope, position, attempt))) > 0;
  }

  readonly #deleteScope = prepare((q, scope: Scope) =>
    q.deleteFrom("attempts").where((eb) => eb.and(scopeColumns(scope))),
  );
  readonly #statuses = this.rows((q, scope: Scope) =>
    inScope(q, scope).select(["position", "repeat", "status"]),
  );

  /** For a suite, whose attempts are all read again from its result files. Returns the statuses that are new. */
  async replaceAll(
    scope: Scope,
    attempts: readonly { position: number; attempt: StoredAttempt }[],
  ): Promise<Status[]> {
    const earlier = new Set(
      (await this.#statuses(scope)).map((row) => `${row.position} ${row.repeat} ${row.status}`),
    );
    const writes = attempts.map(({ position, attempt }) => this.#write(scope, position, attempt));
    await this.db.commit([this.#deleteScope(scope), ...writes]);
    return attempts.flatMap(({ position, attempt: { repeat, status } }) =>
      earlier.has(`${position} ${repeat} ${status}`) ? [] : status,
    );
  }

  readonly countInRun = this.number((q, run: string) =>
    q
      .selectFrom("attempts")
      .select((eb) => eb.fn.countAll<number>().as("n"))
      .where("run", "=", run),
  );

  readonly countOfVersion = this.number((q, run: string, version: string) =>
    q
      .selectFrom("attempts")
      .select((eb) => eb.fn.countAll<number>().as("n"))
      .where((eb) => eb.and({ run, version })),
  );

  readonly hasAny = this.exists((q, scope: Scope) => inScope(q, scope).select("position").limit(1));

  readonly hasOverLimit = this.exists((q, run: string) =>
    q
      .selectFrom("attempts")
      .select("position")
      .where("run", "=", run)
      .where("status", "=", "over_limit")
      .limit(1),
  );

  readonly #someOverLimit = this.rows((q, run: string) =>
    q
      .selectFrom("attempts")
      .selectAll()
      .where((eb) => eb.and({ run, status: "over_limit" }))
      .limit(PAGE_ROWS),
  );
  readonly #rewrite = prepare((q, { status, body, ...key }: NewRow<"attempts">) =>
    q
      .updateTable("attempts")
      .set({ status, body })
      .where((eb) => eb.and(key)),
  );

  async reopenOverLimit(run: string): Promise<void> {
    for (let rows; (rows = await this.#someOverLimit(run)).length > 0;) {
      const reopened = rows.map((row) => {
        const body = JSON.stringify({ ...(JSON.parse(row.body) as StoredAttempt), ...STOPPED_FOR_NOW });
        return this.#rewrite({ ...row, status: STOPPED_FOR_NOW.status, body });
      });
      await this.db.commit(reopened);
    }
  }

  readonly #settledFrom = this.rows((q, scope: Scope, position: number, repeat: number) =>
    inScope(q, scope)
      .select("position")
      .where("position", ">=", position)
      .where("repeat", "=", repeat)
      .where("status", "!=", "error")
      .orderBy("position")
      .limit(PAGE_ROWS),
  );

  /** Tells whether attempts are stored with a final status, which is any but `error`. Ask for each repeat's cases in order. */
  settledIn(scope: Scope): (position: number, repeat: number) => Promise<boolean> {
    let page = { repeat: 0, end: 0, positions: new Set<number>() };
    return async (position, repeat) => {
      if (repeat !== page.repeat || position > page.end) {
        const positions = (await this.#settledFrom(scope, position, repeat)).map((row) => row.position);
        page = { repeat, end: positions[PAGE_ROWS - 1] ?? Infinity, positions: new Set(positions) };
      }
      return page.positions.has(position);
    };
  }

  readonly find = this.json((q, scope: Scope, position: number, repeat: number) =>
    attemptAt(q, scope, position, repeat).select(jsonColumn<StoredAttempt>("body")),
  );

  readonly #page = this.rows((q, scope: Scope, position: number, after: number) =>
    inScope(q, scope)
      .select(["repeat", "body"])
      .where("position", "=", position)
      .where("repeat", ">", after)
      .orderBy("repeat")
      .limit(PAGE_ROWS),
  );

  async *ofCase(scope: Scope, position: number): AsyncGenerator<StoredAttempt> {
    const rows = paginate((last?: { repeat: number }) => this.#page(scope, position, last?.repeat ?? 0));
    for await (const { body } of rows) yield JSON.parse(body) as StoredAttempt;
  }

  readonly #pageFrom = this.rows((q, scope: Scope, position: number, limit: number) =>
    inScope(q, scope)
      .select(["position", "body"])
      .where("position", ">=", position)
      .orderBy("position")
      .orderBy("repeat")
      .limit(limit),
  );

  /**
   * `ofCase` for one pass through the cases in their order. It reads ahead, since a query costs more than its rows.
   * @param readers how many are used side by side, and so share one page's memory.
   */
  readerOf(scope: Scope, readers = 1): (position: number) => Promise<StoredAttempt[]> {
    const limit = Math.ceil(PAGE_ROWS / readers);
    let [bodies, end] = [new Map<number, { body: string }[]>(), 0];
    return async (position) => {
      if (position >= end) {
        const rows = await this.#pageFrom(scope, position, limit);
        bodies = groupBy(rows, (row) => row.position);
        // A full page may lack some of its last case's attempts.
        end = rows[limit - 1]?.position ?? Infinity;
      }
      if (position < end) {
        return (bodies.get(position) ?? []).map(({ body }) => JSON.parse(body) as StoredAttempt);
      }
      const all: StoredAttempt[] = [];
      for await (const attempt of this.ofCase(scope, position)) all.push(attempt);
      return all;
    };
  }

  readonly #firstWith = this.row((q, scope: Scope, caseId: string, status: Status) => {
    const cases = q.selectFrom("cases").select("position").where("run", "=", scope.run);
    const position = cases.where(jsonField("body", "id"), "=", caseId);
    const attempts = inScope(q, scope).where((eb) => eb.and({ position, status }));
    return attempts.select("body").orderBy("repeat").limit(1);
  });

  async firstWith(scope: Scope, caseId: string, status: Status): Promise<StoredAttempt | undefined> {
    const row = await this.#firstWith(scope, caseId, status);
    return row && (JSON.parse(row.body) as StoredAttempt);
  }

  readonly #scopeFrom = this.row((q, from: Scope) =>
    q
      .selectFrom("attempts")
      .select(["run", ...SCOPE_ORDER])
      .where("run", "=", from.run)
      .where((eb) =>
        eb(eb.refTuple(...SCOPE_ORDER), ">=", eb.tuple(from.measurement, from.version, from.variant)),
      )
      .orderBy("measurement")
      .orderBy("version")
      .orderBy("variant")
      .limit(1),
  );

  /** Seeks from one to the next in the index, where DISTINCT would read every attempt's entry. */
  async scopes(run: string): Promise<Scope[]> {
    const found: Scope[] = [];
    let scope = await this.#scopeFrom({ run, measurement: "", version: "", variant: "" });
    while (scope) {
      found.push(scopeColumns(scope));
      // The next text after this one, since SQLite seeks a row value only with >=.
      scope = await this.#scopeFrom({ ...scopeColumns(scope), variant: `${scope.variant}\u0001` });
    }
    return found;
  }
}
