import {
  EXACT_FILTERS,
  type FilterChoices,
  MAX_FILTER_CHOICES,
  type RunEntry,
  type RunFilter,
  type RunListing,
  type RunSpec,
  type RunState,
  type WatchedRun,
  pageOf,
  runKindOf,
  searchWordsOf,
} from "@evalfarm/protocol";
import { type SelectQueryBuilder, type Selectable, sql } from "kysely";
import { listingColumns, parseDocuments } from "./run-listings.ts";
import type { Tables } from "./schema.ts";
import { type NewRow, type Queries, StoreTable, jsonField } from "./table.ts";

const DELETE_BATCH_ROWS = 2000;

export type RunOwner = Pick<RunEntry, "project" | "user">;

export interface StoredRun {
  owner: RunOwner;
  revision: number;
  spec: RunSpec;
  state: RunState;
}

const ENTRY_COLUMNS = [
  "position",
  "id",
  "project",
  "user",
  "command",
  "name",
  "branch",
  "status",
  "created_at",
  "ended_at",
  "details",
] as const;
type EntryRow = Pick<Selectable<Tables["runs"]>, (typeof ENTRY_COLUMNS)[number]>;

/** Leaves out deleted runs. */
function liveRuns(q: Queries): SelectQueryBuilder<Tables, "runs", object> {
  return q.selectFrom("runs").where("status", "!=", "deleted");
}

function entryOf(row: EntryRow): RunEntry {
  const { id, project, user, command, name, branch, status, created_at, ended_at } = row;
  const columns = { id, project, user, command, name, branch, status, created_at, ended_at };
  return Object.assign(columns, JSON.parse(row.details) as object) as RunEntry;
}

/** The conditions of a list, of which only those that apply are present. The last three are JSON arrays. */
type Conditions = Partial<Pick<RunFilter, (typeof EXACT_FILTERS)[number] | "prefix" | "before">> &
  Partial<Record<"visible" | "labels" | "words", string>>;

// Raw SQL, as only SQLite has `json_each`. It lets one prepared statement take a list of any length.
function matching(q: Queries, given: Conditions): SelectQueryBuilder<Tables, "runs", object> {
  const { prefix, before, visible, labels, words } = given;
  const conditions = [
    ...EXACT_FILTERS.map((key) => given[key] && sql`${sql.ref(key)} = ${given[key]}`),
    prefix && sql`instr(id, ${prefix}) = 1`,
    before && sql`position < ${before}`,
    visible && sql`project IN (SELECT value FROM json_each(${visible}))`,
    words && sql`NOT EXISTS (SELECT 1 FROM json_each(${words}) WHERE instr(search, value) = 0)`,
    labels &&
      sql`NOT EXISTS (SELECT value FROM json_each(${labels}) EXCEPT SELECT key || '=' || value FROM json_each(details, '$.labels'))`,
  ];
  return liveRuns(q).where(sql<boolean>`${sql.join([sql`true`, ...conditions.filter(Boolean)], sql` AND `)}`);
}

