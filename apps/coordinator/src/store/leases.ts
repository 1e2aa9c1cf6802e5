import { randomUUID } from "node:crypto";
import { type Selectable, sql } from "kysely";
import { TAKE_FARM_LOCK } from "./postgres-schema.ts";
import type { Tables } from "./schema.ts";
import { type NewRow, StoreTable, prepare } from "./table.ts";

/** A coordinator's lease, under which it leads all its runs. */
export type Lease = Selectable<Tables["coordinators"]>;

/** How the others reach a coordinator. */
export type Peer = Pick<Lease, "token" | "address" | "certificate">;

/** The coordinators that share this store, and which of them leads each run. */
export class LeaseTable extends StoreTable {
  readonly #insert = prepare((q, row: NewRow<"coordinators">) =>
    q
      .insertInto("coordinators")
      .values(row)
      .onConflict((conflict) => conflict.doNothing()),
  );
  readonly #tokenOf = this.number((q, id: string) =>
    q.selectFrom("coordinators").select("token as n").where("id", "=", id),
  );

  /** Resolves to the new lease's token. The lock makes leases appear in the order of their tokens. */
  async acquire(certificate: string | null): Promise<number> {
    const id = randomUUID();
    await this.db.commit([
      { text: TAKE_FARM_LOCK },
      this.#insert({ id, certificate, address: "", renewals: 0, activity: "{}" }),
    ]);
    return this.#tokenOf(id);
  }

  readonly announce = this.change((q, token: number, address: string) =>
    q.updateTable("coordinators").set({ address }).where("token", "=", token),
  );

  readonly renew = this.change((q, token: number, renewals: number, activity: string) =>
    q.updateTable("coordinators").set({ renewals, activity }).where("token", "=", token),
  );

  /** Oldest first. */
  readonly all = this.rows((q) => q.selectFrom("coordinators").selectAll().orderBy("token"));

  /** Does nothing if the lease has been renewed since it had these `renewals`, or while its holder is committing. */
  readonly revoke = this.change((q, token: number, renewals: number) => {
    const lapsed = q
      .selectFrom("coordinators")
      .select("token")
      .where((eb) => eb.and({ token, renewals }));
    return q.deleteFrom("coordinators").where("token", "in", lapsed.forUpdate().skipLocked());
  });

  /** For the lease's own holder. Unlike `revoke`, it waits for a commit that is under way. */
  readonly release = this.change((q, token: number) =>
    q.deleteFrom("coordinators").where("token", "=", token),
  );

  readonly #leaderOf = this.row((q, run: string) =>
    q
      .selectFrom("runs")
      .leftJoin("coordinators", "token", "leader")
      .select(["leader", "address", "certificate"])
      .where("runs.id", "=", run),
  );

  /** Undefined if the run's last leader has no lease. */
  async leaderOf(run: string): Promise<Peer | undefined> {
    const { leader: token = 0, address = null, certificate = null } = (await this.#leaderOf(run)) ?? {};
    return address === null ? undefined : { token, address, certificate };
  }

  readonly #replaceLeader = this.change((q, run: string, from: number, to: number) =>
    q.updateTable("runs").set({ leader: to }).where("id", "=", run).where("leader", "in", [from, to]),
  );

  /** Makes the lease's holder the run's leader, unless another that has a lease is. No lease returns once revoked. */
  async claim(run: string, token: number): Promise<boolean> {
    const last = await this.#leaderOf(run);
    if (!last || last.leader === token) return true;
    return last.address === null && (await this.#replaceLeader(run, last.leader, token)) > 0;
  }

  /** The running runs that no other coordinator leads. */
  readonly runsFor = this.rows((q, token: number) =>
    q
      .selectFrom("runs")
      .select("id")
      .where("status", "=", sql.lit("running"))
      .where("leader", "not in", q.selectFrom("coordinators").select("token").where("token", "!=", token))
      .orderBy("position"),
  );
}
