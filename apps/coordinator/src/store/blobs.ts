import { randomBytes } from "node:crypto";
import { Readable } from "node:stream";
import { ApiRefusal, type Blobs, type Hash, type UploadLink } from "@evalfarm/protocol";
import { LIMITS } from "@evalfarm/util";
import { type ByteChunks, hashOf, verified } from "@evalfarm/workspace";
import pMap from "p-map";
import { MissingObjectError, type ObjectStore } from "../objects/object-store.ts";
import { type BlobCopy, BlobIndex } from "./blob-index.ts";
import type { Database } from "./database.ts";

/** How many requests one task makes of the object store at a time, so that it does not wait for each in turn. */
export const PARALLEL_BLOBS = 16;

/** A view of one project's blobs. What a run writes through its view is kept until the run is deleted. */
export interface RunBlobs extends Blobs {
  read(hash: Hash): Promise<Buffer>;
  open(hash: Hash): Readable;
}

export interface BlobOwner {
  project: string;
  /** Null for an upload that comes before its run's submission. */
  run: string | null;
}

/** A folder for each project keeps one from reading another's blobs by hash. */
export function keyOf({ project, hash, copy }: BlobCopy): string {
  return `${project}/${hash.slice(0, 2)}/${hash}${copy && `.${copy}`}`;
}

async function sizeOf(content: ByteChunks): Promise<number> {
  let size = 0;
  for await (const chunk of content) size += chunk.length;
  return size;
}

function sendAgain(): ApiRefusal {
  return new ApiRefusal(503, "The blob was removed meanwhile. Send it again.");
}

/** A farm's blobs: their bytes in an object store, and their index in the database. */
export class BlobStore {
  readonly index: BlobIndex;
  readonly #stopping = new AbortController();
  #objects: ObjectStore | null;

  /** @param objects null if the store has no folder of its own, until `useObjects` is called. */
  constructor(db: Database, objects: ObjectStore | null) {
    this.index = new BlobIndex(db);
    this.#objects = objects;
  }

  useObjects(objects: ObjectStore): void {
    this.#objects = objects;
  }

