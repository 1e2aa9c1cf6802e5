import {
  type Admission,
  CALL_LEASE_MS,
  type Ledger,
  type LedgerBatch,
  type Reservation,
  type Settlement,
} from "@evalfarm/protocol";

/** How long a settlement waits to share a request with a reservation. This delays no reply to a sandbox. */
const LINGER_MS = 5;

interface PendingBatch {
  operations: LedgerBatch;
  admissions: Promise<Admission[]>;
  sendNow(this: void): void;
}

/** A worker's client of the ledger. It batches requests, and renews each reservation's lease until it is settled. */
export class LedgerClient {
  readonly #ledger: Ledger;
  readonly #unsettled = new Set<string>();
  readonly #renewal: NodeJS.Timeout;
  #pending: PendingBatch | undefined;

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
    this.#renewal = setInterval(() => {
      if (this.#unsettled.size === 0) return;
      const { operations, admissions } = this.#batch();
      operations.renewals = [...this.#unsettled];
      // A failed renewal is harmless: an expired lease frees its slot early, and can still be settled.
      admissions.catch(() => {});
    }, CALL_LEASE_MS / 4).unref();
  }

  /**
   * Resolves with null when the call is admitted, or with the reason that it is refused.
   * @param reservation is called for each request to the ledger, so that its wait time and cache estimate are current.
   */
  async reserve(reservation: () => Reservation, signal: AbortSignal): Promise<string | null> {
    const first = reservation();
    const { operations, admissions, sendNow } = this.#batch();
    const index = operations.reservations.push(first) - 1;
    sendNow();
    try {
      let admission = (await admissions)[index];
      while (!admission || admission.kind === "ask_again") {
        admission = await this.#ledger.reserve(reservation(), signal);
      }
      if (admission.kind === "refused") return admission.message;
      signal.throwIfAborted();
    } catch (error) {
      // The ledger may have granted it just as we aborted, so release it.
      if (signal.aborted) await this.settle({ id: first.id, charge: null, pause_ms: 0 });
      throw error;
    }
    this.#unsettled.add(first.id);
    return null;
  }

  async settle(settlement: Settlement): Promise<void> {
    this.#unsettled.delete(settlement.id);
    const { operations, admissions, sendNow } = this.#batch();
    operations.settlements.push(settlement);
    if (settlement.pause_ms > 0) sendNow();
    await admissions;
  }

  close(): void {
    clearInterval(this.#renewal);
  }

  #batch(): PendingBatch {
    if (this.#pending) return this.#pending;
    const operations = { settlements: [], reservations: [], renewals: [] };
    let sendNow = (): void => {};
    const due = new Promise<void>((resolve) => (sendNow = resolve));
    const timer = setTimeout(sendNow, LINGER_MS);
    const admissions = due.then(() => {
      clearTimeout(timer);
      this.#pending = undefined;
      return this.#ledger.post(operations);
    });
    return (this.#pending = { operations, admissions, sendNow });
  }
}
