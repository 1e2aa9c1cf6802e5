import { type GradeLabel, attemptKey } from "@evalfarm/protocol";
import { type NewRow, StoreTable, indexKey } from "./table.ts";

/** Each user's latest label for each attempt's grade. */
export class GradeLabelTable extends StoreTable {
  readonly #upsert = this.change((q, row: NewRow<"grade_labels">) =>
    q
      .insertInto("grade_labels")
      .values(row)
      .onConflict((conflict) =>
        conflict.columns(["run", "attempt", "user"]).doUpdateSet((eb) => ({ body: eb.ref("excluded.body") })),
      ),
  );

  async record(run: string, label: GradeLabel): Promise<void> {
    await this.#upsert({
      run,
      attempt: indexKey(attemptKey(label)),
      user: label.by ?? "",
      body: JSON.stringify(label),
    });
  }

  readonly #ofRun = this.rows((q, run: string) =>
    q.selectFrom("grade_labels").select("body").where("run", "=", run).orderBy("attempt").orderBy("user"),
  );

  async ofRun(run: string): Promise<GradeLabel[]> {
    return (await this.#ofRun(run)).map(({ body }) => JSON.parse(body) as GradeLabel);
  }
}
