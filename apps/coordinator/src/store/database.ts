import { join } from "node:path";
import { UserError, codeOf, messageOf } from "@evalfarm/util";
import Database from "libsql";
import { MIGRATIONS, type Migration } from "./schema.ts";

export const DATABASE_FILE = "store.db";

/** How long to wait for the write lock, which another process may hold to create or revoke a token. */
const BUSY_TIMEOUT_MS = 5000;

const PRAGMAS = `PRAGMA busy_timeout = ${BUSY_TIMEOUT_MS}; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL`;

export type SqlValue = string | number | null;
type Statement = Database.Statement<[SqlValue[]]>;

/** The operating system releases this lock when the process ends, so a crash leaves no stale lock. */
function takeLock(folder: string): Database.Database {
  const lock = new Database(join(folder, "lock"));
  try {
    lock.exec("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE");
    return lock;
  } catch (error) {
    lock.close();
    if (codeOf(error) !== "SQLITE_BUSY") throw error;
    throw new UserError(
      `Another evalfarm process is using ${folder}. Wait for it to end, or choose another folder.`,
    );
  }
}

/**
 * The `owner` is the coordinator, and holds the folder's lock. A `guest` can work while a coordinator runs.
 * A `copier` is a guest that does not migrate the store.
 */
export type OpenMode = "owner" | "guest" | "copier";

/** The connection to the store's SQLite file. Tables query it through `StoreTable`; pragmas and migrations are raw SQL. */
export class StoreDatabase {
  readonly #lock: Database.Database | null;
  readonly #path: string;
  readonly #statements = new Map<string, Statement>();
  #sqlite: Database.Database;

  constructor(folder: string, mode: OpenMode, migrations = MIGRATIONS) {
    this.#lock = mode === "owner" ? takeLock(folder) : null;
    this.#path = join(folder, DATABASE_FILE);
    this.#sqlite = new Database(this.#path);
    try {
      this.#sqlite.exec(PRAGMAS);
      this.#migrate(folder, migrations, mode);
    } catch (error) {
      this.#sqlite.close();
      this.#lock?.close();
      if (!["SQLITE_NOTADB", "SQLITE_CORRUPT"].includes(String(codeOf(error)))) throw error;
      throw new UserError(
        `The store in ${folder} is damaged (${messageOf(error)}). Restore it from a backup.`,
      );
    }
  }

  /** How many migrations have been applied. */
  get format(): number {
    return this.row<{ user_version: number }>("PRAGMA user_version")?.user_version ?? 0;
  }

  /** Reads the entire database, and throws a `UserError` if it is corrupt. */
  check(): void {
    const { quick_check: found = "" } = this.row<{ quick_check: string }>("PRAGMA quick_check(1)") ?? {};
    if (found !== "ok") {
      throw new UserError(`The store is damaged (${found.replace(/\s+/g, " ")}). Restore it from a backup.`);
    }
  }

  script(sql: string): void {
    this.#sqlite.exec(sql);
  }

  /** Returns how many rows changed. */
  change(sql: string, values: SqlValue[] = []): number {
    return this.#execute(sql, (statement) => statement.run(values).changes);
  }

  row<Row>(sql: string, values: SqlValue[] = []): Row | undefined {
    return this.#execute(sql, (statement) => statement.get(values) as Row | undefined);
  }

  rows<Row>(sql: string, values: SqlValue[] = []): Row[] {
    return this.#execute(sql, (statement) => statement.all(values) as Row[]);
  }

  transaction<Result>(work: () => Result): Result {
    this.#sqlite.exec("BEGIN IMMEDIATE");
    try {
      const result = work();
      this.#sqlite.exec("COMMIT");
      return result;
    } finally {
      // On a full disk SQLite has already rolled back, and a second ROLLBACK would throw and hide the cause.
      if (this.#sqlite.inTransaction) this.#sqlite.exec("ROLLBACK");
    }
  }

  close(): void {
    try {
      if (this.#lock) this.#sqlite.exec("PRAGMA wal_checkpoint(TRUNCATE)");
    } finally {
      this.#sqlite.close();
      this.#lock?.close();
    }
  }

  /** Applies pending migrations in one transaction, so that the older release can still open the store if one fails. */
  #migrate(folder: string, migrations: readonly Migration[], mode: OpenMode): void {
    if (this.format > migrations.length) {
      throw new UserError(
        `The store in ${folder} has format ${this.format}, and this evalfarm reads up to format ${migrations.length}. Upgrade evalfarm.`,
      );
    }
    if (mode === "copier" && this.format === 0) {
      throw new UserError("The store is damaged: its database is empty. Use another backup.");
    }
    if (mode === "copier" || this.format === migrations.length) return;
    // Take the lock, so that an older coordinator that is still running does not have its tables changed.
    const lock = this.#lock ? null : takeLock(folder);
    try {
      this.transaction(() => {
        for (const migration of migrations.slice(this.format)) {
          if (typeof migration === "string") this.script(migration);
          else migration(this);
        }
        this.#sqlite.exec(`PRAGMA user_version = ${migrations.length}`);
      });
    } finally {
      lock?.close();
    }
  }

  /** Runs a cached prepared statement. libsql does not reset one that failed, and has no call to reset or finalize it. */
  #execute<Result>(sql: string, use: (statement: Statement) => Result): Result {
    const statement = this.#statements.get(sql) ?? this.#sqlite.prepare<[SqlValue[]]>(sql);
    this.#statements.set(sql, statement);
    try {
      return use(statement);
    } catch (error) {
      // If reused, the statement would keep the values that it failed with.
      this.#statements.delete(sql);
      // A statement that hit SQLITE_BUSY stays active, which blocks every later commit on its connection. Reconnecting
      // loses no transaction: one takes the write lock when it begins, so none can be open here.
      if (String(codeOf(error)).startsWith("SQLITE_BUSY")) this.#reconnect();
      throw error;
    }
  }

  #reconnect(): void {
    const stuck = this.#sqlite;
    this.#sqlite = new Database(this.#path);
    this.#statements.clear();
    stuck.close();
    this.#sqlite.exec(PRAGMAS);
  }
}
