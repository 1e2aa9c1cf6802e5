import type { Ledger } from "@evalfarm/protocol";
import { FarmLedger } from "../ledger/farm-ledger.ts";
import type { RunServices } from "../run.ts";
import { changingLeader } from "./forwarder.ts";

/**
 * What only one of a farm's coordinators may do: keep the ledger, so that budgets and rate limits hold over all, and
 * clean the store. The senior one does, until it stops or loses its lease.
 */
export class SeniorDuties {
  readonly ledger: Ledger = {
    post: async (batch) => (await this.assume()).post(batch),
    reserve: async (reservation, signal) => (await this.assume()).reserve(reservation, signal),
  };
  readonly #services: RunServices;
  readonly #startCleaning: () => void;
  #opened: Promise<FarmLedger> | undefined;
  #isClosed = false;

  constructor(services: RunServices, startCleaning: () => void) {
    this.#services = services;
    this.#startCleaning = startCleaning;
  }

  assume(): Promise<FarmLedger> {
    if (this.#isClosed) return Promise.reject(changingLeader());
    return (this.#opened ??= this.#open());
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    (await this.#opened?.catch(() => undefined))?.close();
  }

  async #open(): Promise<FarmLedger> {
    const { store, metrics, logger } = this.#services;
    try {
      const ledger = await FarmLedger.open({
        calls: store.calls,
        budgetOf: (id) => store.runs.budgetOf(id),
        isSuccessor: (await store.runs.withStatus("running")).length > 0,
        metrics,
        logger,
      });
      if (!this.#isClosed) this.#startCleaning();
      return ledger;
    } catch (error) {
      this.#opened = undefined;
      throw error;
    }
  }
}
