import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import type { SetScan } from "@evalfarm/decision";
import type { Case, Split } from "@evalfarm/protocol";
import type { SelectQueryBuilder } from "kysely";
import type { Tables } from "./schema.ts";
import {
  type NewRow,
  type Queries,
  StoreTable,
  jsonField,
  jsonColumn,
  jsonNumber,
  prepare,
} from "./table.ts";

/** Cases can be large, so their pages are small. */
const PAGE_CASES = 100;

/** A case with its position in the run's case set, which is how jobs refer to it. */
export interface PositionedCase {
  position: number;
  item: Case;
}

function casesOf(q: Queries, run: string): SelectQueryBuilder<Tables, "cases", object> {
  return q.selectFrom("cases").where("run", "=", run);
}

export class CaseTable extends StoreTable {
  readonly #insert = prepare((q, row: NewRow<"cases">) =>
    q
      .insertInto("cases")
      .values(row)
      .onConflict((conflict) => conflict.doNothing()),
  );

  async add(run: string, cases: readonly PositionedCase[]): Promise<void> {
    await this.db.commit(
      cases.map(({ position, item }) => this.#insert({ run, position, body: JSON.stringify(item) })),
    );
  }

  readonly #page = this.rows((q, run: string, from: number) =>
    casesOf(q, run)
      .select(["position", "body"])
      .where("position", ">=", from)
      .orderBy("position")
      .limit(PAGE_CASES),
  );

  async #pageAt(run: string, positions: readonly number[]): Promise<{ position: number; body: string }[]> {
    if (positions.length === 0) return [];
    return this.select((q) =>
      casesOf(q, run).select(["position", "body"]).where("position", "in", positions).orderBy("position"),
    );
  }

  /** @param positions of the only cases to read, ascending. */
  async *inOrder(run: string, positions?: readonly number[]): AsyncGenerator<PositionedCase> {
    for (let from = 0; ; from += PAGE_CASES) {
      const rows = await (positions
        ? this.#pageAt(run, positions.slice(from, from + PAGE_CASES))
        : this.#page(run, from));
      for (const { position, body } of rows) yield { position, item: JSON.parse(body) as Case };
      if (rows.length < PAGE_CASES) return;
      await yieldToEventLoop();
    }
  }

  async all(run: string): Promise<Case[]> {
    const cases: Case[] = [];
    for await (const { item } of this.inOrder(run)) cases.push(item);
    return cases;
  }

  /** Gives a scan each pass that it asks for. */
  async scan<Result>(run: string, scan: SetScan<Result>): Promise<Result> {
    for (let step = scan.next(); ; step = scan.next()) {
      if (step.done) return step.value;
      for await (const { position, item } of this.inOrder(run)) step.value(item, position);
    }
  }

  readonly #withId = this.rows((q, run: string, id: string) =>
    casesOf(q, run).select(["position", "body"]).where(jsonField("body", "id"), "=", id).limit(1),
  );

  /** The case with this id, or none. */
  async withId(run: string, id: string): Promise<PositionedCase[]> {
    return (await this.#withId(run, id)).map(({ position, body }) => ({
      position,
      item: JSON.parse(body) as Case,
    }));
  }

  readonly at = this.json((q, run: string, position: number) =>
    casesOf(q, run).select(jsonColumn<Case>("body")).where("position", "=", position),
  );

  readonly count = this.number((q, run: string) =>
    q
      .selectFrom("cases")
      .select((eb) => eb.fn.countAll<number>().as("n"))
      .where("run", "=", run),
  );

  readonly countIn = this.number((q, run: string, split: Split) =>
    casesOf(q, run)
      .select((eb) => eb.fn.countAll<number>().as("n"))
      .where(jsonField("body", "split"), "=", split),
  );

  readonly #images = this.rows((q, run: string) =>
    casesOf(q, run).select(jsonField<string | null>("body", "image").as("image")).distinct(),
  );

  /** The images that cases ask for, and whether any case uses the default image. */
  async imagesOf(run: string): Promise<{ named: string[]; hasOthers: boolean }> {
    const images = await this.#images(run);
    const named = images.flatMap(({ image }) => image ?? []).sort();
    return { named, hasOthers: named.length < images.length };
  }

  /** Returns 0 if no case sets its own timeout. */
  readonly maxTimeoutSeconds = this.number((q, run: string) =>
    casesOf(q, run).select((eb) => eb.fn.max<number>(jsonNumber("body", "timeout_seconds")).as("n")),
  );
}
