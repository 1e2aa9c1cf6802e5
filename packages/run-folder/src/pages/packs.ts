import { buffer } from "node:stream/consumers";
import { constants, createGzip } from "node:zlib";
import { KIB, MIB } from "@evalfarm/util";
import { PACK_CALLBACK, PACK_FOLDER, type PackKind, packName } from "@evalfarm/ui/pages";
import type { FolderWriter } from "../folder-writer.ts";

/** Large enough to keep the files few, and small enough that a click opens one at once. */
const PACK_CHARS = 16 * MIB;
/** The last pack is inlined in the page up to this size, so that a small run's report is one file. */
const INLINE_CHARS = 2 * MIB;
const CHUNK_CHARS = 256 * KIB;

/** Lines are gzipped in chunks, each on the thread pool while the next is collected. */
class Pack {
  lines = 0;
  chars = 0;
  readonly #gzip = createGzip({ level: constants.Z_BEST_SPEED, chunkSize: CHUNK_CHARS });
  readonly #packed = buffer(this.#gzip);
  #chunk = "";
  #lastWrite: Promise<unknown> = Promise.resolve();

  async add(line: string): Promise<void> {
    this.lines += 1;
    this.chars += line.length;
    this.#chunk += `${line}\n`;
    if (this.#chunk.length < CHUNK_CHARS) return;
    await this.#lastWrite;
    this.#lastWrite = new Promise((resolve) => this.#gzip.write(this.#chunk, resolve));
    this.#chunk = "";
  }

  async toBase64(): Promise<string> {
    this.#gzip.end(this.#chunk);
    return (await this.#packed).toString("base64");
  }
}

/** Gathers lines of JSON into packs that a page can load one at a time. */
export class PackWriter {
  readonly #kind: PackKind;
  readonly #folder: FolderWriter;
  #open: Pack | undefined;
  count = 0;

  constructor(kind: PackKind, folder: FolderWriter) {
    this.#kind = kind;
    this.#folder = folder;
  }

  /** Returns the line's address, as `pack:line`. */
  async add(line: string): Promise<string> {
    if (!this.#open || this.#open.chars >= PACK_CHARS) {
      if (this.#open) await this.#write(await this.#open.toBase64());
      this.#open = new Pack();
      this.count += 1;
    }
    await this.#open.add(line);
    return `${this.count}:${this.#open.lines - 1}`;
  }

  /** Returns the last pack if it is small enough to inline, and writes it otherwise. */
  async close(): Promise<[name: string, base64: string][]> {
    if (!this.#open) return [];
    const base64 = await this.#open.toBase64();
    if (base64.length <= INLINE_CHARS) return [[packName(this.#kind, this.count), base64]];
    await this.#write(base64);
    return [];
  }

  #write(base64: string): Promise<void> {
    const name = packName(this.#kind, this.count);
    return this.#folder.write(`${PACK_FOLDER}/${name}.js`, `${PACK_CALLBACK}("${name}", "${base64}");\n`);
  }
}
