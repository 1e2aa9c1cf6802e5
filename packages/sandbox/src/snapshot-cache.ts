import type { Hash } from "@evalfarm/protocol";
import { GIB } from "@evalfarm/util";
import { LRUCache } from "lru-cache";
import type { Logger } from "pino";
import { abortable } from "./async.ts";
import type { Snapshot, SnapshotContent } from "./sandbox.ts";
import { tmpfsBytesOf } from "./tree-tar.ts";

/** Where a driver keeps snapshots: Docker volumes, or host folders. */
export interface SnapshotStore {
  /** Stores a copy and returns its location. Leaves nothing behind if it fails. */
  fill(content: SnapshotContent, signal: AbortSignal): Promise<string>;
  /** False if something else removed the copy, as `docker volume prune` does. */
  has(location: string): Promise<boolean>;
  remove(location: string): Promise<void>;
}

interface StoredSnapshot {
  location: string;
  bytes: number;
}

/** @param verify whether to check that a stored copy is still there. Default: true. */
export type AcquireSnapshot = (snapshot: Snapshot, verify?: boolean) => Promise<StoredSnapshot>;

interface Entry {
  hash: Hash;
  filled: Promise<StoredSnapshot>;
  stored?: StoredSnapshot;
  users: number;
}

const MAX_IDLE = { count: 32, bytes: 8 * GIB };

/** Stores each snapshot once, and evicts the least recently used of those that no sandbox is using. */
export class SnapshotCache {
  readonly #store: SnapshotStore;
  readonly #logger: Logger;
  readonly #entries = new Map<Hash, Entry>();
  readonly #closing = new AbortController();
  readonly #idle = new LRUCache<Hash, StoredSnapshot>({
    max: MAX_IDLE.count,
    maxSize: MAX_IDLE.bytes,
    // lru-cache throws at a size of 0, and drops an oversized entry without calling `dispose`.
    sizeCalculation: ({ bytes }) => Math.min(bytes + 1, MAX_IDLE.bytes),
    dispose: ({ location }, hash, reason) => reason === "evict" && this.#evict(hash, location),
  });
  #evictions: Promise<unknown> = Promise.resolve();

  constructor(store: SnapshotStore, logger: Logger) {
    this.#store = store;
    this.#logger = logger;
  }

  /** The snapshots that `work` acquires cannot be evicted until it ends. */
  async use<T>(signal: AbortSignal, work: (acquire: AcquireSnapshot) => Promise<T>): Promise<T> {
    const acquired: Entry[] = [];
    let hasEnded = false;
    const acquire: AcquireSnapshot = async (snapshot, verify = true) => {
      if (hasEnded) throw new Error("A snapshot cannot be acquired after its use has ended");
      const shared = this.#entries.get(snapshot.hash);
      const entry = shared ?? this.#fill(snapshot);
      this.#idle.delete(snapshot.hash);
      entry.users += 1;
      acquired.push(entry);
      if (!entry.stored || !verify || (await this.#store.has(entry.stored.location))) {
        return abortable(entry.filled, signal).catch((error: unknown) => {
          // Another job began the fill, and may have lost its access to the blobs since.
          if (shared && !signal.aborted) return acquire(snapshot);
          throw error;
        });
      }
      if (this.#entries.get(snapshot.hash) === entry) this.#entries.delete(snapshot.hash);
      return acquire(snapshot);
    };
    try {
      return await work(acquire);
    } finally {
      hasEnded = true;
      for (const entry of acquired) this.#release(entry);
      await this.#evictions;
    }
  }

  /** Aborts the fills in progress. The driver then removes the whole store. */
  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.allSettled([this.#evictions, ...[...this.#entries.values()].map(({ filled }) => filled)]);
  }

  #fill(snapshot: Snapshot): Entry {
    const { signal } = this.#closing;
    const filled = abortable(snapshot.load(), signal).then(async (content) => ({
      location: await this.#store.fill(content, signal),
      bytes: tmpfsBytesOf(content.tree),
    }));
    // The fill counts as a user, so that the entry becomes evictable even if every caller gave up on it.
    const entry: Entry = { hash: snapshot.hash, filled, users: 1 };
    this.#entries.set(entry.hash, entry);
    filled.then(
      (stored) => this.#release(Object.assign(entry, { stored })),
      () => this.#entries.delete(entry.hash),
    );
    return entry;
  }

  #release(entry: Entry): void {
    entry.users -= 1;
    if (entry.users === 0 && this.#entries.get(entry.hash) === entry) {
      this.#idle.set(entry.hash, entry.stored);
    }
  }

  #evict(hash: Hash, location: string): void {
    this.#entries.delete(hash);
    this.#evictions = this.#evictions
      .then(() => this.#store.remove(location))
      .catch((err: unknown) => this.#logger.warn({ err, location }, "could not evict a snapshot"));
  }
}
