import { createHash, randomUUID } from "node:crypto";
import { createReadStream, createWriteStream, existsSync, rmSync } from "node:fs";
import { mkdir, readFile, readdir, rename, rm, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import type { Blobs, Hash } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import { hashOf } from "./hashing.ts";

type Chunks = AsyncIterable<Uint8Array> | Iterable<Uint8Array>;

/** Blobs as files named by their hash. A file appears only once it is whole and verified. */
export class BlobFolder implements Blobs {
  readonly #root: string;
  readonly #durable: boolean;

  /** @param durable whether a blob must be on the disk, not only in its cache, before it counts as stored. */
  constructor(root: string, { durable }: { durable: boolean }) {
    this.#root = root;
    this.#durable = durable;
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

  /** At once, so that nothing comes between a caller's look at its users and its end. */
  remove(hash: Hash): void {
    rmSync(this.#pathOf(hash), { force: true });
  }

  /** The names of the files last written before this time. Those of uploads that a crash cut short are among them. */
  async *olderThan(time: number): AsyncGenerator<string> {
    for (const shard of await readdir(this.#root).catch(() => [])) {
      for (const name of await readdir(join(this.#root, shard))) {
        const stats = await stat(this.#pathOf(name)).catch(() => null);
        if (stats && stats.mtimeMs < time) yield name;
      }
    }
  }

  /**
   * Returns its size.
   * @throws UserError where the content is not what `hash` names.
   */
  async receive(hash: Hash, chunks: Chunks): Promise<number> {
    const path = this.#pathOf(hash);
    const partial = `${path}.${randomUUID()}`;
    await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    try {
      const file = createWriteStream(partial, { flush: this.#durable });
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

async function* verified(hash: Hash, chunks: Chunks): AsyncGenerator<Uint8Array> {
  const actual = createHash("sha256");
  for await (const chunk of chunks) {
    actual.update(chunk);
    yield chunk;
  }
  if (actual.digest("hex") !== hash) {
    throw new UserError("A file changed while it was being sent. Run the command again once it is at rest.");
  }
}
