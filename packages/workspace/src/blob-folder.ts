import { createHash, randomUUID } from "node:crypto";
import { createReadStream, createWriteStream, existsSync, rmSync } from "node:fs";
import { mkdir, readFile, rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import type { Blobs, Hash } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import { hashOf } from "./hashing.ts";

export type ByteChunks = AsyncIterable<Uint8Array> | Iterable<Uint8Array>;

/** Stores blobs as files named by their hash. A file appears only once it is complete and its hash is verified. */
export class BlobFolder implements Blobs {
  readonly #root: string;

  constructor(root: string) {
    this.#root = root;
  }

  has(hash: Hash): boolean {
    return existsSync(this.#pathOf(hash));
  }

  open(hash: Hash): Readable {
    return createReadStream(this.#pathOf(hash));
  }

  read(hash: Hash): Promise<Buffer> {
    return readFile(this.#pathOf(hash));
  }

  async write(content: Uint8Array | string): Promise<Hash> {
    const hash = hashOf(content);
    if (!this.has(hash)) {
      await this.receive(hash, [typeof content === "string" ? Buffer.from(content) : content]);
    }
    return hash;
  }

  /** Synchronous, so that nothing can start to use the blob between the caller's check that it is unused and its removal. */
  remove(hash: Hash): void {
    rmSync(this.#pathOf(hash), { force: true });
  }

  /**
   * Stores a streamed blob and returns its size.
   * @throws UserError if the content does not match `hash`.
   */
  async receive(hash: Hash, chunks: ByteChunks): Promise<number> {
    const path = this.#pathOf(hash);
    const partial = `${path}.${randomUUID()}`;
    await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    try {
      const file = createWriteStream(partial);
      await pipeline(verified(hash, chunks), file);
      await rename(partial, path);
      return file.bytesWritten;
    } catch (error) {
      await rm(partial, { force: true });
      throw error;
    }
  }

  #pathOf(hash: Hash): string {
    return join(this.#root, hash.slice(0, 2), hash);
  }
}

/** If the content does not match `hash`, throws `mismatch` after the last chunk. Default: a `UserError`. */
export async function* verified(
  hash: Hash,
  chunks: ByteChunks,
  mismatch?: Error,
): AsyncGenerator<Uint8Array> {
  const actual = createHash("sha256");
  for await (const chunk of chunks) {
    actual.update(chunk);
    yield chunk;
  }
  if (actual.digest("hex") !== hash) {
    throw (
      mismatch ??
      new UserError(
        "A file changed while it was being sent. Run the command again once nothing is writing to it.",
      )
    );
  }
}
