import { EventEmitter, once } from "node:events";
import type { WorkerClient } from "@evalfarm/client";
import {
  ApiRefusal,
  FarmUnreachableError,
  HEARTBEAT_INTERVAL_MS,
  type Heartbeat,
  type WorkerOrders,
} from "@evalfarm/protocol";
import { messageOf } from "@evalfarm/util";
import pRetry from "p-retry";
import type { Logger } from "pino";

interface LinkOptions {
  client: Pick<WorkerClient, "heartbeat" | "orders">;
  workerId: string;
  logger: Logger;
  heartbeat(): Heartbeat;
  onAcknowledged(heartbeat: Heartbeat): void;
  onOrders(orders: WorkerOrders): void;
}

/** Sends a heartbeat every second and on every change, and long-polls the coordinator for orders. */
export class CoordinatorLink {
  isUp = false;
  readonly #options: LinkOptions;
  readonly #events = new EventEmitter();
  readonly #refusal = new AbortController();
  /** Aborted, with the reason, once the coordinator rejects this worker. */
  readonly refused = this.#refusal.signal;
  #heartbeats: Promise<void> | undefined;
  #hasChanged = false;
  #isClosed = false;

  constructor(options: LinkOptions) {
    this.#options = options;
  }

  /** Sends the first heartbeat, so that a wrong address or token shows before any attempt is paid for. */
  async open(waitsForCoordinator: boolean): Promise<void> {
    let logged = "";
    await pRetry(() => this.#sendHeartbeat(), {
      retries: waitsForCoordinator ? Infinity : 0,
      factor: 1,
      minTimeout: HEARTBEAT_INTERVAL_MS,
      shouldRetry: ({ error }) => {
        if (!(error instanceof FarmUnreachableError) || this.#isClosed) return false;
        const reason = error.message;
        if (reason !== logged) this.#options.logger.warn({ reason }, "waiting for the coordinator");
        logged = reason;
        return true;
      },
    });
    this.#heartbeats = this.#heartbeatLoop();
    void this.#ordersLoop();
  }

  heartbeatSoon(): void {
    this.#hasChanged = true;
    this.#events.emit("changed");
  }

  /** Sends one last heartbeat. */
  async close(): Promise<void> {
    this.#isClosed = true;
    this.heartbeatSoon();
    await this.#heartbeats;
  }

  async #sendHeartbeat(): Promise<void> {
    this.#hasChanged = false;
    const heartbeat = this.#options.heartbeat();
    await this.#options.client.heartbeat(this.#options.workerId, heartbeat);
    this.#options.onAcknowledged(heartbeat);
    this.isUp = true;
    this.#events.emit("acknowledged");
  }

  async #heartbeatLoop(): Promise<void> {
    const { logger } = this.#options;
    for (let isLast = false; !isLast;) {
      if (!this.#hasChanged) await this.#waitFor("changed");
      isLast = this.#isClosed;
      await this.#sendHeartbeat().catch((error: unknown) => {
        if (error instanceof ApiRefusal && error.status < 404) this.#refusal.abort(error);
        if (this.isUp) logger.warn({ reason: messageOf(error) }, "the coordinator is not reachable");
        this.isUp = false;
      });
    }
  }

  async #ordersLoop(): Promise<void> {
    for (let revision = ""; !this.#isClosed;) {
      const orders = await this.#options.client.orders(this.#options.workerId, revision).catch(() => null);
      if (this.#isClosed) return;
      if (orders) this.#options.onOrders(orders);
      else await this.#waitFor("acknowledged");
      revision = orders?.revision ?? "";
    }
  }

  /** Waits at most one heartbeat interval. */
  async #waitFor(event: "changed" | "acknowledged"): Promise<void> {
    const timer = setTimeout(() => this.#events.emit(event), HEARTBEAT_INTERVAL_MS);
    await once(this.#events, event);
    clearTimeout(timer);
  }
}
