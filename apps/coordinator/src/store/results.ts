import type { AppFailure, JobDelivery, JobKey, JobKind, JobResult, ResultOf } from "@evalfarm/protocol";
import { LIMITS } from "@evalfarm/util";
import { type Scope, scopeColumns } from "./attempts.ts";
import { type NewRow, StoreTable, jsonColumn, jsonField } from "./table.ts";

export type SuiteRun = { key: JobKey; result: ResultOf<"evaluate"> };

/** Whether a rubric has an unanswered statement and no failed one, which makes its attempt an error. */
function isUndecided(result: JobResult): boolean {
  if (result.kind !== "ask") return false;
  const verdicts = Object.values(result.rulings).map(({ verdict }) => verdict);
  return verdicts.includes(null) && !verdicts.includes("fail");
}

/** How the command of a result failed, or null. */
export const FAILURE_STATUS = jsonField<AppFailure | null>("body", "$.failure.status");

/** Job results from workers: one row for each job, however often it was delivered. */
export class ResultTable extends StoreTable {
  readonly #insert = this.change((q, row: NewRow<"results">) => {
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
  accept(deliveries: readonly JobDelivery[]): boolean[] {
    return this.db.transaction(() => deliveries.map((delivery) => this.#add(delivery)));
  }

  #add({ kind, key, worker, execution, result }: JobDelivery): boolean {
    const isError = result.kind === "error";
    const added = this.#insert({
      kind,
      worker,
      // With no execution id, an error matches no ledger calls, so its spend counts as retries.
      execution: isError ? "" : execution.id,
      duration_ms: execution.duration_ms,
      // `prepare` is redone so that a resume checks that the images are still the pinned ones.
      redo_on_resume: Number(isError || kind === "prepare" || isUndecided(result)),
      body: JSON.stringify(result),
      ...key,
    });
    return added > 0;
  }

  readonly find = this.json((q, kind: JobKind, key: JobKey) =>
    q
      .selectFrom("results")
      .select(jsonColumn<JobResult>("body"))
      .where((eb) => eb.and({ ...scopeColumns(key), kind, item: key.item, repeat: key.repeat })),
  );

  readonly #ofKind = this.rows((q, run: string, kind: JobKind) =>
    q
      .selectFrom("results")
      .select(["run", "measurement", "version", "variant", "item", "repeat", "body"])
      .where((eb) => eb.and({ run, kind })),
  );

  /** The suite jobs that finished without an error. */
  suiteRuns(run: string): SuiteRun[] {
    return this.#ofKind(run, "evaluate").flatMap(({ body, ...key }) => {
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
  redoOnResume(scope: Scope & { repeat?: number }, kind: JobKind): void {
    this.#markRedo(scope, kind, scope.repeat ?? null);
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
    q.deleteFrom("results").where("run", "=", run).where(FAILURE_STATUS, "=", "over_limit"),
  );

  readonly clearForResume = this.change((q, run: string) =>
    q.deleteFrom("results").where((eb) => eb.and({ run, redo_on_resume: 1 })),
  );
}
