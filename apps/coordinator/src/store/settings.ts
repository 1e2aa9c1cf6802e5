import { randomBytes } from "node:crypto";
import { StoreTable } from "./table.ts";

/** Values that all of a farm's coordinators must agree on. */
export class SettingTable extends StoreTable {
  readonly #insert = this.change((q, name: string, value: string) =>
    q
      .insertInto("settings")
      .values({ name, value })
      .onConflict((conflict) => conflict.doNothing()),
  );
  readonly #find = this.row((q, name: string) =>
    q.selectFrom("settings").select("value").where("name", "=", name),
  );

  async get(name: string): Promise<string | undefined> {
    return (await this.#find(name))?.value;
  }

  readonly set = this.change((q, name: string, value: string) =>
    q.updateTable("settings").set({ value }).where("name", "=", name),
  );

  readonly remove = this.change((q, name: string) => q.deleteFrom("settings").where("name", "=", name));

  /** Stores the value unless the setting has one. Resolves to the one that it has now. */
  async setOnce(name: string, value: string): Promise<string> {
    await this.#insert(name, value);
    return (await this.get(name)) ?? value;
  }

  /** The key with which the farm signs its jobs' tickets. */
  secret(): Promise<string> {
    return this.setOnce("secret", randomBytes(32).toString("hex"));
  }
}
