import type { Hash } from "@evalfarm/protocol";
import { type NewRow, PAGE_ROWS, StoreTable, deleteSome, prepare } from "./table.ts";

/** An earlier result that a run may reuse. */
export interface ReusableResult {
  work: Hash;
  /** The run that did the work. */
  origin: string;
  /** JSON: a `JobResult`. */
  body: string;
}

/** The earlier results that each active run may reuse. Looking them up here spares `results` an index that every run would pay for. */
export class ReusableResultTable extends StoreTable {
  readonly #insert = prepare((q, row: NewRow<"offers">) =>
    q
      .insertInto("offers")
      .values(row)
      .onConflict((conflict) => conflict.doNothing()),
  );

  /** The first result for a piece of work stays. */
  async add(run: string, results: readonly ReusableResult[]): Promise<void> {
    await this.db.commit(results.map(({ work, origin, body }) => this.#insert({ run, work, origin, body })));
  }

  readonly find = this.row((q, run: string, work: Hash) =>
    q
      .selectFrom("offers")
      .select(["origin", "body"])
      .where((eb) => eb.and({ run, work })),
  );

  readonly clearBatch = this.change(deleteSome("offers", PAGE_ROWS));
}
