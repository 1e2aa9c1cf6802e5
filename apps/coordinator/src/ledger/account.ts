import { type Reservation, describeUnpriced } from "@evalfarm/protocol";
import { pluralize, dollars } from "@evalfarm/util";

/** Tolerance for floating-point sums of prices. */
const ROUNDING_USD = 1e-9;

type BudgetDecision = { kind: "allow" | "wait" } | { kind: "refused"; message: string };

/** One run's spend and open reservations, which are checked against its budget. */
export class Account {
  /** Null for no limit. */
  budgetUsd: number | null = null;
  readonly #open = new Set<string>();
  /** By model, the id of the first call with no output limit. It runs alone, to show what such calls cost. */
  readonly #probes = new Map<string | null, string>();
  readonly #probed = new Set<string | null>();
  #committedUsd: number;
  #unpriced: number;
  /** The highest cost of a call that exceeded its reservation. Later calls reserve at least this much. */
  #minReservationUsd = 0;
  #lastUsedAt = performance.now();

  constructor({ usd, unpriced }: { usd: number; unpriced: number }) {
    this.#committedUsd = usd;
    this.#unpriced = unpriced;
  }

  /** A call waits if open calls have filled the budget, since most cost less than they reserve. */
  check({ cost_usd, model, upstream, is_bounded }: Reservation): BudgetDecision {
    const budget = this.budgetUsd;
    if (budget === null) return { kind: "allow" };
    if (cost_usd === null) {
      return { kind: "refused", message: describeUnpriced("budget_usd", upstream, model) };
    }
    if (this.#unpriced > 0) {
      const message = `budget_usd cannot be enforced, since the run has made ${pluralize(this.#unpriced, "call")} of unknown price. Remove it`;
      return { kind: "refused", message };
    }
    if (!is_bounded && this.#probes.has(model)) return { kind: "wait" };
    if (this.#committedUsd < budget - ROUNDING_USD) return { kind: "allow" };
    if (this.#open.size > 0) return { kind: "wait" };
    const message = `it has spent ${dollars(this.#committedUsd)} of budget_usd = ${budget}. Raise the budget`;
    return { kind: "refused", message };
  }

  /** The amount to reserve for a call with this estimated cost. */
  reservationFor(cost: number | null): number | null {
    return cost === null ? null : Math.max(cost, this.#minReservationUsd);
  }

  /** The call's reservation must already be counted. */
  markOpen(id: string): void {
    this.#open.add(id);
  }

  onGrant({ id, model, is_bounded }: Reservation): void {
    if (!is_bounded && !this.#probed.has(model)) this.#probes.set(model, id);
  }

  release(id: string, wasBilled: boolean): void {
    this.#open.delete(id);
    this.touch();
    for (const [model, probe] of this.#probes) {
      if (probe !== id) continue;
      this.#probes.delete(model);
      if (wasBilled) this.#probed.add(model);
    }
  }

  /** Keeps the account from being dropped as idle. */
  touch(): void {
    this.#lastUsedAt = performance.now();
  }

  idleMs(now: number): number {
    return this.#open.size > 0 ? 0 : now - this.#lastUsedAt;
  }

  /** Replaces a call's cost; null is an unknown price. A new call starts from 0, and an unbilled one ends at 0. */
  adjust(from: number | null, to: number | null): void {
    this.#committedUsd += (to ?? 0) - (from ?? 0);
    this.#unpriced += Number(to === null) - Number(from === null);
  }

  onSettled(reserved: number | null, cost: number | null): void {
    if (cost === null || cost <= (reserved ?? Infinity)) return;
    this.#minReservationUsd = Math.max(this.#minReservationUsd, cost);
  }
}