  get objects(): ObjectStore {
    if (!this.#objects) throw new Error("The store's blobs have not been opened");
    return this.#objects;
  }

  async close(): Promise<void> {
    await this.#objects?.close();
  }

  /** Fails the requests that are waiting for an object store that is down, so that the coordinator can stop. */
  stopWaiting(): void {
    this.#stopping.abort(new ApiRefusal(503, "The coordinator is stopping."));
  }

  ofProject(project: string, signal = this.#stopping.signal): RunBlobs {
    return this.ofRun(null, project, signal);
  }

  /** @param signal stops the wait for an object store that is down. */
  ofRun(run: string | null, project: string, signal?: AbortSignal): RunBlobs {
    return {
      open: (hash) => Readable.from(this.#chunks(project, hash, signal), { objectMode: false }),
      read: async (hash) => {
        const chunks: Uint8Array[] = [];
        for await (const chunk of this.#chunks(project, hash, signal)) chunks.push(chunk);
        return Buffer.concat(chunks);
      },
      write: async (content) => {
        const [hash, owner] = [hashOf(content), { project, run }];
        while (!(await this.#keep(owner, hash))) {
          await this.#store(
            owner,
            hash,
            [typeof content === "string" ? Buffer.from(content) : content],
            signal,
          );
        }
        return hash;
      },
    };
  }

  /**
   * Stores an upload. It is read even if the project has the blob, since knowing a hash must grant nothing.
   * @throws UserError if the content does not match `hash`.
   */
  async receive(owner: BlobOwner, hash: Hash, content: ByteChunks, signal?: AbortSignal): Promise<void> {
    if (await this.#has(owner.project, hash)) await sizeOf(verified(hash, content));
    else await this.#store(owner, hash, verified(hash, content), signal);
    if (!(await this.#keep(owner, hash))) throw sendAgain();
  }

  /** Null if the blob is better read through the coordinator. */
  async downloadUrl(project: string, hash: Hash): Promise<string | null> {
    const { presigner } = this.objects;
    const copy = presigner && (await this.index.find(project, hash));
    return presigner && copy && (copy.size ?? 0) >= LIMITS.directBlobBytes
      ? presigner.download(keyOf(copy))
      : null;
  }

  /** Lets a worker send a new copy straight to the object store, where nothing reads it before `confirmUpload`. */
  async beginUpload(project: string, hash: Hash, size: number): Promise<UploadLink | null> {
    const copy = { project, hash, copy: newCopyName() };
    const link = await this.objects.presigner?.upload(keyOf(copy), size);
    if (!link) return null;
    await this.index.addPending(copy, size, new Date().toISOString());
    return { id: copy.copy, ...link };
  }

  /**
   * Reads the copy back, since not every S3 server checks a presigned upload against a checksum.
   * @throws UserError if the content does not match the hash.
   */
  async confirmUpload(run: string, copy: BlobCopy, signal: AbortSignal): Promise<void> {
    if (await this.index.findPending(copy)) {
      const size = await sizeOf(verified(copy.hash, this.objects.get(keyOf(copy), signal))).catch(
        (error: unknown) => {
          if (error instanceof MissingObjectError) return null;
          throw error;
        },
      );
      if (size !== null && (await this.index.complete(copy, size, run))) await this.#remove([copy], signal);
    }
    if (!(await this.index.isUsedBy(run, copy.hash))) throw new ApiRefusal(404, "There is no such upload.");
  }

  /** Removes the copies that the index has marked. Any coordinator may, at any time. */
  async removeMarked(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      const copies = await this.index.someRemoving();
      if (copies.length === 0) return;
      await this.#remove(copies, signal);
    }
  }

  async #remove(copies: readonly BlobCopy[], signal?: AbortSignal): Promise<void> {
    await pMap(copies, (copy) => this.objects.remove(keyOf(copy), signal), { concurrency: PARALLEL_BLOBS });
    await this.index.forget(copies);
  }

  async #has(project: string, hash: Hash): Promise<boolean> {
    return (await this.index.missing(project, [hash])).length === 0;
  }

  /** False if the project has no such blob. */
  #keep({ project, run }: BlobOwner, hash: Hash): Promise<boolean> {
    return run === null ? this.#has(project, hash) : this.index.retain(run, project, [hash]);
  }

  /** The index knows of a copy before its first byte is written, so that a crash leaves nothing that is never removed. */
  async #store(
    { project, run }: BlobOwner,
    hash: Hash,
    content: ByteChunks,
    signal?: AbortSignal,
  ): Promise<void> {
    const copy = { project, hash, copy: newCopyName() };
    let size = 0;
    async function* counted(): AsyncGenerator<Uint8Array> {
      for await (const chunk of content) {
        size += chunk.length;
        yield chunk;
      }
    }
    await this.index.addPending(copy, null, new Date().toISOString());
    await this.objects.put(keyOf(copy), counted(), signal);
    if (await this.index.complete(copy, size, run)) await this.#remove([copy], signal);
  }

  async *#chunks(project: string, hash: Hash, signal?: AbortSignal): AsyncGenerator<Uint8Array> {
    const copy = await this.index.find(project, hash);
    if (!copy) throw missingBlob(project, hash);
    try {
      yield* this.objects.get(keyOf(copy), signal);
    } catch (error) {
      if (!(error instanceof MissingObjectError)) throw error;
      // The next submission is then asked to upload it again.
      await this.index.markLost(copy);
      throw missingBlob(project, hash);
    }
  }
}

function newCopyName(): string {
  return randomBytes(8).toString("hex");
}

export function missingBlob(project: string, hash: Hash): ApiRefusal {
  return new ApiRefusal(
    409,
    `The project ${project} has no blob ${hash}. Submit the run again to upload it.`,
  );
}