export class RunTable extends StoreTable {
  readonly #upsert = this.change((q, row: NewRow<"runs">) => {
    const { status, ended_at, revision, details } = row;
    return q
      .insertInto("runs")
      .values(row)
      .onConflict((conflict) =>
        conflict
          .column("id")
          .doUpdateSet({ status, ended_at, revision, details })
          .where("runs.status", "!=", "deleted"),
      );
  });
  readonly #upsertDocuments = this.change((q, run: string, spec: string, state: string) =>
    q
      .insertInto("run_documents")
      .values({ run, spec, state })
      .onConflict((conflict) => conflict.column("run").doUpdateSet({ spec, state })),
  );

  save({ owner, revision, spec, state }: StoredRun, now = new Date()): void {
    const row = {
      id: state.id,
      project: owner.project,
      user: owner.user,
      command: runKindOf(spec).name,
      status: state.status,
      created_at: now.toISOString(),
      ended_at: state.status === "running" ? null : now.toISOString(),
      revision,
      ...listingColumns(owner.user, spec, state),
    };
    this.db.transaction(() => {
      if (this.#upsert(row) > 0) this.#upsertDocuments(row.id, JSON.stringify(spec), JSON.stringify(state));
    });
  }

  readonly #entry = this.row((q, id: string) => liveRuns(q).select(ENTRY_COLUMNS).where("id", "=", id));

  entryOf(id: string): RunEntry | undefined {
    const row = this.#entry(id);
    return row && entryOf(row);
  }

  readonly #find = this.row((q, id: string) =>
    liveRuns(q)
      .innerJoin("run_documents", "run", "id")
      .select(["project", "user", "revision", "spec", "state"])
      .where("id", "=", id),
  );

  find(id: string): StoredRun | undefined {
    const row = this.#find(id);
    if (!row) return undefined;
    return {
      owner: { project: row.project, user: row.user },
      revision: row.revision,
      ...parseDocuments(row),
    };
  }

  // A backup is not migrated, so these two must work on a store of any format.
  readonly has = this.exists((q, id: string) => liveRuns(q).select("id").where("id", "=", id));
  readonly count = this.number((q) => liveRuns(q).select((eb) => eb.fn.countAll<number>().as("n")));

  /** Also true of a deleted run that has not been purged yet. */
  readonly isTaken = this.exists((q, id: string) => q.selectFrom("runs").select("id").where("id", "=", id));

  /** A query for each set of conditions, since one that may or may not apply cannot use an index. */
  readonly #lists = new Map<string, (given: Conditions, limit: number) => EntryRow[]>();

  /** `visible` lists the projects that the caller may see, or is null for all. */
  list({ label, text, limit, ...plain }: RunFilter, visible: readonly string[] | null): RunListing {
    const asJson = (list: string[]): string => (list.length > 0 ? JSON.stringify(list) : "");
    const lists = { labels: asJson([label || []].flat()), words: asJson(searchWordsOf(text)) };
    const all = Object.entries({ ...plain, ...lists, visible: visible && JSON.stringify(visible) });
    const given: Conditions = Object.fromEntries(all.filter(([, value]) => value));
    const shape = Object.keys(given).sort().join();
    const query =
      this.#lists.get(shape) ??
      this.rows((q, conditions: Conditions, rows: number) =>
        matching(q, conditions).select(ENTRY_COLUMNS).orderBy("position", "desc").limit(rows),
      );
    this.#lists.set(shape, query);
    const found = query(given, limit + 1).map((row) => ({ entry: entryOf(row), position: row.position }));
    return pageOf(found, limit);
  }

  readonly #latest = (["name", "branch"] as const).map((column) =>
    this.rows((q, name: string, visible: string | null) =>
      liveRuns(q)
        .select(sql.ref<string>(column).as("value"))
        .where(column, "is not", null)
        .where(sql<boolean>`${name} IN ('', name)`)
        .where(sql<boolean>`(${visible} IS NULL OR project IN (SELECT value FROM json_each(${visible})))`)
        .groupBy(column)
        .orderBy((eb) => eb.fn.max("position"), "desc")
        .limit(MAX_FILTER_CHOICES),
    ),
  );

  /** @param name of the eval whose branches to give, or empty for all. */
  filterChoices(name: string, visible: readonly string[] | null): FilterChoices {
    const [names = [], branches = []] = this.#latest.map((query, index) =>
      query(index === 0 ? "" : name, visible && JSON.stringify(visible)).map(({ value }) => value),
    );
    return { names, branches };
  }

  readonly #overview = this.row((q, id: string) =>
    q
      .selectFrom("run_documents")
      .innerJoin("runs", "id", "run")
      .where("run", "=", id)
      .select((eb) => [
        "revision",
        jsonField<number | null>("spec", "budget_usd").as("budget_usd"),
        jsonField<WatchedRun["refusal"]>("state", "refusal").as("refusal"),
        eb.fn.coalesce(jsonField<number | null>("state", "$.spend.calls"), eb.lit(0)).as("calls"),
        jsonField<number | null>("state", "$.spend.cost_usd").as("spent_usd"),
        // Raw SQL, as only SQLite has these JSON functions.
        sql<string>`(SELECT json_group_array(value ->> 'name') FROM json_each(spec, '$.variants'))`.as(
          "variants",
        ),
      ]),
  );

  /** What the dashboard's run list shows. Extracted in SQL, since the list is polled and specs and states are large. */
  overviewOf(
    id: string,
  ):
    | Pick<WatchedRun, "revision" | "budget_usd" | "refusal" | "calls" | "spent_usd" | "variants">
    | undefined {
    const row = this.#overview(id);
    return row && { ...row, variants: JSON.parse(row.variants) as string[] };
  }

  readonly withStatus = this.rows((q, status: Tables["runs"]["status"]) =>
    q.selectFrom("runs").select("id").where("status", "=", status).orderBy("position"),
  );

  readonly markDeleted = this.change((q, id: string) =>
    q.updateTable("runs").set({ status: "deleted" }).where("id", "=", id),
  );

  readonly markDeletedIfEndedBefore = this.change((q, isoTime: string) =>
    q.updateTable("runs").set({ status: "deleted" }).where("ended_at", "<", isoTime),
  );

  readonly #deleteBatches = (
    ["attempts", "results", "offers", "calls", "grade_labels", "cases", "run_documents"] as const
  ).map((table) =>
    this.change((q, run: string) => {
      const batch = q.selectFrom(table).select("rowid").where("run", "=", run).limit(DELETE_BATCH_ROWS);
      return q.deleteFrom(table).where("rowid", "in", batch);
    }),
  );
  readonly #delete = this.change((q, id: string) => q.deleteFrom("runs").where("id", "=", id));

  /** Deletes a batch of a run's rows, and the run itself once they are all gone. Returns whether more remain. */
  purgeBatch(run: string): boolean {
    if (this.#deleteBatches.some((deleteBatch) => deleteBatch(run) > 0)) return true;
    this.#delete(run);
    return false;
  }
}
