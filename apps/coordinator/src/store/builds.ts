import { type Build, type ImagePin, buildKey } from "@evalfarm/protocol";
import { type NewRow, StoreTable, indexKey, jsonColumn } from "./table.ts";

/** The image that each project's builds produced. An entry is usable as long as some run keeps the image's archive. */
export class BuildTable extends StoreTable {
  readonly #upsert = this.change((q, row: NewRow<"builds">) =>
    q
      .insertInto("builds")
      .values(row)
      .onConflict((conflict) => conflict.columns(["project", "build"]).doUpdateSet({ pin: row.pin })),
  );

  async save(project: string, build: Build, pin: ImagePin): Promise<void> {
    await this.#upsert({ project, build: indexKey(buildKey(build)), pin: JSON.stringify(pin) });
  }

  readonly #find = this.json((q, project: string, build: string) =>
    q
      .selectFrom("builds")
      .select(jsonColumn<ImagePin>("pin"))
      .where((eb) => eb.and({ project, build })),
  );

  find(project: string, build: Build): Promise<ImagePin | undefined> {
    return this.#find(project, indexKey(buildKey(build)));
  }
}
