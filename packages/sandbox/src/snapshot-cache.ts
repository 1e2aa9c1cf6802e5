import type { Hash } from "@evalfarm/protocol";
import { GIB } from "@evalfarm/util";
import type { Logger } from "pino";
import { abortable } from "./abortable.ts";
import type { Snapshot, SnapshotContent } from "./sandbox.ts";
import { footprintOf } from "./tree-tar.ts";

/** Where a driver keeps snapshots: volumes, or folders. */
export interface SnapshotStore {
  /** Returns the new copy's location, and leaves nothing behind if it fails. */
  fill(content: SnapshotContent, signal: AbortSignal): Promise<string>;
  /** False after something like `docker volume prune`. */
  holds(location: string): Promise<boolean>;
  remove(location: string): Promise<void>;
}

export interface StoredSnapshot {
  location: string;
  bytes: number;
}

export type HoldSnapshot = (snapshot: Snapshot) => Promise<StoredSnapshot>;

interface Entry {
  filled: Promise<StoredSnapshot>;
  stored?: StoredSnapshot;
  users: number;
}

/** Of the snapshots that no sandbox is using, no more than this are kept. */
const IDLE_LIMITS = { count: 32, bytes: 8 * GIB };

/** Fills the store once for each hash, and evicts what has gone unused the longest. */
export class SnapshotCache {
  readonly #store: SnapshotStore;
  readonly #logger: Logger;
  /** The most recently used comes last. */
  readonly #entries = new Map<Hash, Entry>();
  readonly #closing = new AbortController();

  constructor(store: SnapshotStore, logger: Logger) {
    this.#store = store;
    this.#logger = logger;
  }

  /** What `work` holds stays in the store until it ends. */
  async use<T>(signal: AbortSignal, work: (hold: HoldSnapshot) => Promise<T>): Promise<T> {
    const held: Entry[] = [];
    let hasEnded = false;
    const hold: HoldSnapshot = async (snapshot) => {
      if (hasEnded) throw new Error("A snapshot cannot be held after its use has ended");
      const entry = this.#entryFor(snapshot);
      entry.users += 1;
      held.push(entry);
      if (!entry.stored || (await this.#store.holds(entry.stored.location))) {
        return abortable(entry.filled, signal);
      }
      if (this.#entries.get(snapshot.hash) === entry) this.#entries.delete(snapshot.hash);
      return hold(snapshot);
    };
    try {
      return await work(hold);
    } finally {
      hasEnded = true;
      for (const entry of held) entry.users -= 1;
      await this.#evict();
    }
  }

  /** Ends the fills under way. The driver then removes the store as a whole. */
  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.allSettled([...this.#entries.values()].map((entry) => entry.filled));
  }

  #entryFor(snapshot: Snapshot): Entry {
    const entry = this.#entries.get(snapshot.hash) ?? this.#fill(snapshot);
    this.#entries.delete(snapshot.hash);
    this.#entries.set(snapshot.hash, entry);
    return entry;
  }

  #fill(snapshot: Snapshot): Entry {
    const { signal } = this.#closing;
    const filled = abortable(snapshot.load(), signal).then(async (content) => ({
      location: await this.#store.fill(content, signal),
      bytes: footprintOf(content.tree),
    }));
    const entry: Entry = { filled, users: 0 };
    filled.then(
      (stored) => (entry.stored = stored),
      () => this.#entries.delete(snapshot.hash),
    );
    return entry;
  }

  async #evict(): Promise<void> {
    const evicted: string[] = [];
    const idle = { count: 0, bytes: 0 };
    for (const [hash, { users, stored }] of [...this.#entries].reverse()) {
      if (users > 0 || !stored) continue;
      idle.count += 1;
      idle.bytes += stored.bytes;
      if (idle.count <= IDLE_LIMITS.count && idle.bytes <= IDLE_LIMITS.bytes) continue;
      this.#entries.delete(hash);
      evicted.push(stored.location);
    }
    for (const location of evicted) {
      await this.#store
        .remove(location)
        .catch((err: unknown) => this.#logger.warn({ err, location }, "could not evict a snapshot"));
    }
  }
}
