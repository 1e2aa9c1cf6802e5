import { buffer } from "node:stream/consumers";
import { constants, createGzip } from "node:zlib";
import { KIB, MIB } from "@evalfarm/util";
import { PACK_CALLBACK, PACK_FOLDER, type PackKind, RecordLine, packName } from "@evalfarm/ui/pages";
import type { FolderWriter } from "../folder-writer.ts";

/** Large enough to keep the files few, and small enough that a click opens one at once. */
const PACK_CHARS = 16 * MIB;
/** The last pack is inlined in the page up to this size, so that a small run's report is one file. */
const INLINE_CHARS = 2 * MIB;
const CHUNK_CHARS = 256 * KIB;
/** A line has as many records as fill about this much, going by the line before. */
const [LINE_CHARS, MAX_LINE_RECORDS] = [32 * KIB, 256];

/** Lines are gzipped in chunks, each on the thread pool while the next is collected. */
class Pack {
  lines = 0;
  chars = 0;
  readonly #gzip = createGzip({ level: constants.Z_BEST_SPEED, chunkSize: CHUNK_CHARS });
  readonly #packed = buffer(this.#gzip);
  #chunk = "";
  #lastWrite: Promise<unknown> = Promise.resolve();

  add(line: string): void {
    this.lines += 1;
    this.chars += line.length;
    this.#chunk += `${line}\n`;
  }

  get hasChunk(): boolean {
    return this.#chunk.length >= CHUNK_CHARS;
  }

  async compress(): Promise<void> {
    await this.#lastWrite;
    this.#lastWrite = new Promise((resolve) => this.#gzip.write(this.#chunk, resolve));
    this.#chunk = "";
  }

  async toBase64(): Promise<string> {
    this.#gzip.end(this.#chunk);
    return (await this.#packed).toString("base64");
  }
}

/** Gathers records into packs that a page can load one at a time. */
export class PackWriter {
  readonly #kind: PackKind;
  readonly #folder: FolderWriter;
  #open: Pack | undefined;
  #line = new RecordLine();
  #lineRecords = 1;
  #address = "";
  count = 0;

  constructor(kind: PackKind, folder: FolderWriter) {
    this.#kind = kind;
    this.#folder = folder;
  }

  /**
   * Returns the record's address, as `pack:line`. A line's records all have it.
   * @param record its JSON, or its parts. A writer takes only one of these forms.
   */
  add(record: string | readonly object[]): string {
    if (!this.#open) [this.#open, this.count] = [new Pack(), this.count + 1];
    if (this.#line.count === 0) this.#address = `${this.count}:${this.#open.lines}`;
    if (typeof record === "string") this.#open.add(record);
    else this.#line.add(record);
    if (this.#line.count >= this.#lineRecords) this.#endLine();
    return this.#address;
  }

  /** Whether `flush` must be awaited before the next record. */
  get isFull(): boolean {
    return this.#open?.hasChunk ?? false;
  }

  async flush(): Promise<void> {
    if (!this.#open?.hasChunk) return;
    if (this.#open.chars < PACK_CHARS) return this.#open.compress();
    await this.#write(await this.#open.toBase64());
    this.#open = undefined;
  }

  /** Returns the last pack if it is small enough to inline, and writes it otherwise. */
  async close(): Promise<[name: string, base64: string][]> {
    if (!this.#open) return [];
    if (this.#line.count > 0) this.#endLine();
    const base64 = await this.#open.toBase64();
    if (base64.length <= INLINE_CHARS) return [[packName(this.#kind, this.count), base64]];
    await this.#write(base64);
    return [];
  }

  #endLine(): void {
    const [line, { count }] = [this.#line.toString(), this.#line];
    this.#open?.add(line);
    this.#lineRecords = Math.min(2 * count, MAX_LINE_RECORDS, Math.ceil((count * LINE_CHARS) / line.length));
    this.#line = new RecordLine();
  }

  #write(base64: string): Promise<void> {
    const name = packName(this.#kind, this.count);
    return this.#folder.write(`${PACK_FOLDER}/${name}.js`, `${PACK_CALLBACK}("${name}", "${base64}");\n`);
  }
}
