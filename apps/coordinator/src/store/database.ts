export type SqlValue = string | number | null;

/** SQL that both SQLite and Postgres accept, with `?` for each value. */
export interface Statement {
  text: string;
  values?: SqlValue[];
  /** Set if the same text runs often, and so is worth preparing. */
  name?: string;
  /** Set if it reads one row by its key, and so can share a connection with others without holding them up. */
  isLookup?: boolean;
}

/**
 * The `owner` is a coordinator, and holds a folder's lock. A `guest` can work while a coordinator runs.
 * A `copier` is a guest that does not migrate the store.
 */
export type OpenMode = "owner" | "guest" | "copier";

/**
 * A store's connection to SQLite or Postgres. A transaction is a list of statements, and cannot read, so that it never
 * holds a lock while its caller is busy or paused.
 */
export interface Database {
  readonly dialect: "sqlite" | "postgres";
  /** Where a SQLite database is, for other threads to read it. */
  readonly folder?: string | undefined;
  /** How many migrations have been applied. */
  readonly format: number;
  row<Row>(query: Statement): Promise<Row | undefined>;
  rows<Row>(query: Statement): Promise<Row[]>;
  /**
   * Runs the statements as one transaction, after those of earlier calls. Resolves to how many rows each changed. They
   * must be idempotent, since they run again if a connection is lost during the commit.
   */
  commit(statements: readonly Statement[]): Promise<number[]>;
  /** Throws a `UserError` if the database is corrupt. Absent if its server sees to that. */
  check?(): void;
  /** Absent if only one coordinator can use the database. */
  readonly sharing?: {
    /** Makes every later commit fail unless the lease with this token exists. */
    fence(token: number, onRevoked: () => void): void;
    /** Other connections, on which no work holds up a lease's renewal. They close with these. */
    reserve(): Database;
  };
  close(): Promise<void>;
}
