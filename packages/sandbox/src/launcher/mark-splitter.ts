const CODE_BYTES = 3;

interface MarkListener {
  data(bytes: Buffer): void;
  mark(code: number): void;
}

/** Splits the launcher's stdout at its marks, wherever the chunks happen to break. */
export class MarkSplitter {
  readonly #mark: Buffer;
  readonly #listener: MarkListener;
  /** An end of the stream so far that may be the start of a mark. */
  #pending: Buffer = Buffer.alloc(0);

  constructor(mark: string, listener: MarkListener) {
    this.#mark = Buffer.from(mark);
    this.#listener = listener;
  }

  write(chunk: Buffer): void {
    let rest = this.#pending.length > 0 ? Buffer.concat([this.#pending, chunk]) : chunk;
    for (;;) {
      const found = rest.indexOf(this.#mark);
      const start = found >= 0 ? found : this.#startOfPartialMark(rest);
      if (start > 0) this.#listener.data(rest.subarray(0, start));
      const end = start + this.#mark.length + CODE_BYTES;
      if (end > rest.length) {
        this.#pending = rest.subarray(start);
        return;
      }
      this.#listener.mark(Number(rest.toString("latin1", end - CODE_BYTES, end)));
      rest = rest.subarray(end);
    }
  }

  flush(): void {
    if (this.#pending.length > 0) this.#listener.data(this.#pending);
    this.#pending = Buffer.alloc(0);
  }

  #startOfPartialMark(bytes: Buffer): number {
    let start = Math.max(0, bytes.length - this.#mark.length + 1);
    while (this.#mark.compare(bytes, start, bytes.length, 0, bytes.length - start) !== 0) start += 1;
    return start;
  }
}
