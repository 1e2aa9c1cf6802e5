import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import type { Logger } from "pino";
import type { Store } from "./store.ts";

const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;

/** Removes the rows and blobs of deleted and expired runs, in batches so that other runs go on. It resumes after a crash. */
export class Janitor {
  readonly #store: Store;
  #timer: NodeJS.Timeout | undefined;
  #tasks: Promise<unknown> = Promise.resolve();
  #orphans: string[] = [];
  #isClosed = false;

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
    this.#isClosed = true;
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
    // A crash during a submission, or an upload that outlived its run, leaves blobs with no run. A submission in
    // progress looks the same, so purge only ids that were already orphaned in the previous pass.
    const orphans = (await blobs.orphanedRuns()).map(({ run }) => run);
    for (const run of orphans.filter((id) => this.#orphans.includes(id))) await this.#purge(run);
    this.#orphans = orphans;
    await blobs.removeUnused(Date.now() - DAY_MS);
  }

  async #purge(run: string): Promise<void> {
    const { runs, blobs } = this.#store;
    while ((await blobs.releaseBatch(run)) || (await runs.purgeBatch(run))) {
      await yieldToEventLoop();
      if (this.#isClosed) return;
    }
  }
}
