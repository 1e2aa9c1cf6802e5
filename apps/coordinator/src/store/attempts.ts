import type { Attempt, Hash, JobKey, MeteredCall, Spend, Status, TextRef } from "@evalfarm/protocol";
import { Batcher } from "@evalfarm/util";
import type { StoreDatabase } from "./database.ts";

const PAGE = 200;
const BY_SCOPE = "run = :run AND measurement = :measurement AND version = :version AND variant = :variant";

/** The attempts of one variant of one version in one measurement. */
export type Scope = Pick<JobKey, "run" | "measurement" | "version" | "variant">;

export interface StoredAttempt extends Spend, Pick<Attempt, "repeat" | "status" | "checks" | "message"> {
  output: TextRef;
  stderr: TextRef;
  /** JSON. */
  transcript: TextRef;
  /** A list of edits, where files were collected. */
  artifacts?: Hash | null;
  /** The app's, then its grader's. */
  calls: readonly MeteredCall[];
  /** The bodies of those calls, as the `CallLog` of each command has them. */
  bodies: readonly TextRef[];
}

/** Graded attempts, as worked out from the results. */
export class AttemptTable {
  readonly #db: StoreDatabase;
  readonly #commits = new Batcher((writes: (() => boolean)[]) =>
    this.#db.transaction(() => writes.map((write) => write())),
  );

  constructor(db: StoreDatabase) {
    this.#db = db;
  }

  /** Replaces nothing but an `error`. */
  #write(scope: Scope, position: number, attempt: StoredAttempt): boolean {
    const changed = this.#db.change(
      `INSERT INTO attempts VALUES (:run, :measurement, :version, :variant, :position, :repeat, :status, :body)
       ON CONFLICT DO UPDATE SET status = :status, body = :body WHERE status = 'error' AND body != :body`,
      { position, repeat: attempt.repeat, status: attempt.status, body: JSON.stringify(attempt), ...scope },
    );
    return changed > 0;
  }

  /** In one commit with the others that are made at this moment. Returns whether the attempt is news. */
  record(scope: Scope, position: number, attempt: StoredAttempt): Promise<boolean> {
    return this.#commits.add(() => this.#write(scope, position, attempt));
  }

  /** For a suite, whose attempts stand and fall with the files that they were read from. Returns the statuses that are news. */
  replaceAll(scope: Scope, attempts: readonly { position: number; attempt: StoredAttempt }[]): Status[] {
    const sql = `SELECT position || ' ' || repeat || ' ' || status AS known FROM attempts WHERE ${BY_SCOPE}`;
    const earlier = new Set(this.#db.rows<{ known: string }>(sql, scope).map(({ known }) => known));
    this.#db.transaction(() => {
      this.#db.change(`DELETE FROM attempts WHERE ${BY_SCOPE}`, scope);
      for (const { position, attempt } of attempts) this.#write(scope, position, attempt);
    });
    return attempts.flatMap(({ position, attempt: { repeat, status } }) =>
      earlier.has(`${position} ${repeat} ${status}`) ? [] : status,
    );
  }

  count(scope: Scope): number {
    const sql = `SELECT count(*) AS count FROM attempts WHERE ${BY_SCOPE}`;
    return this.#db.row<{ count: number }>(sql, scope)?.count ?? 0;
  }

  hasAny(scope: Scope): boolean {
    return this.#db.row(`SELECT 1 FROM attempts WHERE ${BY_SCOPE} LIMIT 1`, scope) !== undefined;
  }

  isSettled(scope: Scope, position: number, repeat: number): boolean {
    const sql = `SELECT 1 FROM attempts WHERE ${BY_SCOPE} AND position = :position AND repeat = :repeat AND status != 'error'`;
    return this.#db.row(sql, { position, repeat, ...scope }) !== undefined;
  }

  find(scope: Scope, position: number, repeat: number): StoredAttempt | undefined {
    const sql = `SELECT body FROM attempts WHERE ${BY_SCOPE} AND position = :position AND repeat = :repeat`;
    const row = this.#db.row<{ body: string }>(sql, { ...scope, position, repeat });
    return row && (JSON.parse(row.body) as StoredAttempt);
  }

  *ofCase(scope: Scope, position: number): Generator<StoredAttempt> {
    for (let after = 0; ;) {
      const rows = this.#db.rows<{ repeat: number; body: string }>(
        `SELECT repeat, body FROM attempts WHERE ${BY_SCOPE} AND position = :position AND repeat > :after ORDER BY repeat LIMIT ${PAGE}`,
        { position, after, ...scope },
      );
      for (const { repeat, body } of rows) {
        after = repeat;
        yield JSON.parse(body) as StoredAttempt;
      }
      if (rows.length < PAGE) return;
    }
  }

  firstWith(scope: Scope, caseId: string, status: Status): StoredAttempt | undefined {
    const position = "SELECT position FROM cases WHERE run = :run AND body ->> 'id' = :caseId";
    const sql = `SELECT body FROM attempts WHERE ${BY_SCOPE} AND position = (${position}) AND status = :status ORDER BY repeat LIMIT 1`;
    const row = this.#db.row<{ body: string }>(sql, { ...scope, caseId, status });
    return row && (JSON.parse(row.body) as StoredAttempt);
  }

  scopes(run: string): Scope[] {
    return this.#db.rows<Scope>(
      "SELECT DISTINCT run, measurement, version, variant FROM attempts WHERE run = :run",
      { run },
    );
  }
}
