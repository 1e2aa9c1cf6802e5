/** How many keys a look-up may skip, as a pass over one split does. */
const LOOK_AHEAD = 8;

/** A map that is nearly always read in its own order. It hashes its keys, which must be distinct, only if it is not. */
export class InOrderMap<Value> implements Iterable<[string, Value]> {
  readonly #keys: readonly string[];
  readonly #values: readonly Value[];
  #positions: Map<string, number> | undefined;
  #last = 0;

  constructor(keys: readonly string[], values: readonly Value[]) {
    this.#keys = keys;
    this.#values = values;
  }

  get(key: string): Value | undefined {
    const keys = this.#keys;
    // The next key comes first, then the same one again.
    for (let step = 0; step < LOOK_AHEAD; step++) {
      const at = (this.#last + (step < 2 ? 1 - step : step)) % keys.length;
      if (keys[at] === key) return this.#values[(this.#last = at)];
    }
    const at =
      keys[0] === key ? 0 : (this.#positions ??= new Map(keys.map((own, index) => [own, index]))).get(key);
    return at === undefined ? undefined : this.#values[(this.#last = at)];
  }

  has(key: string): boolean {
    return this.get(key) !== undefined;
  }

  values(): Iterable<Value> {
    return this.#values;
  }

  *[Symbol.iterator](): Generator<[string, Value]> {
    for (const [at, key] of this.#keys.entries()) yield [key, this.#values[at] as Value];
  }
}
