import { randomUUID } from "node:crypto";
import { type FileHandle, open, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { KIB } from "@evalfarm/util";
import type { SnapshotContent } from "../sandbox.ts";
import type { SnapshotStore } from "../snapshot-cache.ts";
import { tarOf } from "../tree-tar.ts";

/** The two empty blocks that end a tar. */
const TRAILER_BYTES = 1024;
const CHUNK_BYTES = 256 * KIB;

/**
 * Pods share no disk, so each is sent its snapshots. This keeps each as a tar of one folder, whose name is its location.
 * The files are unlinked at once, so that a crash leaves nothing behind.
 */
export class TarStore implements SnapshotStore {
  readonly #files = new Map<string, FileHandle>();

  async fill(content: SnapshotContent, signal: AbortSignal): Promise<string> {
    const location = randomUUID();
    const path = join(tmpdir(), `evalfarm-snapshot-${location}`);
    const file = await open(path, "wx+", 0o600);
    try {
      await rm(path);
      await writeFile(file, tarOf({ [`${location}/`]: content }), { signal });
    } catch (error) {
      await file.close();
      throw error;
    }
    this.#files.set(location, file);
    return location;
  }

  has(location: string): Promise<boolean> {
    return Promise.resolve(this.#files.has(location));
  }

  async remove(location: string): Promise<void> {
    const file = this.#files.get(location);
    this.#files.delete(location);
    await file?.close();
  }

  /** A snapshot's tar without its trailer, so that another can follow it. */
  async *entries(location: string): AsyncGenerator<Buffer> {
    const file = this.#files.get(location);
    if (!file) throw new Error("A snapshot was evicted while in use");
    const end = (await file.stat()).size - TRAILER_BYTES;
    for (let position = 0; position < end;) {
      const chunk = Buffer.allocUnsafe(Math.min(CHUNK_BYTES, end - position));
      const { bytesRead } = await file.read(chunk, 0, chunk.length, position);
      position += bytesRead;
      yield chunk.subarray(0, bytesRead);
    }
  }

  async close(): Promise<void> {
    await Promise.all([...this.#files.keys()].map((location) => this.remove(location)));
  }
}
