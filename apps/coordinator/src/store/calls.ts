import {
  type Charge,
  type JobAverage,
  type JobKind,
  type LedgerEntry,
  type Reservation,
  type RunSpend,
  SPEND_PARTS,
  type Settlement,
  type SpendTotal,
  jobKeySchema,
} from "@evalfarm/protocol";
import { Batcher } from "@evalfarm/util";
import {
  type Expression,
  type ExpressionWrapper,
  type SelectQueryBuilder,
  type SqlBool,
  expressionBuilder,
  sql,
} from "kysely";
import type { Statement } from "./database.ts";
import { FAILURE_STATUS } from "./results.ts";
import type { Tables } from "./schema.ts";
import { type NewRow, PAGE_ROWS, type Queries, StoreTable, paginate, prepare } from "./table.ts";

export interface StoredCall extends Charge {
  id: string;
  run: string;
  upstream: string;
}

type ChargeColumns = Pick<NewRow<"calls">, "model" | "tokens" | "cost_usd" | "estimated" | "wasted">;

const eb = expressionBuilder<Tables, "calls" | "results">();

/** Raw SQL: the partial index `estimated_calls` is used only if a query repeats its condition, with no parameter. */
const IS_ESTIMATE = sql<boolean>`estimated = 1`;
const isEstimateOf = (id: string): Expression<SqlBool> => eb.and([IS_ESTIMATE, eb("id", "=", id)]);
const STORED_CALL = ["id", "run", "upstream", "tokens", "cost_usd"] as const;
const EXECUTION_KEY = [...jobKeySchema.keyof().options, "execution"] as const;
/** The kind of the job that made a call. */
const JOB_KIND = eb
  .case("calls.kind")
  .when("simulator")
  .then("run" as const)
  .when("verifier")
  .then("task" as const)
  .else(eb.ref("calls.kind"))
  .end()
  .$castTo<JobKind>();

/** Each of a run's calls, joined with the accepted result that it led to, if any. */
function callsWithResults(q: Queries, run: string): SelectQueryBuilder<Tables, "calls" | "results", object> {
  const joined = q
    .selectFrom("calls")
    .leftJoin("results", (join) =>
      EXECUTION_KEY.reduce(
        (on, column) => on.onRef(`calls.${column}`, "=", `results.${column}`),
        join.on("results.kind", "=", JOB_KIND),
      ),
    );
  return joined.where("calls.run", "=", run) as SelectQueryBuilder<Tables, "calls" | "results", object>;
}

const PART = eb
  .case()
  .when(eb("wasted", "=", 1).or("worker", "is", null))
  .then("retries" as const)
  .when("calls.kind", "in", ["grade", "ask", "judge", "verifier"])
  .then("graders" as const)
  .when("calls.kind", "=", "propose")
  .then("proposer" as const)
  .when("calls.kind", "=", "simulator")
  .then("simulator" as const)
  .else("app" as const)
  .end();

const COUNT = eb.fn.countAll<number>();
const UNPRICED = eb(COUNT, "-", eb.fn.count<number>("cost_usd"));
const total = (
  column: "cost_usd" | "estimated" | "tokens",
): ExpressionWrapper<Tables, "calls" | "results", number> =>
  eb.fn.coalesce(eb.fn.sum<number>(column), eb.lit(0));
const SUM_USD = total("cost_usd");
/** Null if any call has no price. Rounded, so that twenty calls at $0.10 make exactly $2. */
const COST_USD = eb
  .case()
  .when(UNPRICED, "=", 0)
  .then(eb.fn<number>("round", [eb.cast(SUM_USD, "numeric"), eb.lit(10)]))
  .end();
const TOTALS = [
  COUNT.as("calls"),
  total("estimated").as("estimated_calls"),
  UNPRICED.as("unpriced_calls"),
  total("tokens").as("tokens"),
  COST_USD.as("cost_usd"),
] as const;

const NO_SPEND: SpendTotal = { calls: 0, estimated_calls: 0, unpriced_calls: 0, tokens: 0, cost_usd: 0 };

/**
 * The ledger of model calls. A call is written as an estimate before it is sent, so that a killed process cannot
 * leave spend unrecorded. Only estimates are looked up by id, which keeps that index small.
 */
export class CallTable extends StoreTable {
  /** Concurrent writes share one commit, in the order of their calls. */
  readonly #commits = new Batcher((writes: Statement[]) => this.db.commit(writes));

