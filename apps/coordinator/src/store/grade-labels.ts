import { type GradeLabel, attemptKey } from "@evalfarm/protocol";
import { type NewRow, StoreTable } from "./table.ts";

/** Each user's last word on each attempt's grade. */
export class GradeLabelTable extends StoreTable {
  readonly #upsert = this.change((q, row: NewRow<"grade_labels">) =>
    q
      .insertInto("grade_labels")
      .values(row)
      .onConflict((conflict) =>
        conflict.columns(["run", "attempt", "user"]).doUpdateSet((eb) => ({ body: eb.ref("excluded.body") })),
      ),
  );

  record(run: string, label: GradeLabel): void {
    this.#upsert({ run, attempt: attemptKey(label), user: label.by ?? "", body: JSON.stringify(label) });
  }

  readonly #ofRun = this.rows((q, run: string) =>
    q.selectFrom("grade_labels").select("body").where("run", "=", run),
  );

  ofRun(run: string): GradeLabel[] {
    return this.#ofRun(run).map(({ body }) => JSON.parse(body) as GradeLabel);
  }
}
