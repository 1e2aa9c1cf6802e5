// What `backup`, `restore` and `migrate` share: a private copy of a SQLite store, and the copying of its blobs.
import { chmod, copyFile } from "node:fs/promises";
import { join } from "node:path";
import { UserError, codeOf } from "@evalfarm/util";
import { verified } from "@evalfarm/workspace";
import { pMapIterable } from "p-map";
import { MissingObjectError, type ObjectStore } from "../objects/object-store.ts";
import { type Warner, openObjects } from "../objects/open.ts";
import type { BlobCopy } from "./blob-index.ts";
import { forgetLocation } from "./blob-location.ts";
import { PARALLEL_BLOBS, keyOf } from "./blobs.ts";
import { DATABASE_FILE } from "./sqlite.ts";
import type { Store } from "./store.ts";

export interface BlobCounts {
  blobs: number;
  bytes: number;
}

interface BlobCopying {
  /** The store that the snapshot is of. */
  folder: string;
  /** Whether the run has been deleted there since the snapshot was taken. */
  isDeleted?: ((run: string) => Promise<boolean>) | undefined;
  to: ObjectStore;
  /** Whether `to` may have some of the blobs already. */
  isResumed?: boolean;
  signal?: AbortSignal;
  logger: Warner;
}

/** Copies the database of a store that is not in use. It does not open the store, which may be mounted read-only. */
export async function copyDatabaseFiles(from: string, to: string): Promise<void> {
  // A store that was not closed has its last writes in the write-ahead log. That comes first, since a connection that is
  // just closing moves them into the database and deletes the log.
  for (const name of [`${DATABASE_FILE}-wal`, DATABASE_FILE]) {
    try {
      await copyFile(join(from, name), join(to, name));
      await chmod(join(to, name), 0o600);
    } catch (error) {
      if (codeOf(error) !== "ENOENT") throw error;
    }
  }
}

/** Copies each blob that the snapshot's runs use, and checks its hash. The snapshot then knows of no other blobs. */
export async function copyBlobs(snapshot: Store, options: BlobCopying): Promise<BlobCounts> {
  const { folder, isDeleted, to, isResumed, signal, logger } = options;
  const { index } = snapshot.blobs;
  const location = (await forgetLocation(snapshot)) ?? join(folder, "blobs");
  const from = await openObjects(location, { waitsOut: ["outage"], logger });

  /** Resolves to its size, or null if it is missing or has changed. */
  async function transfer(copy: BlobCopy): Promise<number | null> {
    const key = keyOf(copy);
    const size = await from.sizeOf(key);
    if (size === null || (isResumed && size === (await to.sizeOf(key)))) return size;
    const changed = new Error("changed");
    try {
      await to.put(key, verified(copy.hash, from.get(key, signal), changed), signal);
      return size;
    } catch (error) {
      if (error === changed || error instanceof MissingObjectError) return null;
      throw error;
    }
  }

  async function dropRunsOf({ project, hash }: BlobCopy): Promise<void> {
    for (const { run } of await index.usersOf(project, hash)) {
      if ((await snapshot.runs.has(run)) && !(await isDeleted?.(run))) {
        throw new UserError(
          `${location} is damaged: the blob ${hash} of run ${run} is missing or has changed.`,
        );
      }
      await snapshot.runs.markDeleted(run);
    }
  }

  const counts = { blobs: 0, bytes: 0 };
  const underway = new Set<Promise<unknown>>();
  async function copyOne(copy: BlobCopy): Promise<[BlobCopy, number | null]> {
    const transferred = transfer(copy);
    underway.add(transferred);
    return [copy, await transferred.finally(() => underway.delete(transferred))];
  }
  try {
    await index.forgetUnneeded();
    for await (const [copy, size] of pMapIterable(index.copies(), copyOne, { concurrency: PARALLEL_BLOBS })) {
      signal?.throwIfAborted();
      await (size === null ? dropRunsOf(copy) : index.markVerified(copy, size));
      counts.blobs += size === null ? 0 : 1;
      counts.bytes += size ?? 0;
    }
    return counts;
  } finally {
    // So that nothing is written after the caller has cleaned up.
    await Promise.allSettled(underway);
    await from.close();
  }
}