  readonly #insert = prepare((q, key: Reservation["key"], call: Omit<Reservation, "key">) => {
    const { id, kind, execution, upstream, model, tokens, cost_usd } = call;
    const row = { ...key, id, kind, execution, upstream, model, tokens, cost_usd };
    return q
      .insertInto("calls")
      .values({ ...row, estimated: 1, wasted: 0, open: 1 })
      .onConflict((conflict) => conflict.column("id").where(IS_ESTIMATE).doUpdateSet({ open: 1 }));
  });

  async open(reservation: Reservation): Promise<void> {
    await this.#commits.add(this.#insert(reservation.key, reservation));
  }

  readonly #delete = prepare((q, id: string) => q.deleteFrom("calls").where(isEstimateOf(id)));
  readonly #close = prepare((q, id: string, charge: ChargeColumns) =>
    q
      .updateTable("calls")
      .set({ ...charge, open: 0 })
      .where(isEstimateOf(id)),
  );

  /** Resolves to false if the call had been settled already. */
  async settle({ id, charge }: Settlement): Promise<boolean> {
    if (!charge) return (await this.#commits.add(this.#delete(id))) > 0;
    const { model, tokens, cost_usd, estimated, wasted } = charge;
    const columns = { model, tokens, cost_usd, estimated: Number(estimated), wasted: Number(wasted) };
    return (await this.#commits.add(this.#close(id, columns))) > 0;
  }

  readonly #abandon = prepare((q, id: string) =>
    q.updateTable("calls").set({ open: 0 }).where(isEstimateOf(id)),
  );

  /** Closes a call that was never settled, and keeps its estimate as its cost. */
  async abandon(id: string): Promise<void> {
    await this.#commits.add(this.#abandon(id));
  }

  readonly find = this.row((q, id: string) =>
    q.selectFrom("calls").select(STORED_CALL).where(isEstimateOf(id)),
  );

  readonly stillOpen = this.rows((q) =>
    q.selectFrom("calls").select(STORED_CALL).where(IS_ESTIMATE).where("open", "=", 1),
  );

  readonly #committed = this.row((q, run: string) =>
    q
      .selectFrom("calls")
      .select([SUM_USD.as("usd"), UNPRICED.as("unpriced")])
      .where("run", "=", run),
  );

  /** A run's spend, with open calls counted at their reserved maximum. */
  async committed(run: string): Promise<{ usd: number; unpriced: number }> {
    return (await this.#committed(run)) ?? { usd: 0, unpriced: 0 };
  }

  /** A run's spend without the open calls, whose reserved maximum would overstate it. */
  readonly closedSpend = this.row((q, run: string) =>
    q
      .selectFrom("calls")
      .select([TOTALS[0], COST_USD.as("spent_usd")])
      .where("run", "=", run)
      .where("open", "=", 0),
  );

  /** What a version's attempts have cost, with their graders. */
  readonly attemptsCost = this.number((q, run: string, version: string) =>
    q
      .selectFrom("calls")
      .select(SUM_USD.as("n"))
      .where("run", "=", run)
      .where("version", "=", version)
      .where("kind", "!=", "propose"),
  );

  readonly #total = this.rows((q, run: string) =>
    q.selectFrom("calls").select(TOTALS).where("run", "=", run),
  );
  readonly #totalByPart = this.rows((q, run: string) =>
    callsWithResults(q, run)
      .select([PART.as("part"), ...TOTALS])
      .groupBy("part"),
  );

  async spendOf(run: string): Promise<Omit<RunSpend, "budget_usd">> {
    const [overall = NO_SPEND] = await this.#total(run);
    const byPart = new Map((await this.#totalByPart(run)).map(({ part, ...totals }) => [part, totals]));
    const listed = SPEND_PARTS.filter((part) => part !== "simulator" || byPart.has(part));
    const parts = Object.fromEntries(listed.map((part) => [part, byPart.get(part) ?? NO_SPEND]));
    return { ...overall, parts };
  }

  /** The most that any one attempt used, of those that no limit stopped. Each figure is null if there is none. */
  readonly mostByFinishedAttempt = this.row((q, run: string) => {
    const attempts = callsWithResults(q, run)
      .select(TOTALS)
      .where(PART, "=", "app")
      .where(FAILURE_STATUS, "is distinct from", eb.val("over_limit" as const))
      .groupBy("calls.execution");
    return q
      .selectFrom(attempts.as("each"))
      .select(({ fn }) => [
        fn.max<number | null>("calls").as("calls"),
        fn.max<number | null>("cost_usd").as("cost_usd"),
        fn.max<number | null>("tokens").as("tokens"),
      ]);
  });

  readonly #jobsByKind = this.rows((q, run: string) =>
    q
      .selectFrom("results")
      .select(["kind", "variant", COUNT.as("jobs"), eb.fn.avg<number>("duration_ms").as("duration_ms")])
      .where("run", "=", run)
      .where("execution", "!=", "")
      .where("kind", "!=", "prepare")
      .groupBy(["kind", "variant"])
      .orderBy("kind")
      .orderBy("variant"),
  );
  readonly #costByKind = this.rows((q, run: string) =>
    callsWithResults(q, run)
      .select(["results.kind", "calls.variant", COST_USD.as("usd")])
      .where(PART, "!=", "retries")
      .groupBy(["results.kind", "calls.variant"]),
  );

  async averagesOf(run: string): Promise<JobAverage[]> {
    const costs = new Map(
      (await this.#costByKind(run)).map(({ kind, variant, usd }) => [`${kind} ${variant}`, usd]),
    );
    return (await this.#jobsByKind(run)).map((group) => {
      const usd = costs.get(`${group.kind} ${group.variant}`);
      return { ...group, cost_usd: usd === null ? null : (usd ?? 0) / group.jobs };
    });
  }

  readonly #page = this.rows((q, run: string, after: number) =>
    callsWithResults(q, run)
      .select(["calls.rowid as position", PART.as("part"), "calls.measurement", "calls.version"])
      .select(["calls.variant", "calls.repeat", "upstream", "model", "tokens", "cost_usd", "estimated"])
      .where("calls.rowid", ">", after)
      .orderBy("calls.rowid")
      .limit(PAGE_ROWS),
  );

  async *entriesOf(run: string): AsyncGenerator<LedgerEntry> {
    const rows = paginate((last?: { position: number }) => this.#page(run, last?.position ?? 0));
    for await (const { position, estimated, ...entry } of rows) {
      yield { ...entry, estimated: estimated === 1 };
    }
  }
}
