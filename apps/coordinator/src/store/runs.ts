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
import { UserError } from "@evalfarm/util";
import { type RawBuilder, type SelectQueryBuilder, type Selectable, sql } from "kysely";
import { listingColumns, parseDocuments } from "./run-listings.ts";
import type { Tables } from "./schema.ts";
import {
  type NewRow,
  type Queries,
  ROW_KEYS,
  StoreTable,
  deleteSome,
  jsonField,
  jsonNumber,
  prepare,
} from "./table.ts";

const DELETE_BATCH_ROWS = 2000;
/** A variant's name is part of an index entry, which Postgres limits to about 2,700 bytes. */
const MAX_POSTGRES_NAME_BYTES = 2000;

export type RunOwner = Pick<RunEntry, "project" | "user">;

export interface StoredRun {
  owner: RunOwner;
  revision: number;
  spec: RunSpec;
  state: RunState;
  /** The token of the coordinator that writes it. Only a store that several share has tokens. */
  leader?: number;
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

function visibleRuns(q: Queries, visible: readonly string[] | null): ReturnType<typeof liveRuns> {
  // No project has the empty name, and an empty list is not valid SQL.
  return visible ? liveRuns(q).where("project", "in", ["", ...visible]) : liveRuns(q);
}

function hasLabel(label: string): RawBuilder<boolean> {
  const [, key, value] = /^([^="\\\p{Cc}]+)=(.*)$/su.exec(label) ?? [];
  return key ? sql`json_extract(details, ${`$.labels."${key}"`}) = ${value}` : sql`false`;
}

function conditionsOf(filter: RunFilter): RawBuilder<boolean>[] {
  const { prefix, before, label, text } = filter;
  return [
    ...EXACT_FILTERS.map((key) => filter[key] && sql<boolean>`${sql.ref(key)} = ${filter[key]}`),
    prefix && sql<boolean>`substr(id, 1, length(${prefix})) = ${prefix}`,
    before && sql<boolean>`position < ${before}`,
    // A test for a substring that needs no escaping.
    ...searchWordsOf(text).map((word) => sql<boolean>`replace(search, ${word}, '') != search`),
    ...[label || []].flat().map(hasLabel),
  ].flatMap((condition) => condition || []);
}

const upsertRun = prepare((q, row: NewRow<"runs">) => {
  const { status, ended_at, revision, details, budget_usd } = row;
  return q
    .insertInto("runs")
    .values(row)
    .onConflict((conflict) =>
      conflict
        .column("id")
        .doUpdateSet({ status, ended_at, revision, details, budget_usd })
        .where("runs.status", "!=", "deleted")
        .whereRef("runs.leader", "=", "excluded.leader"),
    );
});

const upsertDocuments = prepare((q, run: string, leader: number, spec: string, state: string) =>
  q
    .insertInto("run_documents")
    .columns(["run", "spec", "state"])
    .expression(
      liveRuns(q)
        .select((eb) => ["id", eb.val(spec).as("spec"), eb.val(state).as("state")])
        .where((eb) => eb.and({ id: run, leader })),
    )
    .onConflict((conflict) =>
      conflict
        .column("run")
        .doUpdateSet((eb) => ({ spec: eb.ref("excluded.spec"), state: eb.ref("excluded.state") })),
    ),
);

export class RunTable extends StoreTable {
  /** @throws UserError if the run's results would be refused, when they have been paid for. */
  requireStorable({ variants }: RunSpec): void {
    const long = variants.find(({ name }) => Buffer.byteLength(name) > MAX_POSTGRES_NAME_BYTES);
    if (!long || this.db.dialect !== "postgres") return;
    throw new UserError(
      `The name of the variant "${long.name.slice(0, 40)}…" is over the ${MAX_POSTGRES_NAME_BYTES} bytes that this farm takes. Give it a name of its own in [[variants]].`,
    );
  }

  /** Adds the run under this leader, or updates it. False if it is deleted, or has another leader. */
  async save({ owner, revision, spec, state, leader = 0 }: StoredRun, now = new Date()): Promise<boolean> {
    const row = {
      id: state.id,
      project: owner.project,
      user: owner.user,
      command: runKindOf(spec).name,
      status: state.status,
      created_at: now.toISOString(),
      ended_at: state.status === "running" ? null : now.toISOString(),
      revision,
      budget_usd: spec.budget_usd ?? null,
      leader,
      ...listingColumns(owner.user, spec, state),
    };
    const documents = upsertDocuments(row.id, leader, JSON.stringify(spec), JSON.stringify(state));
    return (await this.db.commit([upsertRun(row), documents]))[0] === 1;
  }

  readonly #entry = this.row((q, id: string) => liveRuns(q).select(ENTRY_COLUMNS).where("id", "=", id));

  async entryOf(id: string): Promise<RunEntry | undefined> {
    const row = await this.#entry(id);
    return row && entryOf(row);
  }

  readonly #find = this.row((q, id: string) =>
    liveRuns(q)
      .innerJoin("run_documents", "run", "id")
      .select(["project", "user", "revision", "spec", "state"])
      .where("id", "=", id),
  );

  async find(id: string): Promise<StoredRun | undefined> {
    const row = await this.#find(id);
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

  readonly #budget = this.row((q, id: string) => liveRuns(q).select("budget_usd").where("id", "=", id));

  /** Null for no limit. A deleted run has a budget of 0. */
  async budgetOf(id: string): Promise<number | null> {
    const row = await this.#budget(id);
    return row ? row.budget_usd : 0;
  }

  /** `visible` lists the projects that the caller may see, or is null for all. */
  async list(filter: RunFilter, visible: readonly string[] | null): Promise<RunListing> {
    const rows = await this.select((q) =>
      visibleRuns(q, visible)
        .where((eb) => eb.and(conditionsOf(filter)))
        .select(ENTRY_COLUMNS)
        .orderBy("position", "desc")
        .limit(filter.limit + 1),
    );
    return pageOf(
      rows.map((row) => ({ entry: entryOf(row), position: row.position })),
      filter.limit,
    );
  }

  /** @param name of the eval whose branches to give, or empty for all. */
  async filterChoices(name: string, visible: readonly string[] | null): Promise<FilterChoices> {
    const latest = async (column: "name" | "branch", ofName: string): Promise<string[]> => {
      const rows = await this.select((q) =>
        visibleRuns(q, visible)
          .select(sql.ref<string>(column).as("value"))
          .where(column, "is not", null)
          .$if(ofName !== "", (query) => query.where("name", "=", ofName))
          .groupBy(column)
          .orderBy((eb) => eb.fn.max("position"), "desc")
          .limit(MAX_FILTER_CHOICES),
      );
      return rows.map(({ value }) => value);
    };
    return { names: await latest("name", ""), branches: await latest("branch", name) };
  }

  readonly #overview = this.row((q, id: string) =>
    q
      .selectFrom("run_documents")
      .innerJoin("runs", "id", "run")
      .where("run", "=", id)
      .select((eb) => [
        "revision",
        "budget_usd",
        jsonField<string | null>("state", "refusal").as("refusal"),
        eb.fn.coalesce(jsonNumber("state", "spend.calls"), eb.lit(0)).as("calls"),
        jsonNumber("state", "spend.cost_usd").as("spent_usd"),
        jsonField("spec", "variants").as("variants"),
      ]),
  );

  /** What the dashboard's run list shows. Extracted in SQL, since the list is polled and specs and states are large. */
  async overviewOf(
    id: string,
  ): Promise<
    Pick<WatchedRun, "revision" | "budget_usd" | "refusal" | "calls" | "spent_usd" | "variants"> | undefined
  > {
    const row = await this.#overview(id);
    return (
      row && { ...row, variants: (JSON.parse(row.variants) as RunSpec["variants"]).map(({ name }) => name) }
    );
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

  readonly #deleteBatches = (Object.keys(ROW_KEYS) as (keyof typeof ROW_KEYS)[]).map((table) =>
    this.change(deleteSome(table, DELETE_BATCH_ROWS)),
  );
  readonly #delete = this.change((q, id: string) => q.deleteFrom("runs").where("id", "=", id));

  /** Deletes a batch of a run's rows, and the run itself once they are all gone. Returns whether more remain. */
  async purgeBatch(run: string): Promise<boolean> {
    for (const deleteBatch of this.#deleteBatches) if ((await deleteBatch(run)) > 0) return true;
    await this.#delete(run);
    return false;
  }
}
