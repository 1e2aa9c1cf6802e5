import { randomUUID } from "node:crypto";
import { closeSync, openSync, readSync, unlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Case } from "@evalfarm/protocol";
import { COPY_WITH, KIB, UserError, messageOf } from "@evalfarm/util";

const BLOCK_BYTES = 32 * KIB;
const SPOOLED = ["input", "expected", "fields"] as const;
/** A value with shorter JSON takes less memory than it costs time to read back. */
const MIN_CHARS = 24;

const openFiles = new FinalizationRegistry<number>(closeSync);

/** JSON values in a file that has no name, so that it goes with the process. Quickest to read in order. */
class Spool {
  bytes = 0;
  readonly #file: number;
  #unwritten = "";
  #block = { offset: 0, content: Buffer.alloc(0) };
  #last: { offset: number; value: unknown } | undefined;

  constructor() {
    const path = join(tmpdir(), `evalfarm-cases-${randomUUID()}`);
    this.#file = orExplain(() => openSync(path, "ax+", 0o600));
    unlinkSync(path);
    openFiles.register(this, this.#file);
  }

  add(json: string): void {
    this.bytes += Buffer.byteLength(json);
    this.#unwritten += json;
    if (this.#unwritten.length >= BLOCK_BYTES) this.#flush();
  }

  read(offset: number, end: number): unknown {
    if (this.#last?.offset === offset) return this.#last.value;
    if (offset < this.#block.offset || end > this.#block.offset + this.#block.content.length) {
      if (this.#unwritten) this.#flush();
      const content = Buffer.allocUnsafe(Math.max(end - offset, BLOCK_BYTES));
      this.#block = {
        offset,
        content: content.subarray(0, readSync(this.#file, content, { position: offset })),
      };
    }
    const { content, offset: start } = this.#block;
    this.#last = { offset, value: JSON.parse(content.toString("utf8", offset - start, end - start)) };
    return this.#last.value;
  }

  #flush(): void {
    orExplain(() => writeFileSync(this.#file, this.#unwritten));
    this.#unwritten = "";
  }
}

function orExplain<Result>(write: () => Result): Result {
  try {
    return write();
  } catch (cause) {
    throw new UserError(
      `A large case file needs as much room in ${tmpdir()} (${messageOf(cause)}). Free some, or set TMPDIR.`,
      { cause },
    );
  }
}

/**
 * Returns a function that moves a case's text to a temporary file. What it gives back reads, spreads and serialises
 * like the case, in about a hundred bytes however long that is. So does its `copyWith`, but a spread holds the text again.
 */
export function caseSpool(): (item: Case) => Case {
  const spool = new Spool();
  class SpooledCase {
    // They are each case's own, so that a spread copies them, and take no room in it.
    static readonly #accessors = new Map<string, PropertyDescriptor>(
      SPOOLED.map((key) => {
        function get(this: SpooledCase): unknown {
          return (spool.read(this.#offset, this.#end) as Record<string, unknown>)[key];
        }
        return [key, { get, enumerable: true }];
      }),
    );

    readonly #offset: number;
    readonly #end: number;

    /** @param isSpooled tells which keys have their values in the spool, between the two offsets. */
    constructor(item: object, isSpooled: (key: string) => boolean, [offset, end]: readonly [number, number]) {
      this.#offset = offset;
      this.#end = end;
      for (const key in item) {
        const accessor = isSpooled(key) && SpooledCase.#accessors.get(key);
        if (accessor) Object.defineProperty(this, key, accessor);
        else (this as Record<string, unknown>)[key] = (item as Record<string, unknown>)[key];
      }
    }

    [COPY_WITH](changes: Partial<Case>): SpooledCase {
      const staysSpooled = (key: string): boolean =>
        !(key in changes) && Object.getOwnPropertyDescriptor(this, key)?.get !== undefined;
      return Object.assign(new SpooledCase(this, staysSpooled, [this.#offset, this.#end]), changes);
    }
  }
  return (item) => {
    const offset = spool.bytes;
    const texts = new Map<string, string>();
    for (const key of SPOOLED) {
      const json = JSON.stringify(item[key]) as string | undefined;
      if (json && json.length >= MIN_CHARS) texts.set(key, `"${key}":${json}`);
    }
    if (texts.size > 0) spool.add(`{${[...texts.values()].join()}}`);
    return new SpooledCase(item, (key) => texts.has(key), [offset, spool.bytes]) as SpooledCase & Case;
  };
}
