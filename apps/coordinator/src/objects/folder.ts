import { createReadStream, createWriteStream } from "node:fs";
import { mkdir, rm, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { codeOf } from "@evalfarm/util";
import type { ByteChunks } from "@evalfarm/workspace";
import { MissingObjectError, type ObjectStore } from "./object-store.ts";

export class FolderObjects implements ObjectStore {
  readonly presigner = null;
  readonly #root: string;

  constructor(root: string) {
    this.#root = root;
  }

  async put(key: string, content: ByteChunks): Promise<void> {
    const path = join(this.#root, key);
    await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    const file = createWriteStream(path, { flush: true });
    try {
      await pipeline(content, file);
    } catch (error) {
      // The stream may not have created the file yet.
      if (!file.closed) await new Promise<void>((resolve) => file.once("close", resolve));
      await this.remove(key);
      throw error;
    }
  }

  async *get(key: string): AsyncGenerator<Uint8Array> {
    try {
      yield* createReadStream(join(this.#root, key));
    } catch (error) {
      throw codeOf(error) === "ENOENT" ? new MissingObjectError(this.#root, key) : error;
    }
  }

  async sizeOf(key: string): Promise<number | null> {
    try {
      return (await stat(join(this.#root, key))).size;
    } catch (error) {
      if (codeOf(error) === "ENOENT") return null;
      throw error;
    }
  }

  remove(key: string): Promise<void> {
    return rm(join(this.#root, key), { force: true });
  }

  async close(): Promise<void> {}
}
