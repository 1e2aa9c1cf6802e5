import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve, sep } from "node:path";
import { UserError, codeOf } from "@evalfarm/util";
import type { Logger } from "pino";
import { locationOf, openObjects } from "../objects/open.ts";
import { BLOBS_SETTING, ID_SETTING, MIGRATING, claimLocation, isHalfMigrated } from "./blob-location.ts";
import type { Statement } from "./database.ts";
import { type BlobCounts, copyBlobs, copyDatabaseFiles } from "./snapshot.ts";
import { LOCK_FILE, takeLock } from "./sqlite.ts";
import { type Store, isPostgres, openStore, requireStore } from "./store.ts";
import { copyTable, countRows, tablesOf } from "./table-copy.ts";

export interface MigrateOptions {
  /** A store's folder, or a backup. */
  from: string;
  /** A `postgres://` URL. */
  store: string;
  blobs: string;
  signal: AbortSignal;
  logger: Logger;
}

export interface Migrated extends BlobCounts {
  runs: number;
  tokens: number;
  /** By table. */
  rows: Record<string, number>;
}

const DIVISION_BY_ZERO = "22012";

/**
 * The target while it is filled. In place of its blobs' location it has a claim, so that no coordinator serves it.
 * A later migration takes the claim over, after which this one can write nothing.
 */
class ClaimedTarget {
  readonly #store: Store;
  readonly #claim = MIGRATING + randomUUID();

  constructor(store: Store) {
    this.#store = store;
  }

  /** Leaves the target empty. Resolves to whether a migration had begun before. */
  async claim(tables: readonly string[]): Promise<boolean> {
    const { db, settings } = this.#store;
    const isResumed = await isHalfMigrated(this.#store);
    const taken = new UserError("The database already holds a farm. Give --store a new, empty one.");
    const others = tables.filter((table) => table !== "settings");
    for (const table of isResumed ? [] : others) if ((await countRows(db, table)) > 0) throw taken;
    await settings.setOnce(BLOBS_SETTING, this.#claim);
    const text = "UPDATE settings SET value = ? WHERE name = ? AND starts_with(value, ?)";
    const [changed] = await db.commit([{ text, values: [this.#claim, BLOBS_SETTING, MIGRATING] }]);
    if (changed === 0) throw taken;
    await this.commit(
      { text: `TRUNCATE ${others.map((table) => `"${table}"`).join(", ")}` },
      { text: "DELETE FROM settings WHERE name NOT IN (?, ?)", values: [BLOBS_SETTING, ID_SETTING] },
    );
    return isResumed;
  }

  async commit(...statements: Statement[]): Promise<void> {
    const text =
      "SELECT 1 / count(*) FROM (SELECT FROM settings WHERE name = ? AND value = ? FOR SHARE) AS held";
    await this.#store.db
      .commit([{ text, values: [BLOBS_SETTING, this.#claim] }, ...statements])
      .catch((error: unknown) => {
        throw codeOf(error) === DIVISION_BY_ZERO
          ? new UserError("Another migration into this database has taken over.")
          : error;
      });
  }

  finish(blobs: string): Promise<void> {
    return this.commit({
      text: "UPDATE settings SET value = ? WHERE name = ?",
      values: [blobs, BLOBS_SETTING],
    });
  }
}

async function fill(
  store: Store,
  snapshot: Store,
  { from, blobs, signal, logger }: MigrateOptions,
): Promise<Migrated> {
  const tables = await tablesOf(snapshot.db);
  const target = new ClaimedTarget(store);
  const isResumed = await target.claim(tables);
  await claimLocation(store, blobs, false, logger, signal);
  const to = await openObjects(blobs, { waitsOut: ["outage"], logger });
  const counts = await copyBlobs(snapshot, { folder: from, to, isResumed, signal, logger }).finally(() =>
    to.close(),
  );

  // Leases end with their database.
  await snapshot.db.commit([{ text: "DELETE FROM coordinators" }, { text: "UPDATE runs SET leader = 0" }]);
  const rows: Record<string, number> = {};
  for (const table of tables) {
    const before = await countRows(store.db, table);
    for await (const statement of copyTable(table, snapshot.db, store.db)) {
      signal.throwIfAborted();
      await target.commit(statement);
    }
    const [expected, arrived] = [
      await countRows(snapshot.db, table),
      (await countRows(store.db, table)) - before,
    ];
    if (arrived !== expected) {
      throw new UserError(
        `The table ${table} has ${expected} rows, and ${arrived} arrived. Run the command again.`,
      );
    }
    rows[table] = arrived;
  }
  await target.finish(blobs);
  return {
    runs: await store.runs.count(),
    tokens: (await store.tokens.listTokens()).length,
    ...counts,
    rows,
  };
}

/** Copies a farm from a folder into Postgres. It works on a copy of the database, so that the source keeps its format. */
export async function migrate(
  options: MigrateOptions,
  defer: (cleanup: () => unknown) => void,
): Promise<Migrated> {
  const { from, logger } = options;
  if (isPostgres(from) || !isPostgres(options.store)) {
    throw new UserError(
      "migrate copies a farm --from a folder to a --store in Postgres, as in postgres://USER@HOST/DATABASE.",
    );
  }
  const blobs = locationOf(options.blobs);
  if ((blobs + sep).startsWith(resolve(from) + sep)) {
    throw new UserError(`--blobs must be outside ${from}, which is left as it is.`);
  }
  requireStore(from);
  // A backup has no lock, and gets none.
  const lock = existsSync(join(from, LOCK_FILE)) ? takeLock(from, "Stop its coordinator first.") : null;
  defer(() => lock?.close());
  const store = await openStore(options.store, "guest", { logger, isMigrating: true });
  defer(() => store.close());
  const scratch = await mkdtemp(join(tmpdir(), "evalfarm-migrate-"));
  defer(() => rm(scratch, { recursive: true, force: true }));
  await copyDatabaseFiles(from, scratch);
  // As a copier first, which refuses an empty database rather than making a store of it.
  await (await openStore(scratch, "copier")).close();
  const snapshot = await openStore(scratch);
  defer(() => snapshot.close());
  snapshot.db.check?.();
  return fill(store, snapshot, { ...options, blobs });
}
