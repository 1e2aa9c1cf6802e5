import { join } from "node:path";
import { UserError, codeOf, messageOf } from "@evalfarm/util";
import Libsql from "libsql";
import type { Database, OpenMode, SqlValue, Statement } from "./database.ts";
import {
  FIRST_FORMAT_WITH_BLOBS,
  MIGRATIONS,
  type Migration,
  applyMigrations,
  blobsTable,
  requireKnownFormat,
} from "./migrations.ts";

export const DATABASE_FILE = "store.db";
export const LOCK_FILE = "lock";

/** How long to wait for the write lock, which another process may hold to create or revoke a token. */
const BUSY_TIMEOUT_MS = 5000;

/** libsql would sort in memory, as when it groups all of a run's results. */
const PRAGMAS = `PRAGMA busy_timeout = ${BUSY_TIMEOUT_MS}; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA temp_store = FILE`;

type Prepared = Libsql.Statement<[SqlValue[]]>;

/** The operating system releases this lock when the process ends, so a crash leaves no stale lock. */
export function takeLock(
  folder: string,
  fix = "Wait for it to end, or choose another folder.",
): Libsql.Database {
  const lock = new Libsql(join(folder, LOCK_FILE));
  try {
    lock.exec("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE");
    return lock;
  } catch (error) {
    lock.close();
    if (codeOf(error) !== "SQLITE_BUSY") throw error;
    throw new UserError(`Another evalfarm process is using ${folder}. ${fix}`);
  }
}

/** The store's SQLite file. Every call does its work at once, so none can come between a transaction's statements. */
export class SqliteDatabase implements Database {
  readonly dialect = "sqlite";
  readonly folder: string;
  readonly #lock: Libsql.Database | null;
  readonly #path: string;
  readonly #prepared = new Map<string, Prepared>();
  #sqlite: Libsql.Database;

  private constructor(folder: string, mode: OpenMode) {
    this.folder = folder;
    this.#lock = mode === "owner" ? takeLock(folder) : null;
    this.#path = join(folder, DATABASE_FILE);
    this.#sqlite = new Libsql(this.#path);
  }

  static async open(folder: string, mode: OpenMode, migrations = MIGRATIONS): Promise<SqliteDatabase> {
    const db = new SqliteDatabase(folder, mode);
    try {
      db.#sqlite.exec(PRAGMAS);
      await db.#migrate(folder, migrations, mode);
      return db;
    } catch (error) {
      db.#sqlite.close();
      db.#lock?.close();
      if (!["SQLITE_NOTADB", "SQLITE_CORRUPT"].includes(String(codeOf(error)))) throw error;
      throw new UserError(
        `The store in ${folder} is damaged (${messageOf(error)}). Restore it from a backup.`,
      );
    }
  }

  get format(): number {
    return this.#first<{ user_version: number }>({ text: "PRAGMA user_version" })?.user_version ?? 0;
  }

  /** Reads the entire database, and throws a `UserError` if it is corrupt. */
  check(): void {
    const found = this.#first<{ quick_check: string }>({ text: "PRAGMA quick_check(1)" })?.quick_check ?? "";
    if (found !== "ok") {
      throw new UserError(`The store is damaged (${found.replace(/\s+/g, " ")}). Restore it from a backup.`);
    }
  }

  async row<Row>(query: Statement): Promise<Row | undefined> {
    return this.#first(query);
  }

  async rows<Row>(query: Statement): Promise<Row[]> {
    return this.#execute(query, (prepared, values) => prepared.all(values) as Row[]);
  }

  async commit(statements: readonly Statement[]): Promise<number[]> {
    const change = (statement: Statement): number =>
      this.#execute(statement, (prepared, values) => prepared.run(values).changes);
    if (statements.length <= 1) return statements.map(change);
    this.#sqlite.exec("BEGIN IMMEDIATE");
    try {
      const changed = statements.map(change);
      this.#sqlite.exec("COMMIT");
      return changed;
    } finally {
      this.#rollBack();
    }
  }

  async close(): Promise<void> {
    try {
      if (this.#lock) this.#sqlite.exec("PRAGMA wal_checkpoint(TRUNCATE)");
    } finally {
      this.#sqlite.close();
      this.#lock?.close();
    }
  }

  /** On a full disk SQLite has already rolled back, and a second ROLLBACK would throw and hide the cause. */
  #rollBack(): void {
    if (this.#sqlite.inTransaction) this.#sqlite.exec("ROLLBACK");
  }

  /** Applies pending migrations in one transaction, so that the older release can still open the store if one fails. */
  async #migrate(folder: string, migrations: readonly Migration[], mode: OpenMode): Promise<void> {
    requireKnownFormat(`in ${folder}`, this.format, migrations);
    if (mode === "copier" && this.format === 0) {
      throw new UserError("The store is damaged: its database is empty. Use another backup.");
    }
    if (mode === "copier" && this.format < FIRST_FORMAT_WITH_BLOBS) this.#sqlite.exec(blobsTable("TEMP"));
    if (mode === "copier" || this.format === migrations.length) return;
    // Take the lock, so that an older coordinator that is still running does not have its tables changed.
    const lock = this.#lock ? null : takeLock(folder);
    try {
      this.#sqlite.exec("BEGIN IMMEDIATE");
      await applyMigrations(migrations.slice(this.format), {
        dialect: this.dialect,
        script: async (sql) => this.#sqlite.exec(sql),
        query: (text, values) => this.rows({ text, values }),
      });
      this.#sqlite.exec(`PRAGMA user_version = ${migrations.length}; COMMIT`);
    } finally {
      this.#rollBack();
      lock?.close();
    }
  }

  #first<Row>(query: Statement): Row | undefined {
    return this.#execute(query, (prepared, values) => prepared.get(values) as Row | undefined);
  }

  /** libsql does not reset a prepared statement that failed, and has no call to reset or finalize it. */
  #execute<Result>(
    { text, name, values = [] }: Statement,
    use: (prepared: Prepared, values: SqlValue[]) => Result,
  ): Result {
    const prepared = this.#prepared.get(text) ?? this.#sqlite.prepare<[SqlValue[]]>(text);
    if (name) this.#prepared.set(text, prepared);
    try {
      return use(prepared, values);
    } catch (error) {
      // If reused, the statement would keep the values that it failed with.
      this.#prepared.delete(text);
      // A statement that hit SQLITE_BUSY stays active, which blocks every later commit on its connection. Reconnecting
      // loses no transaction: one takes the write lock when it begins, so none can be open here.
      if (String(codeOf(error)).startsWith("SQLITE_BUSY")) this.#reconnect();
      throw error;
    }
  }

  #reconnect(): void {
    const stuck = this.#sqlite;
    this.#sqlite = new Libsql(this.#path);
    this.#prepared.clear();
    stuck.close();
    this.#sqlite.exec(PRAGMAS);
  }
}
