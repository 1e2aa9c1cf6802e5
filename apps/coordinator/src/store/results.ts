import {
  type AppFailure,
  type Hash,
  type JobDelivery,
  type JobKey,
  type JobKind,
  type JobResult,
  MAIN,
  type ResultOf,
  type Reused,
} from "@evalfarm/protocol";
import { LIMITS, sum } from "@evalfarm/util";
import { type SelectQueryBuilder, sql } from "kysely";
import { type Scope, scopeColumns } from "./attempts.ts";
import type { Statement } from "./database.ts";
import type { ReusableResult } from "./reusable-results.ts";
import type { Tables } from "./schema.ts";
import {
  type NewRow,
  PAGE_ROWS,
  type Queries,
  ROW_KEYS,
  StoreTable,
  jsonColumn,
  jsonField,
  paginate,
  prepare,
} from "./table.ts";

/** `work` is set if a later run may reuse the result. */
export type AcceptedResult = Omit<JobDelivery, "ticket"> & { work?: Hash | undefined };

export interface ReusedResult extends Pick<JobDelivery, "kind" | "key"> {
  result: JobResult;
  work: Hash;
  saved_usd: number;
}

/** The empty id keeps a result that no worker made out of the averages from which later runs are estimated. */
export const NO_EXECUTION = { id: "", duration_ms: 0, model_ms: 0, limiter_ms: 0 };

const KEY_COLUMNS = ROW_KEYS.results;
const KEY_LIST = sql.join(KEY_COLUMNS.map((name) => sql.ref(name)));
type ResultKey = Record<(typeof KEY_COLUMNS)[number], string | number>;
const BEFORE_ALL: ResultKey = { measurement: "", kind: "", version: "", variant: "", item: 0, repeat: 0 };

function resultAt(q: Queries, kind: JobKind, key: JobKey): SelectQueryBuilder<Tables, "results", object> {
  return q
    .selectFrom("results")
    .where((eb) => eb.and({ ...scopeColumns(key), kind, item: key.item, repeat: key.repeat }));
}

export type SuiteRun = { key: JobKey; result: ResultOf<"evaluate"> };

/** Whether a rubric has an unanswered statement and no failed one, which makes its attempt an error. */
function isUndecided(result: JobResult): boolean {
  if (result.kind !== "ask") return false;
  const verdicts = Object.values(result.rulings).map(({ verdict }) => verdict);
  return verdicts.includes(null) && !verdicts.includes("fail");
}

/** How the command of a result failed, or null. */
export const FAILURE_STATUS = jsonField<AppFailure | null>("body", "failure.status");

