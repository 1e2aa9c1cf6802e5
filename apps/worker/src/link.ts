import { EventEmitter, once } from "node:events";
import type { WorkerClient } from "@evalfarm/client";
import {
  ApiRefusal,
  FarmUnreachableError,
  type Orders,
  REPORT_EVERY_MS,
  type WorkerReport,
} from "@evalfarm/protocol";
import { messageOf } from "@evalfarm/util";
import type { Logger } from "pino";

export interface Party {
  report(): WorkerReport;
  /** Called once the coordinator has it. */
  reported(report: WorkerReport): void;
  obey(orders: Orders): void;
}

/** A worker's line to its coordinator: reports go up each second and on news, and orders come down as they change. */
export class Link {
  isUp = false;
  readonly #client: WorkerClient;
  readonly #id: string;
  readonly #party: Party;
  readonly #logger: Logger;
  readonly #events = new EventEmitter();
  readonly #refusal = new AbortController();
  #reporting: Promise<void> | undefined;
  #hasNews = false;
  #isClosed = false;

  constructor(client: WorkerClient, id: string, party: Party, logger: Logger) {
    this.#client = client;
    this.#id = id;
    this.#party = party;
    this.#logger = logger;
  }

  /** Aborted, with the reason, once the coordinator will have no more of this worker. */
  get refused(): AbortSignal {
    return this.#refusal.signal;
  }

  /**
   * A wrong address or token shows here, and not after the first attempt has been paid for.
   * @param isPatient whether to wait for a coordinator that is not there yet.
   */
  async open(isPatient: boolean): Promise<void> {
    for (let told = ""; !this.isUp;) {
      await this.#report().catch(async (error: unknown) => {
        if (!isPatient || !(error instanceof FarmUnreachableError) || this.#isClosed) throw error;
        if (error.message !== told) {
          this.#logger.warn({ reason: error.message }, "waiting for the coordinator");
        }
        told = error.message;
        await this.#next("news");
      });
    }
    this.#reporting = this.#keepReporting();
    void this.#keepListening();
  }

  notify(): void {
    this.#hasNews = true;
    this.#events.emit("news");
  }

  /** Sends one last report. */
  async close(): Promise<void> {
    this.#isClosed = true;
    this.notify();
    await this.#reporting;
  }

  async #report(): Promise<void> {
    this.#hasNews = false;
    const report = this.#party.report();
    await this.#client.report(this.#id, report);
    this.#party.reported(report);
    this.isUp = true;
    this.#events.emit("heard");
  }

  async #keepReporting(): Promise<void> {
    for (let isLast = false; !isLast;) {
      if (!this.#hasNews) await this.#next("news");
      isLast = this.#isClosed;
      await this.#report().catch((error: unknown) => {
        if (error instanceof ApiRefusal && error.status < 404) this.#refusal.abort(error);
        if (this.isUp) this.#logger.warn({ reason: messageOf(error) }, "the coordinator is not reachable");
        this.isUp = false;
      });
    }
  }

  async #keepListening(): Promise<void> {
    for (let revision = ""; !this.#isClosed;) {
      const orders = await this.#client.orders(this.#id, revision).catch(() => null);
      if (this.#isClosed) return;
      if (orders) this.#party.obey(orders);
      else await this.#next("heard");
      revision = orders?.revision ?? "";
    }
  }

  async #next(event: "news" | "heard"): Promise<void> {
    const timer = setTimeout(() => this.#events.emit(event), REPORT_EVERY_MS);
    await once(this.#events, event);
    clearTimeout(timer);
  }
}
