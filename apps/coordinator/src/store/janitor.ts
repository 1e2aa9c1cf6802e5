import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { isDiskFull } from "@evalfarm/util";
import type { Logger } from "pino";
import type { Store } from "./store.ts";

const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;

/** Removes the rows and blobs of deleted and expired runs, in batches so that other runs go on. It resumes after a crash. */
export class Janitor {
  readonly #store: Store;
  #timer: NodeJS.Timeout | undefined;
  #tasks: Promise<unknown> = Promise.resolve();
  /** When each id was first seen to use blobs without being a run. */
  #orphans = new Map<string, number>();
  readonly #closing = new AbortController();

  constructor(store: Store) {
    this.#store = store;
  }

  /** The run must have stopped. */
  async delete(run: string): Promise<void> {
    await this.#store.runs.markDeleted(run);
    return this.#enqueue(() => this.#purge(run));
  }

  start(retentionDays: number | undefined, logger: Logger): void {
    const retentionMs = (retentionDays ?? Infinity) * DAY_MS;
    const collect = (): void =>
      void this.#enqueue(() => this.#collect(retentionMs)).catch((error: unknown) =>
        logger.warn({ err: error }, "could not clean up the store"),
      );
    this.#timer = setInterval(collect, Math.max(1000, Math.min(HOUR_MS, retentionMs)));
    collect();
  }

  async close(): Promise<void> {
    this.#closing.abort();
    clearInterval(this.#timer);
    await this.#tasks;
  }

  #enqueue(task: () => Promise<void>): Promise<void> {
    const done = this.#tasks.then(task);
    this.#tasks = done.catch(() => undefined);
    return done;
  }

  async #collect(retentionMs: number): Promise<void> {
    const { runs, blobs } = this.#store;
    await runs.markDeletedIfEndedBefore(new Date(Math.max(0, Date.now() - retentionMs)).toISOString());
    for (const { id } of await runs.withStatus("deleted")) await this.#purge(id);
    // A submission that failed, or an upload that outlived its run, leaves blobs with no run. A submission in progress
    // looks the same, but not for long.
    const orphans = await blobs.index.orphanedRuns();
    this.#orphans = new Map(orphans.map(({ run }) => [run, this.#orphans.get(run) ?? Date.now()]));
    for (const [run, seenAt] of this.#orphans) if (Date.now() - seenAt >= HOUR_MS) await this.#purge(run);
    await blobs.index.markAbandoned(new Date(Date.now() - DAY_MS).toISOString());
    await blobs.removeMarked(this.#closing.signal);
  }

  async #purge(run: string): Promise<void> {
    const { runs } = this.#store;
    while (!this.#closing.signal.aborted && !(await runs.has(run))) {
      if (!(await this.#releaseSome(run)) && !(await runs.purgeBatch(run))) return;
      await yieldToEventLoop();
    }
  }

  async #releaseSome(run: string): Promise<boolean> {
    const { blobs } = this.#store;
    // A full disk may still have room to commit the release of one blob, which makes more.
    const released = await blobs.index.release(run).catch((error: unknown) => {
      if (isDiskFull(error)) return blobs.index.release(run, 1);
      throw error;
    });
    if (released) await blobs.removeMarked(this.#closing.signal);
    return released;
  }
}
