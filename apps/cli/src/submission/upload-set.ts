import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import type { FarmClient } from "@evalfarm/client";
import { ApiRefusal, type Hash, type Tree } from "@evalfarm/protocol";
import { KIB, UserError } from "@evalfarm/util";
import { filesOf, hashOf, serialiseTree } from "@evalfarm/workspace";
import pMap from "p-map";

const PARALLEL_UPLOADS = 16;
const CHUNK_CHARS = 64 * KIB;

function* jsonLinesOf(values: readonly object[]): Generator<string> {
  let chunk = "";
  for (const value of values) {
    chunk += `${JSON.stringify(value)}\n`;
    if (chunk.length < CHUNK_CHARS) continue;
    yield chunk;
    chunk = "";
  }
  yield chunk;
}

/** The blobs to upload for a run, and where to read each of them. */
export class UploadSet {
  readonly #sources: Map<Hash, () => Readable | Uint8Array>;
  readonly #paths = new Map<Hash, string>();

  constructor(sources = new Map<Hash, () => Readable | Uint8Array>()) {
    this.#sources = sources;
  }

  addText(text: string): Hash {
    const hash = hashOf(text);
    this.#sources.set(hash, () => Buffer.from(text));
    return hash;
  }

  /** The text is made again when it is sent, so the values must not change. */
  addJsonLines(values: readonly object[]): Hash {
    const hasher = createHash("sha256");
    for (const chunk of jsonLinesOf(values)) hasher.update(chunk);
    const hash = hasher.digest("hex");
    this.#sources.set(hash, () => Readable.from(jsonLinesOf(values), { objectMode: false }));
    return hash;
  }

  addFile(path: string, hash: Hash): void {
    this.#sources.set(hash, () => createReadStream(path));
    this.#paths.set(hash, path);
  }

  addSnapshot(root: string, tree: Tree): Hash {
    for (const file of filesOf(tree)) this.addFile(join(root, file.path), file.hash);
    return this.addText(serialiseTree(tree));
  }

  /** A file on disk with this content. */
  locationOf(hash: Hash): string {
    const path = this.#paths.get(hash);
    if (path === undefined) throw new Error(`No snapshot has the blob ${hash}`);
    return path;
  }

  /** Sends only the blobs that the farm does not have, and then lets go of them all. */
  async send(client: FarmClient, project: string, signal: AbortSignal): Promise<void> {
    const missing = new Set(await client.missingBlobs(project, [...this.#sources.keys()]));
    const wanted = [...this.#sources].filter(([hash]) => missing.has(hash));
    const upload = ([hash, content]: (typeof wanted)[number]): Promise<void> =>
      client.upload(project, hash, content).catch((error: unknown) => {
        if (!(error instanceof ApiRefusal) || error.status !== 413) throw error;
        throw new UserError(
          `Cannot send ${this.#paths.get(hash) ?? "the cases"}. ${error.message} Leave it out with ignore, or mount it.`,
        );
      });
    await pMap(wanted, upload, { concurrency: PARALLEL_UPLOADS, signal });
    this.#sources.clear();
  }
}
