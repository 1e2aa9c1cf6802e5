import { join } from "node:path";
import { UserError, codeOf, messageOf } from "@evalfarm/util";
import Database from "libsql";
import { MIGRATIONS } from "./migrations.ts";

export const DATABASE_FILE = "store.db";

/** Another process may be writing a token. */
const BUSY_MS = 5000;

const SETTINGS = `PRAGMA busy_timeout = ${BUSY_MS}; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL`;

type Bindings = Readonly<Record<string, string | number | null>>;
type Statement = Database.Statement<[Bindings]>;

/** The system frees this lock when its process ends, so a crash leaves none behind. */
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

export interface Opening {
  /** A `guest` works beside a running coordinator, which is the store's one `owner`. So does a `copier`, who leaves it in the format that it has. */
  as: "owner" | "guest" | "copier";
  migrations?: readonly string[];
}

/** The store's SQLite file. */
export class StoreDatabase {
  readonly #lock: Database.Database | null;
  readonly #path: string;
  readonly #statements = new Map<string, Statement>();
  #sqlite: Database.Database;

  constructor(folder: string, { as, migrations = MIGRATIONS }: Opening) {
    this.#lock = as === "owner" ? takeLock(folder) : null;
    this.#path = join(folder, DATABASE_FILE);
    this.#sqlite = new Database(this.#path);
    try {
      this.#sqlite.exec(SETTINGS);
      this.#migrate(folder, migrations, as);
    } catch (error) {
      this.#sqlite.close();
      this.#lock?.close();
      if (!["SQLITE_NOTADB", "SQLITE_CORRUPT"].includes(String(codeOf(error)))) throw error;
      throw new UserError(
        `The store in ${folder} is damaged (${messageOf(error)}). Restore it from a backup.`,
      );
    }
  }

  /** Reads all of it. @throws UserError where it is damaged. */
  check(): void {
    const { quick_check: found = "" } = this.row<{ quick_check: string }>("PRAGMA quick_check(1)", {}) ?? {};
    if (found !== "ok") {
      throw new UserError(`The store is damaged (${found.replace(/\s+/g, " ")}). Restore it from a backup.`);
    }
  }

  /** Returns how many rows changed. */
  change(sql: string, bindings: Bindings): number {
    return this.#execute(sql, (statement) => statement.run(bindings).changes);
  }

  row<Row>(sql: string, bindings: Bindings): Row | undefined {
    return this.#execute(sql, (statement) => statement.get(bindings) as Row | undefined);
  }

  rows<Row>(sql: string, bindings: Bindings): Row[] {
    return this.#execute(sql, (statement) => statement.all(bindings) as Row[]);
  }

  transaction<Outcome>(work: () => Outcome): Outcome {
    this.#sqlite.exec("BEGIN IMMEDIATE");
    try {
      const outcome = work();
      this.#sqlite.exec("COMMIT");
      return outcome;
    } finally {
      // On a full disk SQLite has rolled back by itself, and a second try would hide the cause.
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

  /** All or none of them, so that a failed upgrade leaves a store that the older release still opens. */
  #migrate(folder: string, migrations: readonly string[], as: Opening["as"]): void {
    const format = (): number =>
      this.row<{ user_version: number }>("PRAGMA user_version", {})?.user_version ?? 0;
    if (format() > migrations.length) {
      throw new UserError(
        `The store in ${folder} has format ${format()}, and this evalfarm reads up to format ${migrations.length}. Upgrade evalfarm.`,
      );
    }
    if (as === "copier" && format() === 0) {
      throw new UserError("The store is damaged: its database is empty. Use another backup.");
    }
    if (as === "copier" || format() === migrations.length) return;
    // An older coordinator must not have its tables changed under it.
    const lock = this.#lock ? null : takeLock(folder);
    try {
      this.transaction(() => {
        for (const migration of migrations.slice(format())) this.#sqlite.exec(migration);
        this.#sqlite.exec(`PRAGMA user_version = ${migrations.length}`);
      });
    } finally {
      lock?.close();
    }
  }

  /** libsql does not reset a statement that failed, and has no call to reset or finalize one. */
  #execute<Outcome>(sql: string, use: (statement: Statement) => Outcome): Outcome {
    const statement = this.#statements.get(sql) ?? this.#sqlite.prepare<Bindings>(sql);
    this.#statements.set(sql, statement);
    try {
      return use(statement);
    } catch (error) {
      // Used again, it would keep the values that it failed with.
      this.#statements.delete(sql);
      // One that found the store busy is still running, and until it ends its connection commits nothing.
      // A transaction has its lock from the start, so none is under way.
      if (String(codeOf(error)).startsWith("SQLITE_BUSY")) this.#reconnect();
      throw error;
    }
  }

  #reconnect(): void {
    const stuck = this.#sqlite;
    this.#sqlite = new Database(this.#path);
    this.#statements.clear();
    stuck.close();
    this.#sqlite.exec(SETTINGS);
  }
}
