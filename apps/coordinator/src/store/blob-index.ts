import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import type { Hash } from "@evalfarm/protocol";
import { type RawBuilder, sql } from "kysely";
import type { Statement } from "./database.ts";
import type { Tables } from "./schema.ts";
import { PAGE_ROWS, StoreTable, paginate, prepare } from "./table.ts";

export type BlobCopy = Pick<Tables["blobs"], "project" | "hash" | "copy">;
export type SizedCopy = BlobCopy & Pick<Tables["blobs"], "size">;

/** Any number that no other advisory lock of the store has. */
const RETENTION_LOCK = 0x626c6f62;
const COPY_COLUMNS = ["project", "hash", "copy", "size"] as const;

const HASHES_PER_QUERY = 1000;

/** JSON arrays of distinct hashes, with a turn for other requests between them. */
async function* batchesOf(hashes: Iterable<Hash>): AsyncGenerator<{ json: string; count: number }> {
  for (const left = [...new Set(hashes)]; left.length > 0;) {
    const batch = left.splice(-HASHES_PER_QUERY);
    yield { json: JSON.stringify(batch), count: batch.length };
    if (left.length > 0) await yieldToEventLoop();
  }
}

const isUsed = sql<boolean>`EXISTS (SELECT 1 FROM blob_uses WHERE blob_uses.hash = blobs.hash AND blob_uses.project = blobs.project)`;

function isLive(run: string | RawBuilder<unknown>): RawBuilder<boolean> {
  return sql`EXISTS (SELECT 1 FROM runs WHERE runs.id = ${run} AND runs.status != 'deleted')`;
}

function isCopy({ project, hash, copy }: BlobCopy): RawBuilder<boolean> {
  return sql`project = ${project} AND hash = ${hash} AND copy = ${copy}`;
}

/**
 * Which blobs each project has, and which runs use them. It alone decides that, so that any coordinator may retain a
 * blob while another removes it:
 *
 * - A copy is marked `removing` only while no run uses it, and is never retained after that.
 * - Each upload makes a copy with a name of its own, so a removal that is delayed cannot hit a later upload.
 */
