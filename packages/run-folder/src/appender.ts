import { once } from "node:events";
import { type WriteStream, createWriteStream, mkdirSync } from "node:fs";
import { dirname } from "node:path";
import { finished } from "node:stream/promises";
import { KIB } from "@evalfarm/util";

/** Streams text to a new file, with backpressure, and counts the bytes. */
export class Appender {
  bytes = 0;
  readonly #stream: WriteStream;

  constructor(path: string) {
    mkdirSync(dirname(path), { recursive: true });
    // A write error is thrown by the next `add` or `close`.
    this.#stream = createWriteStream(path, { highWaterMark: 256 * KIB }).on("error", () => undefined);
  }

  async add(text: string): Promise<void> {
    if (this.#stream.errored) throw this.#stream.errored;
    this.bytes += Buffer.byteLength(text);
    if (!this.#stream.write(text)) await once(this.#stream, "drain");
  }

  close(ending = ""): Promise<void> {
    return finished(this.#stream.end(ending));
  }
}
