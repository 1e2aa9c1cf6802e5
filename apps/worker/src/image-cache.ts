import type { ImagePin } from "@evalfarm/protocol";
import { type ImageStore, abortable } from "@evalfarm/sandbox";
import { UserError } from "@evalfarm/util";
import type { Logger } from "pino";

/** For this long, jobs get the error of an image that could not be had, and no new pull starts. */
const RETRY_MS = 30_000;

export type NamedPin = Extract<ImagePin, { kind: "named" }>;

/** Fetches each image once, and evicts the least recently used of those that it fetched and no job is using. */
export class ImageCache {
  /** Undefined if nothing is ever evicted. */
  readonly #store: ImageStore | undefined;
  readonly #maxBytes: number;
  readonly #logger: Logger;
  /** By id, and then by source: one run's failure to get an image says nothing of another's archive. */
  readonly #provided = new Map<string, Map<string, Promise<unknown>>>();
  readonly #users = new Map<string, number>();
  readonly #fetches = new Map<string, Promise<unknown>>();
  readonly #evictions = new Map<string, Promise<unknown>>();
  /**
   * The bytes of each image that may be evicted, least recently used first. Not lru-cache, since an eviction is
   * asynchronous, may fail, and must skip images in use.
   */
  #sizes = new Map<string, number>();
  readonly #loaded: Promise<void>;
  #trimming: Promise<void> | undefined;

  constructor(store: ImageStore | undefined, maxBytes: number | undefined, logger: Logger) {
    this.#store = maxBytes === undefined ? undefined : store;
    this.#maxBytes = maxBytes ?? Infinity;
    this.#logger = logger;
    this.#loaded = this.#load().catch((err: unknown) => logger.warn({ err }, "could not list cached images"));
  }

  /**
   * Runs `get` after any other fetch of that name, so that it finds what that one fetched.
   * @param canFetchAgain false for an image that must never be evicted.
   */
  fetch(name: string, get: () => Promise<ImagePin>, canFetchAgain = true): Promise<ImagePin> {
    const fetched = (this.#fetches.get(name) ?? this.#loaded).then(async () => {
      const store = canFetchAgain ? this.#store : undefined;
      const before = await store?.ids();
      const pin = await get();
      // The engine may know an image that a pod pinned by another id.
      if (store && pin.kind === "named" && !before?.has(pin.id) && (await store.ids()).has(pin.id)) {
        this.#sizes.set(pin.id, await store.adopt(pin.id));
      }
      return pin;
    });
    const settled: Promise<unknown> = fetched
      .catch(() => {})
      .then(() => this.#fetches.get(name) === settled && this.#fetches.delete(name));
    this.#fetches.set(name, settled);
    return fetched;
  }

  /** Calls `provide` unless an earlier job has, and keeps the image until `work` ends. */
  async use<T>(
    pin: NamedPin,
    provide: () => Promise<void>,
    signal: AbortSignal,
    work: () => Promise<T>,
  ): Promise<T> {
    const { id } = pin;
    this.#users.set(id, (this.#users.get(id) ?? 0) + 1);
    try {
      await this.#evictions.get(id);
      await abortable(this.#provide(pin, provide), signal);
      return await work().catch((error: unknown) => {
        // Something else may have removed the image.
        if (!signal.aborted) this.#provided.delete(id);
        throw error;
      });
    } finally {
      const [users, bytes] = [(this.#users.get(id) ?? 1) - 1, this.#sizes.get(id)];
      if (users > 0) this.#users.set(id, users);
      else this.#users.delete(id);
      if (bytes !== undefined && this.#sizes.delete(id)) this.#sizes.set(id, bytes);
      this.#trimming ??= this.#trim().finally(() => (this.#trimming = undefined));
    }
  }

  /** Resolves when no eviction is in progress. */
  async settled(): Promise<void> {
    await this.#trimming;
  }

  async #load(): Promise<void> {
    if (this.#store) this.#sizes = await this.#store.adopted();
  }

  #provide(pin: NamedPin, provide: () => Promise<void>): Promise<unknown> {
    const sources = this.#provided.get(pin.id) ?? new Map<string, Promise<unknown>>();
    const source = pin.archive ?? pin.name;
    const known = sources.get(source);
    if (known) return known;
    const provided = this.fetch(pin.name, () => provide().then(() => pin));
    this.#provided.set(pin.id, sources.set(source, provided));
    provided.catch((error: unknown) => {
      if (error instanceof UserError) setTimeout(() => sources.delete(source), RETRY_MS).unref();
      else sources.delete(source);
    });
    return provided;
  }

  async #trim(): Promise<void> {
    let excess = [...this.#sizes.values()].reduce((total, bytes) => total + bytes, -this.#maxBytes);
    // The latest stays, or an image larger than the cap would be fetched for every job.
    for (const [id, bytes] of excess > 0 ? [...this.#sizes].slice(0, -1) : []) {
      if (excess <= 0) return;
      if (this.#users.has(id)) continue;
      const eviction = this.#evict(id);
      this.#evictions.set(id, eviction);
      if (await eviction) excess -= bytes;
      this.#evictions.delete(id);
    }
  }

  async #evict(id: string): Promise<boolean> {
    this.#provided.delete(id);
    try {
      if (!(await this.#store?.evict(id))) return false;
      this.#logger.info({ image: id }, "evicted an image");
      return this.#sizes.delete(id);
    } catch (err) {
      this.#logger.warn({ err, image: id }, "could not evict an image");
      return false;
    }
  }
}
