/** Keeps the first bytes of a stream in one buffer, so that a million tiny writes cost no more than one. */
export class CappedBuffer {
  readonly #limit: number;
  #buffer = Buffer.alloc(0);
  #length = 0;

  constructor(limit: number) {
    this.#limit = limit;
  }

  get bytes(): Buffer {
    return this.#buffer.subarray(0, this.#length);
  }

  /** False if any of the chunk lay past the limit. */
  append(chunk: Buffer): boolean {
    const needed = this.#length + chunk.length;
    if (needed > this.#buffer.length && this.#buffer.length < this.#limit) {
      this.#buffer = Buffer.concat(
        [this.bytes],
        Math.min(this.#limit, Math.max(needed, 2 * this.#buffer.length)),
      );
    }
    this.#length += chunk.copy(this.#buffer, this.#length);
    return needed <= this.#limit;
  }
}
