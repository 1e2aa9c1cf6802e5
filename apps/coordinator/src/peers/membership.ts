import { setTimeout as sleep } from "node:timers/promises";
import type { RunView } from "@evalfarm/protocol";
import type { Logger } from "pino";
import { type Lease, LeaseTable, type Peer } from "../store/leases.ts";
import type { Store } from "../store/store.ts";

const RENEWAL_MS = 1000;
/** Counted in our own renewals and not by a clock, so that an outage of the store, or our own pause, expires nobody. */
const MAX_MISSED_RENEWALS = 10;
/** A coordinator that has not renewed its lease for this long reports itself unready. */
const STALE_MS = 5000;

/** What only a run's leader knows of it. */
export type Activity = Pick<RunView, "progress" | "waiting">;

export interface MembershipEvents {
  /** By id, the runs that this coordinator leads. */
  activity(): Record<string, Activity>;
  /** Called after each renewal, with the leases that exist now. */
  onRenewed(leases: readonly Peer[]): void;
}

/**
 * A coordinator's lease in a store that several share. Its token fences every write: once another coordinator has
 * revoked the lease, this one can change nothing. On a store that only one can open, there is nothing to do.
 */
export class Membership {
  readonly token: number;
  readonly #store: Store;
  readonly #table: LeaseTable;
  readonly #logger: Logger;
  readonly #revocation = new AbortController();
  readonly revoked = this.#revocation.signal;
  readonly #closed = new AbortController();
  #leases: (Lease & { missed: number })[] = [];
  #activity = new Map<string, Activity>();
  #renewals = 0;
  #renewedAt = performance.now();
  #renewing: Promise<void> | undefined;

  private constructor(store: Store, token: number, logger: Logger) {
    this.#store = store;
    this.#table = new LeaseTable(store.db.sharing?.reserve() ?? store.db);
    this.token = token;
    this.#logger = logger;
  }

  /** @param certificate the one that its API serves, which the others then trust. */
  static async join(store: Store, certificate: string | null, logger: Logger): Promise<Membership> {
    if (!store.db.sharing) return new Membership(store, 0, logger);
    const self = new Membership(store, await store.leases.acquire(certificate), logger);
    store.db.sharing.fence(self.token, () => self.#revocation.abort());
    await self.#watchOthers();
    return self;
  }

  get isAlone(): boolean {
    return this.token === 0;
  }

  get isStale(): boolean {
    return !this.isAlone && performance.now() - this.#renewedAt > STALE_MS;
  }

  /** The coordinator with the oldest lease, which keeps the ledger and cleans the store. Undefined if that is this one. */
  get senior(): Peer | undefined {
    return this.#leases[0]?.token === this.token ? undefined : this.#leases[0];
  }

  /** The run's leader, if that is another coordinator. */
  async otherLeaderOf(run: string): Promise<Peer | undefined> {
    const leader = this.isAlone ? undefined : await this.#store.leases.leaderOf(run);
    return leader?.token === this.token ? undefined : leader;
  }

  /** As of the last renewal by the run's leader. */
  activityOf(run: string): Activity | undefined {
    return this.#activity.get(run);
  }

  /** Tells the others where to reach this coordinator. */
  async announce(address: string): Promise<void> {
    if (!this.isAlone) await this.#table.announce(this.token, address);
  }

  keepRenewing(events: MembershipEvents): void {
    if (!this.isAlone) this.#renewing = this.#renewUntilClosed(events);
  }

  /** Gives the lease up, so that the others take its runs over at once. */
  async close(): Promise<void> {
    this.#closed.abort();
    await this.#renewing;
    if (this.isAlone || this.revoked.aborted) return;
    // If this fails, the lease expires.
    await this.#table.release(this.token).catch(() => undefined);
  }

  async #renewUntilClosed(events: MembershipEvents): Promise<void> {
    const { signal } = this.#closed;
    while (!signal.aborted && !this.revoked.aborted) {
      try {
        const [renewals, activity] = [this.#renewals + 1, JSON.stringify(events.activity())];
        await this.#table.renew(this.token, renewals, activity);
        [this.#renewals, this.#renewedAt] = [renewals, performance.now()];
        await this.#watchOthers();
        if (!signal.aborted) events.onRenewed(this.#leases);
      } catch (error) {
        if (!this.revoked.aborted && !signal.aborted) {
          this.#logger.warn({ err: error }, "could not renew the lease");
        }
      }
      await sleep(RENEWAL_MS, null, { signal }).catch(() => undefined);
    }
  }

  async #watchOthers(): Promise<void> {
    const current: (Lease & { missed: number })[] = [];
    for (const lease of await this.#table.all()) {
      const { token, renewals, address } = lease;
      const before = this.#leases.find((each) => each.token === token);
      const missed = before?.renewals === renewals ? before.missed + 1 : 0;
      if (missed >= MAX_MISSED_RENEWALS && (await this.#table.revoke(token, renewals)) > 0) {
        this.#logger.warn({ token, address }, "coordinator lost");
      } else {
        current.push({ missed, ...lease });
      }
    }
    // Otherwise this coordinator could take itself for the senior one, in a list that lacks it.
    if (!current.some(({ token }) => token === this.token)) return this.#revocation.abort();
    this.#leases = current;
    this.#activity = new Map(
      current.flatMap(({ activity }) => Object.entries(JSON.parse(activity) as Record<string, Activity>)),
    );
  }
}