export class BlobIndex extends StoreTable {
  /** The elements of a JSON array, so that one prepared statement serves any number of hashes. */
  #hashIn(json: string): RawBuilder<boolean> {
    return this.db.dialect === "sqlite"
      ? sql`hash IN (SELECT value FROM json_each(${json}))`
      : sql`hash IN (SELECT json_array_elements_text(CAST(${json} AS json)))`;
  }

  /** Postgres would let a retention and a removal each miss the other's write. SQLite has one writer at a time. */
  #lock(purpose: "retain" | "remove"): Statement[] {
    const text = `SELECT pg_advisory_xact_lock${purpose === "retain" ? "_shared" : ""}(${RETENTION_LOCK})`;
    return this.db.dialect === "sqlite" ? [] : [{ text }];
  }

  readonly #storedAmong = this.rows((q, project: string, hashes: string) =>
    q
      .selectFrom("blobs")
      .select("hash")
      .where("project", "=", project)
      .where("state", "=", "stored")
      .where(this.#hashIn(hashes)),
  );

  async missing(project: string, hashes: readonly Hash[]): Promise<Hash[]> {
    const stored = new Set<Hash>();
    for await (const { json } of batchesOf(hashes)) {
      for (const { hash } of await this.#storedAmong(project, json)) stored.add(hash);
    }
    return hashes.filter((hash) => !stored.has(hash));
  }

  /** The copy to read. A `lost` one is the last resort, since it may be back. */
  readonly find = this.row((q, project: string, hash: Hash) =>
    q
      .selectFrom("blobs")
      .select(COPY_COLUMNS)
      .where((eb) => eb.and({ project, hash }))
      .where("state", "in", ["stored", "lost"])
      .orderBy("state", "desc")
      .limit(1),
  );

  readonly markLost = this.change((q, copy: BlobCopy) =>
    q.updateTable("blobs").set({ state: "lost" }).where(isCopy(copy)).where("state", "=", "stored"),
  );

  readonly addPending = this.change(
    (q, { project, hash, copy }: BlobCopy, size: number | null, created_at: string) =>
      q
        .insertInto("blobs")
        .values({ project, hash, copy, size, created_at, state: "pending" })
        .onConflict((conflict) => conflict.doNothing()),
  );

  readonly findPending = this.row((q, copy: BlobCopy) =>
    q.selectFrom("blobs").select(COPY_COLUMNS).where(isCopy(copy)).where("state", "=", "pending"),
  );

  readonly #storeIfFirst = prepare((q, copy: BlobCopy, size: number) =>
    q
      .updateTable("blobs")
      .set({ state: "stored", size })
      .where(isCopy(copy))
      .where("state", "=", "pending")
      .where(
        sql<boolean>`NOT EXISTS (SELECT 1 FROM blobs WHERE project = ${copy.project} AND hash = ${copy.hash} AND state = 'stored')`,
      ),
  );
  readonly #discard = prepare((q, copy: BlobCopy) =>
    q.updateTable("blobs").set({ state: "removing" }).where(isCopy(copy)).where("state", "=", "pending"),
  );

  /** Makes a pending copy readable, and retains it for any run. Resolves to true if it is spare, and is to be removed. */
  async complete(copy: BlobCopy, size: number, run: string | null): Promise<boolean> {
    const lock = this.#lock("retain");
    const uses = run === null ? [] : [this.#addUses(run, copy.project, JSON.stringify([copy.hash]))];
    const changed = await this.db.commit([
      ...lock,
      this.#storeIfFirst(copy, size),
      this.#discard(copy),
      ...uses,
    ]);
    return changed[lock.length + 1] === 1;
  }

  readonly #addUses = prepare((q, run: string, project: string, hashes: string) =>
    q
      .insertInto("blob_uses")
      .columns(["run", "hash", "project"])
      .expression(
        q
          .selectFrom("blobs")
          .select([sql`CAST(${run} AS TEXT)`.as("run"), "hash", "project"])
          .distinct()
          .where("project", "=", project)
          .where("state", "=", "stored")
          .where(this.#hashIn(hashes))
          .orderBy("hash"),
      )
      // An update, so that a use that exists is counted too.
      .onConflict((conflict) => conflict.columns(["run", "hash"]).doUpdateSet({ project })),
  );

  /** Records that a run uses these blobs, which keeps them from being removed. False if the project lacks any. */
  async retain(run: string, project: string, hashes: readonly Hash[]): Promise<boolean> {
    for await (const { json, count } of batchesOf(hashes)) {
      const changed = await this.db.commit([...this.#lock("retain"), this.#addUses(run, project, json)]);
      if (changed.at(-1) !== count) return false;
    }
    return true;
  }

  readonly hasAny = this.exists((q) => q.selectFrom("blobs").select("hash").limit(1));

  readonly isUsedBy = this.exists((q, run: string, hash: Hash) =>
    q
      .selectFrom("blob_uses")
      .select("run")
      .where((eb) => eb.and({ run, hash })),
  );

  readonly usersOf = this.rows((q, project: string, hash: Hash) =>
    q
      .selectFrom("blob_uses")
      .select("run")
      .where((eb) => eb.and({ project, hash })),
  );

  /** Ids that use blobs but are not in the `runs` table. */
  readonly orphanedRuns = this.rows((q) =>
    q.selectFrom("blob_uses").select("run").distinct().except(q.selectFrom("runs").select("id as run")),
  );

  readonly #someUses = this.rows((q, run: string, limit: number) =>
    q.selectFrom("blob_uses").selectAll().where("run", "=", run).limit(limit),
  );
  readonly #deleteUses = prepare((q, run: string, hashes: string) =>
    q
      .deleteFrom("blob_uses")
      .where("run", "=", run)
      .where(this.#hashIn(hashes))
      .where((eb) => eb.not(isLive(run))),
  );
  readonly #markIfUnused = prepare((q, project: string, hashes: string) =>
    q
      .updateTable("blobs")
      .set({ state: "removing" })
      .where("project", "=", project)
      .where(this.#hashIn(hashes))
      .where("state", "!=", "pending")
      .where((eb) => eb.not(isUsed)),
  );

  /** Releases some of a deleted run's blobs, and marks those that no other run uses. False once none are left. */
  async release(run: string, limit = PAGE_ROWS): Promise<boolean> {
    const uses = await this.#someUses(run, limit);
    if (uses.length === 0) return false;
    const hashes = JSON.stringify(uses.map(({ hash }) => hash));
    const marks = [...new Set(uses.map(({ project }) => project))].map((project) =>
      this.#markIfUnused(project, hashes),
    );
    const lock = this.#lock("remove");
    return (await this.db.commit([...lock, this.#deleteUses(run, hashes), ...marks]))[lock.length] !== 0;
  }

  readonly #copiesAfter = this.rows((q, project: string, hash: Hash, copy: string) =>
    q
      .selectFrom("blobs")
      .select([...COPY_COLUMNS, "state", "created_at"])
      .select((eb) => eb.case().when(isUsed).then(sql.lit(1)).else(sql.lit(0)).end().as("is_used"))
      .where((eb) => eb(eb.refTuple("project", "hash", "copy"), ">", eb.tuple(project, hash, copy)))
      .orderBy("project")
      .orderBy("hash")
      .orderBy("copy")
      .limit(PAGE_ROWS),
  );

  copies(): AsyncGenerator<Tables["blobs"] & { is_used: number }> {
    return paginate(async (last: BlobCopy = { project: "", hash: "", copy: "" }) => {
      await yieldToEventLoop();
      return this.#copiesAfter(last.project, last.hash, last.copy);
    });
  }

  /** Marks the uploads that never ended, and those that no run was ever submitted for. */
  async markAbandoned(createdBefore: string): Promise<void> {
    for await (const { project, hash, copy, state, created_at, is_used } of this.copies()) {
      if (created_at >= createdBefore) continue;
      if (state === "pending") await this.db.commit([this.#discard({ project, hash, copy })]);
      else if (!is_used) {
        await this.db.commit([...this.#lock("remove"), this.#markIfUnused(project, JSON.stringify([hash]))]);
      }
    }
  }

  readonly someRemoving = this.rows((q) =>
    q
      .selectFrom("blobs")
      .select(COPY_COLUMNS)
      .where("state", "=", sql.lit("removing" as const))
      .limit(PAGE_ROWS),
  );

  readonly #forget = prepare((q, copy: BlobCopy) => q.deleteFrom("blobs").where(isCopy(copy)));

  async forget(copies: readonly BlobCopy[]): Promise<void> {
    await this.db.commit(copies.map((copy) => this.#forget(copy)));
  }

  /** For a snapshot of a store: leaves only the copies that a run can read. */
  readonly forgetUnneeded = this.change((q) =>
    q.deleteFrom("blobs").where(sql<boolean>`state IN ('pending', 'removing')
      OR NOT EXISTS (SELECT 1 FROM blob_uses u WHERE u.hash = blobs.hash AND u.project = blobs.project AND ${isLive(sql.ref("u.run"))})
      OR state = 'lost' AND EXISTS (SELECT 1 FROM blobs b WHERE b.project = blobs.project AND b.hash = blobs.hash AND b.state = 'stored')`),
  );

  readonly markVerified = this.change((q, copy: BlobCopy, size: number) =>
    q.updateTable("blobs").set({ state: "stored", size }).where(isCopy(copy)),
  );
}
