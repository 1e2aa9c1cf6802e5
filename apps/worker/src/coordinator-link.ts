import { ApiRefusal, FarmUnreachableError, HEARTBEAT_INTERVAL_MS } from "@evalfarm/protocol";
import { messageOf } from "@evalfarm/util";
import pRetry from "p-retry";
import type { Logger } from "pino";

interface LinkOptions {
  logger: Logger;
  checkIn(): Promise<void>;
  /** Called when `isUp` has changed. */
  onChange(): void;
}

/** Checks in with a coordinator every second, which shows that it is there and still accepts this worker. */
export class CoordinatorLink {
  isUp = false;
  readonly #options: LinkOptions;
  readonly #refusal = new AbortController();
  /** Aborted, with the reason, once the coordinator rejects this worker. */
  readonly refused = this.#refusal.signal;
  #timer: NodeJS.Timeout | undefined;
  #isClosed = false;

  constructor(options: LinkOptions) {
    this.#options = options;
  }

  /** Checks in for the first time, so that a wrong address or token shows before any attempt is paid for. */
  async open(waitsForCoordinator: boolean): Promise<void> {
    let logged = "";
    await pRetry(() => this.#options.checkIn(), {
      retries: waitsForCoordinator ? Infinity : 0,
      factor: 1,
      minTimeout: HEARTBEAT_INTERVAL_MS,
      shouldRetry: ({ error }) => {
        const isOutage =
          error instanceof ApiRefusal ? error.status >= 500 : error instanceof FarmUnreachableError;
        if (!isOutage || this.#isClosed) return false;
        const reason = error.message;
        if (reason !== logged) this.#options.logger.warn({ reason }, "waiting for the coordinator");
        logged = reason;
        return true;
      },
    });
    this.#continue(true);
  }

  close(): void {
    this.#isClosed = true;
    clearTimeout(this.#timer);
  }

  #continue(isUp: boolean): void {
    if (this.#isClosed) return;
    const hasChanged = isUp !== this.isUp;
    this.isUp = isUp;
    if (hasChanged) this.#options.onChange();
    this.#timer = setTimeout(() => void this.#checkIn(), HEARTBEAT_INTERVAL_MS);
  }

  async #checkIn(): Promise<void> {
    try {
      await this.#options.checkIn();
      this.#continue(true);
    } catch (error) {
      if (error instanceof ApiRefusal && error.status < 404) this.#refusal.abort(error);
      const reason = messageOf(error);
      if (this.isUp && !this.#isClosed) {
        this.#options.logger.warn({ reason }, "the coordinator is not reachable");
      }
      this.#continue(false);
    }
  }
}
