import type { RunBlobClient } from "@evalfarm/client";
import type { Blobs, Hash } from "@evalfarm/protocol";
import type { Snapshot, SnapshotContent } from "@evalfarm/sandbox";
import { BlobFolder, filesOf, readTree } from "@evalfarm/workspace";
import { LRUCache } from "lru-cache";
import pMap from "p-map";

const PARALLEL_DOWNLOADS = 8;
/** A blob that was requested this recently may be about to be read, and is never evicted. */
const IN_USE_MS = 10 * 60_000;

type BlobSource = Pick<RunBlobClient, "download" | "write">;

/** One run's blobs, read through the cache. */
export interface CachedBlobs extends Blobs {
  snapshot(hash: Hash): Snapshot;
  load(hash: Hash): Promise<SnapshotContent>;
}

/** Caches the coordinator's blobs on the worker's disk. */
export class BlobCache {
  readonly #folder: BlobFolder;
  readonly #maxBytes: number;
  /** `#fetch` enforces the size limit, since lru-cache itself would also evict blobs that are in use. */
  readonly #entries = new LRUCache<Hash, { bytes: number; usedAt: number }, BlobSource>({
    maxSize: Number.MAX_SAFE_INTEGER,
    sizeCalculation: ({ bytes }) => bytes || 1,
    fetchMethod: async (hash, _stale, { context: source }) => ({
      bytes: await this.#folder.receive(hash, await source.download(hash)),
      usedAt: Date.now(),
    }),
  });

  constructor(folder: string, maxBytes: number) {
    this.#folder = new BlobFolder(folder);
    this.#maxBytes = maxBytes;
  }

  of(source: BlobSource): CachedBlobs {
    const fetch = (hash: Hash): Promise<void> => this.#fetch(hash, source);
    const blobs: CachedBlobs = {
      read: (hash) => fetch(hash).then(() => this.#folder.read(hash)),
      write: (content) => source.write(content),
      snapshot: (hash) => ({ hash, load: () => blobs.load(hash) }),
      load: async (hash) => {
        const tree = await readTree(hash, blobs);
        await pMap(filesOf(tree), (file) => fetch(file.hash), { concurrency: PARALLEL_DOWNLOADS });
        return { tree, open: (file) => this.#folder.open(file.hash) };
      },
    };
    return blobs;
  }

  async #fetch(hash: Hash, source: BlobSource): Promise<void> {
    const entry = this.#entries.get(hash);
    // The cache is in a temporary folder, which other programs may clear.
    if (entry && this.#folder.has(hash)) return void (entry.usedAt = Date.now());
    if (entry) this.#entries.delete(hash);
    const status: LRUCache.Status<Hash, never, BlobSource> = {};
    try {
      await this.#entries.fetch(hash, { context: source, status });
    } catch (error) {
      // It joined another job's download, whose ticket may have expired while it waited.
      if (status.fetch === "inflight") return this.#fetch(hash, source);
      throw error;
    }
    for (const [oldest, { usedAt }] of this.#entries.rentries() as Iterable<[Hash, { usedAt: number }]>) {
      if (this.#entries.calculatedSize <= this.#maxBytes || Date.now() - usedAt < IN_USE_MS) return;
      this.#folder.remove(oldest);
      this.#entries.delete(oldest);
    }
  }
}