/** Job results from workers: one row for each job, however often it was delivered. */
export class ResultTable extends StoreTable {
  readonly #insert = prepare((q, row: NewRow<"results">) => {
    const ifRunExists = q
      .selectFrom("runs")
      .select((eb) => Object.entries(row).map(([column, value]) => eb.val(value).as(column)))
      .where("id", "=", row.run)
      .where("status", "!=", "deleted");
    return q
      .insertInto("results")
      .columns(Object.keys(row) as (keyof typeof row)[])
      .expression(ifRunExists)
      .onConflict((conflict) => conflict.doNothing());
  });

  /** Stores all in one commit. Returns false for each whose job already has a result, or whose run is unknown. */
  accept(deliveries: readonly AcceptedResult[]): Promise<boolean[]> {
    return this.#addAll(deliveries.map((delivery) => this.#addition(delivery)));
  }

  /** Stores earlier runs' results as this run's own, in one commit. */
  adopt(results: readonly ReusedResult[]): Promise<boolean[]> {
    return this.#addAll(
      results.map((reused) =>
        this.#addition({ worker: "", execution: NO_EXECUTION, ...reused }, reused.saved_usd),
      ),
    );
  }

  async #addAll(additions: Statement[]): Promise<boolean[]> {
    return (await this.db.commit(additions)).map((added) => added > 0);
  }

  #addition(
    accepted: Pick<AcceptedResult, "kind" | "key" | "worker" | "execution" | "work"> & { result: JobResult },
    saved_usd: number | null = null,
  ): Statement {
    const { kind, key, worker, execution, result, work } = accepted;
    const isError = result.kind === "error";
    return this.#insert({
      kind,
      worker,
      // With no execution id, an error matches no ledger calls, so its spend counts as retries.
      execution: isError ? "" : execution.id,
      duration_ms: execution.duration_ms,
      // `prepare` is redone so that a resume checks that the images are still the pinned ones.
      redo_on_resume: Number(isError || kind === "prepare" || isUndecided(result)),
      body: JSON.stringify(result),
      work: work ?? null,
      reused_from: result.reused_from ?? null,
      saved_usd,
      ...key,
    });
  }

  readonly find = this.json((q, kind: JobKind, key: JobKey) =>
    resultAt(q, kind, key).select(jsonColumn<JobResult>("body")),
  );

  readonly #workOf = this.row((q, kind: JobKind, key: JobKey) => resultAt(q, kind, key).select("work"));

  async workOf(kind: JobKind, key: JobKey): Promise<Hash | null> {
    return (await this.#workOf(kind, key))?.work ?? null;
  }

  /** Keeps later runs from reusing a result. */
  readonly forgetWork = this.change((q, kind: JobKind, key: JobKey) =>
    q
      .updateTable("results")
      .set({ work: null })
      .where((eb) => eb.and({ ...scopeColumns(key), kind, item: key.item, repeat: key.repeat })),
  );

  readonly #pageAfter = this.rows((q, run: string, last: ResultKey) =>
    q
      .selectFrom("results")
      .select([...KEY_COLUMNS, "work", "reused_from", "redo_on_resume", "body"])
      .where("run", "=", run)
      .where(sql<boolean>`(${KEY_LIST}) > (${sql.join(KEY_COLUMNS.map((name) => last[name]))})`)
      .orderBy(KEY_LIST)
      .limit(PAGE_ROWS),
  );

  /** The results that a later run may reuse: none that a resume would make again. */
  async *reusableOf(run: string): AsyncGenerator<ReusableResult> {
    const rows = paginate((last: ResultKey = BEFORE_ALL) => this.#pageAfter(run, last));
    for await (const { work, reused_from, redo_on_resume, body } of rows) {
      if (work && !redo_on_resume) yield { work, origin: reused_from ?? run, body };
    }
  }

  readonly #reused = this.rows((q, run: string) =>
    q
      .selectFrom("results")
      .select((eb) => [
        ...(["measurement", "kind", "variant", "reused_from"] as const),
        eb.fn.countAll<number>().as("count"),
        eb.fn.coalesce(eb.fn.sum<number>("saved_usd"), eb.lit(0)).as("usd"),
      ])
      .where("run", "=", run)
      .where("reused_from", "is not", null)
      .groupBy(["measurement", "kind", "variant", "reused_from"])
      .orderBy(sql`measurement, kind, variant, reused_from`),
  );

  async reusedBy(run: string): Promise<Reused> {
    const groups = await this.#reused(run);
    const jobs = new Map<string, Reused["jobs"][number]>();
    // The other measurements of a sweep only check its graders.
    for (const { kind, variant, count } of groups.filter(({ measurement }) => measurement === MAIN)) {
      const name = `${kind} ${variant}`;
      jobs.set(name, { kind, variant, count: count + (jobs.get(name)?.count ?? 0) });
    }
    const from = [...new Set(groups.flatMap(({ reused_from }) => reused_from ?? []))];
    return { from, jobs: [...jobs.values()], saved_usd: Number(sum(groups, ({ usd }) => usd).toFixed(10)) };
  }

  readonly #ofKind = this.rows((q, run: string, kind: JobKind) =>
    q
      .selectFrom("results")
      .select(["run", "measurement", "version", "variant", "item", "repeat", "body"])
      .where((eb) => eb.and({ run, kind }))
      .orderBy(KEY_LIST),
  );

  /** The suite jobs that finished without an error. */
  async suiteRuns(run: string): Promise<SuiteRun[]> {
    return (await this.#ofKind(run, "evaluate")).flatMap(({ body, ...key }) => {
      const result = JSON.parse(body) as JobResult;
      return result.kind === "evaluate" ? { key, result } : [];
    });
  }

  readonly #markRedo = this.change((q, scope: Scope, kind: JobKind, repeat: number | null) =>
    q
      .updateTable("results")
      .set({ redo_on_resume: 1 })
      .where((eb) =>
        eb.and({ ...scopeColumns(scope), kind, repeat: eb.fn.coalesce(eb.val(repeat), "repeat") }),
      ),
  );

  /** Marks results that proved unusable, such as a suite's unreadable file: one repeat, or all if none is given. */
  async redoOnResume(scope: Scope & { repeat?: number }, kind: JobKind): Promise<void> {
    await this.#markRedo(scope, kind, scope.repeat ?? null);
  }

  /** Marks the jobs of one attempt, those of its graders included. */
  readonly redoAttemptOnResume = this.change((q, key: JobKey) =>
    q
      .updateTable("results")
      .set({ redo_on_resume: 1 })
      .where((eb) => eb.and({ ...scopeColumns(key), repeat: key.repeat }))
      .where((eb) => eb(eb("item", "%", eb.lit(LIMITS.cases)), "=", key.item)),
  );

  readonly clearOverLimit = this.change((q, run: string) =>
    q
      .deleteFrom("results")
      .where("run", "=", run)
      // Spares parsing nearly every result.
      .where("body", "like", "%over_limit%")
      .where(FAILURE_STATUS, "=", "over_limit"),
  );

  readonly clearForResume = this.change((q, run: string) =>
    q.deleteFrom("results").where((eb) => eb.and({ run, redo_on_resume: 1 })),
  );
}
