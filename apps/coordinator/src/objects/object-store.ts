import type { ByteChunks } from "@evalfarm/workspace";

/** Lets a worker make one request of the object store, with no key of its own. */
export interface Presigner {
  download(key: string): Promise<string>;
  /** The URL takes `size` bytes, once. Null if one request cannot carry so many. */
  upload(key: string, size: number): Promise<{ url: string; headers: Record<string, string> } | null>;
}

/**
 * Where the bytes of a farm's blobs are: a folder or S3. A key is a relative path. An operation waits out an outage,
 * until the store is closed or its `signal` has aborted, which has no other effect.
 */
export interface ObjectStore {
  /** Resolves once the object is durable. If `content` throws, nothing is stored. */
  put(key: string, content: ByteChunks, signal?: AbortSignal): Promise<void>;
  /** @throws MissingObjectError */
  get(key: string, signal?: AbortSignal): AsyncIterable<Uint8Array>;
  /** Null if there is no such object. */
  sizeOf(key: string): Promise<number | null>;
  /** Does nothing if there is no such object. */
  remove(key: string, signal?: AbortSignal): Promise<void>;
  readonly presigner: Presigner | null;
  close(): Promise<void>;
}

export class MissingObjectError extends Error {
  override readonly name = "MissingObjectError";

  constructor(location: string, key: string) {
    super(`${location} has no file ${key}.`);
  }
}
