import { setImmediate as yieldToOthers } from "node:timers/promises";
import type { Case, Split } from "@evalfarm/protocol";
import type { StoreDatabase } from "./database.ts";

const PAGE = 100;

/** A case with its place in the run's case set. Jobs name a case by that alone. */
export interface PlacedCase {
  position: number;
  item: Case;
}

export class CaseTable {
  readonly #db: StoreDatabase;

  constructor(db: StoreDatabase) {
    this.#db = db;
  }

  add(run: string, cases: readonly PlacedCase[]): void {
    this.#db.transaction(() => {
      for (const { position, item } of cases) {
        this.#db.change("INSERT OR IGNORE INTO cases VALUES (:run, :position, :body)", {
          run,
          position,
          body: JSON.stringify(item),
        });
      }
    });
  }

  async *inOrder(run: string): AsyncGenerator<PlacedCase> {
    for (let from = 0; ; from += PAGE) {
      const rows = this.#db.rows<{ position: number; body: string }>(
        `SELECT position, body FROM cases WHERE run = :run AND position >= :from ORDER BY position LIMIT ${PAGE}`,
        { run, from },
      );
      for (const { position, body } of rows) yield { position, item: JSON.parse(body) as Case };
      if (rows.length < PAGE) return;
      await yieldToOthers();
    }
  }

  at(run: string, position: number): Case | undefined {
    const sql = "SELECT body FROM cases WHERE run = :run AND position = :position";
    const row = this.#db.row<{ body: string }>(sql, { run, position });
    return row && (JSON.parse(row.body) as Case);
  }

  countIn(run: string, split: Split): number {
    const sql = "SELECT count(*) AS count FROM cases WHERE run = :run AND body ->> 'split' = :split";
    return this.#db.row<{ count: number }>(sql, { run, split })?.count ?? 0;
  }

  /** The images that cases name, and whether any names none. */
  imagesOf(run: string): { named: string[]; hasOthers: boolean } {
    const sql = "SELECT DISTINCT body ->> 'image' AS image FROM cases WHERE run = :run ORDER BY image";
    const images = this.#db.rows<{ image: string | null }>(sql, { run });
    const named = images.flatMap(({ image }) => image ?? []);
    return { named, hasOthers: named.length < images.length };
  }

  /** 0 where no case has its own. */
  longestTimeout(run: string): number {
    const sql = "SELECT max(body ->> 'timeout_seconds') AS seconds FROM cases WHERE run = :run";
    return this.#db.row<{ seconds: number | null }>(sql, { run })?.seconds ?? 0;
  }

  async all(run: string): Promise<Case[]> {
    const cases: Case[] = [];
    for await (const { item } of this.inOrder(run)) cases.push(item);
    return cases;
  }
}
