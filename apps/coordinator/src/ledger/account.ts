import type { Reservation } from "@evalfarm/protocol";
import { pluralize, dollars } from "@evalfarm/util";

/** Sums of prices are not exact. */
const ROUNDING_USD = 1e-9;

export type Ruling = { kind: "go" | "wait" } | { kind: "refused"; message: string };

/** What one run has spent or set aside. */
export class Account {
  readonly #open = new Set<string>();
  /** By model, the one open call that will show what its calls with no output limit cost. */
  readonly #scouts = new Map<string | null, string>();
  readonly #scouted = new Set<string | null>();
  #committedUsd: number;
  #unpriced: number;
  /** The dearest call that cost more than it had reserved. Later ones reserve at least as much. */
  #floorUsd = 0;
  #lastEndedAt = performance.now();

  constructor({ usd, unpriced }: { usd: number; unpriced: number }) {
    this.#committedUsd = usd;
    this.#unpriced = unpriced;
  }

  /** Most calls cost less than they reserve, so a budget that open calls have filled may have room again when they end. */
  rule({ cost_usd, model, upstream, is_bounded }: Reservation, budget: number | null): Ruling {
    if (budget === null) return { kind: "go" };
    if (cost_usd === null) {
      const message = `budget_usd needs the price of every call, and that of ${model === null ? "a call that names no model" : `"${model}"`} is unknown. Add it to [upstreams.${upstream}.prices] in the operator's config, or remove budget_usd`;
      return { kind: "refused", message };
    }
    if (this.#unpriced > 0) {
      const message = `budget_usd cannot be kept, since the run has made ${pluralize(this.#unpriced, "call")} of unknown price. Remove it`;
      return { kind: "refused", message };
    }
    if (!is_bounded && this.#scouts.has(model)) return { kind: "wait" };
    if (this.#committedUsd < budget - ROUNDING_USD) return { kind: "go" };
    if (this.#open.size > 0) return { kind: "wait" };
    return {
      kind: "refused",
      message: `it has spent ${dollars(this.#committedUsd)} of budget_usd = ${budget}. Raise that`,
    };
  }

  /** What to set aside for a call that expects this cost. */
  reservationFor(cost: number | null): number | null {
    return cost === null ? null : Math.max(cost, this.#floorUsd);
  }

  /** For a call whose reservation is already counted. */
  hold(id: string): void {
    this.#open.add(id);
  }

  noteGrant({ id, model, is_bounded }: Reservation): void {
    if (!is_bounded && !this.#scouted.has(model)) this.#scouts.set(model, id);
  }

  release(id: string, wasBilled: boolean): void {
    this.#open.delete(id);
    this.#lastEndedAt = performance.now();
    for (const [model, scout] of this.#scouts) {
      if (scout !== id) continue;
      this.#scouts.delete(model);
      if (wasBilled) this.#scouted.add(model);
    }
  }

  idleMs(now: number): number {
    return this.#open.size > 0 ? 0 : now - this.#lastEndedAt;
  }

  /** Null is an unknown price. A new call goes from 0, and one that was not billed goes to it. */
  change(from: number | null, to: number | null): void {
    this.#committedUsd += (to ?? 0) - (from ?? 0);
    this.#unpriced += Number(to === null) - Number(from === null);
  }

  noteCost(reserved: number | null, cost: number | null): void {
    if (cost !== null && cost > (reserved ?? Infinity)) this.#floorUsd = Math.max(this.#floorUsd, cost);
  }
}
