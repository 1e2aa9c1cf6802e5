/** Long, since the inputs of an eval often start alike. */
const MAX_PREFIX = 32;
const MULTIPLIER = 0x9e3779b1;

/**
 * One bit for each hash, so that it starts in the processor's cache. A level that is an eighth full gets a larger one
 * beside it: a search would never stop early if most bits were set.
 */
class BitFilter {
  #bits = new Uint8Array(2 ** 19);
  #shift = 10;
  #count = 0;
  #earlier: BitFilter | undefined;

  add(hash: number): void {
    if (this.#count === this.#bits.length && this.#shift > 1) {
      const full = new BitFilter();
      [full.#bits, full.#shift, full.#earlier] = [this.#bits, this.#shift, this.#earlier];
      [this.#bits, this.#shift, this.#earlier] = [new Uint8Array(8 * this.#count), this.#shift - 3, full];
      this.#count = 0;
    }
    if (this.mayHave(hash)) return;
    const bit = hash >>> this.#shift;
    this.#bits[bit >>> 3] = (this.#bits[bit >>> 3] ?? 0) | (1 << (bit & 7));
    this.#count += 1;
  }

  mayHave(hash: number): boolean {
    const bit = hash >>> this.#shift;
    return ((this.#bits[bit >>> 3] ?? 0) & (1 << (bit & 7))) !== 0 || (this.#earlier?.mayHave(hash) ?? false);
  }
}

// The two halves of a text's 64-bit fingerprint, each extended by a character.
function nextHigh(high: number, unit: number): number {
  const mixed = Math.imul(high ^ unit, 0x85ebca6b);
  return mixed ^ (mixed >>> 15);
}

function nextLow(low: number, unit: number): number {
  const mixed = Math.imul(low ^ unit, 0xc2b2ae35);
  return mixed ^ (mixed >>> 13);
}

const [FIRST_HIGH, FIRST_LOW] = [0x611c9dc5, 0x2545f491];

/**
 * Multi-pattern string search in one pass, which keeps only a fingerprint of each pattern. A Rabin–Karp hash of the
 * patterns' prefixes skips most positions. From any other, the text is read for as long as it may be a pattern's start.
 */
export class SubstringMatcher {
  readonly #prefix: number;
  /** The multiplier of the oldest character in a rolling hash. */
  readonly #weight: number;
  readonly #prefixes = new BitFilter();
  /** Each pattern, and its starts of one prefix's length, two, four and so on. */
  readonly #starts = new BitFilter();
  /** A hash table of fingerprints, with linear probing. A free slot's high half is 0. */
  #table = new Int32Array(16);
  #count = 0;

  /** @param minLength the least length of the patterns that will be added. No pattern may be empty. */
  constructor(patterns: Iterable<string>, minLength = MAX_PREFIX) {
    const list = [...patterns];
    this.#prefix = list.reduce(
      (shortest, { length }) => Math.min(shortest, length),
      Math.min(minLength, MAX_PREFIX),
    );
    this.#weight = this.#prefixHash("\x01".padEnd(this.#prefix, "\0"));
    for (const pattern of list) this.add(pattern);
  }

  foundIn(text: string): Set<string> {
    const found = new Set<string>();
    this.some(text, (pattern) => void found.add(pattern));
    return found;
  }

  /** The number of occurrences of each pattern that is found. */
  countsIn(text: string): Map<string, number> {
    const counts = new Map<string, number>();
    this.some(text, (pattern) => void counts.set(pattern, (counts.get(pattern) ?? 0) + 1));
    return counts;
  }

  /** Whether the text has a pattern that `accepts`, which gets each occurrence in turn. */
  some(text: string, accepts: (pattern: string) => boolean | undefined = () => true): boolean {
    const prefix = this.#prefix;
    if (text.length < prefix || this.#count === 0) return false;
    // A rolling hash: each step removes the oldest character.
    for (let at = 0, hash = this.#prefixHash(text); ; at++) {
      if (this.#prefixes.mayHave(hash) && this.#someAt(text, at, accepts)) return true;
      if (at + prefix === text.length) return false;
      const rest = hash - Math.imul(text.charCodeAt(at), this.#weight);
      hash = Math.imul(rest + text.charCodeAt(at + prefix), MULTIPLIER);
    }
  }

  #someAt(text: string, start: number, accepts: (pattern: string) => boolean | undefined): boolean {
    let high = FIRST_HIGH;
    let low = FIRST_LOW;
    for (let length = 1, step = this.#prefix; start + length <= text.length; length++) {
      const unit = text.charCodeAt(start + length - 1);
      high = nextHigh(high, unit);
      low = nextLow(low, unit);
      if (length < this.#prefix) continue;
      if (this.#starts.mayHave(high)) {
        if (this.#table[this.#slotOf(high, low)] && accepts(text.slice(start, start + length))) return true;
        if (length === step) step *= 2;
      } else if (length === step) break;
    }
    return false;
  }

  add(pattern: string): void {
    this.#prefixes.add(this.#prefixHash(pattern));
    let high = FIRST_HIGH;
    let low = FIRST_LOW;
    for (let length = 1, step = this.#prefix; length <= pattern.length; length++) {
      const unit = pattern.charCodeAt(length - 1);
      high = nextHigh(high, unit);
      low = nextLow(low, unit);
      if (length !== step) continue;
      this.#starts.add(high);
      step *= 2;
    }
    this.#starts.add(high);
    if (this.#table[this.#slotOf(high, low)]) return;
    this.#store(high, low);
    if (4 * ++this.#count <= this.#table.length) return;
    const full = this.#table;
    this.#table = new Int32Array(2 * full.length);
    for (let slot = 0; slot < full.length; slot += 2) {
      if (full[slot]) this.#store(full[slot] ?? 0, full[slot + 1] ?? 0);
    }
  }

  #store(high: number, low: number): void {
    const slot = this.#slotOf(high, low);
    this.#table[slot] = high | 1;
    this.#table[slot + 1] = low;
  }

  /** The slot that has this fingerprint, or else a free one. */
  #slotOf(high: number, low: number): number {
    const table = this.#table;
    for (let slot = low & (table.length - 2); ; slot = (slot + 2) & (table.length - 2)) {
      if (table[slot] === 0 || (table[slot] === (high | 1) && table[slot + 1] === low)) return slot;
    }
  }

  #prefixHash(text: string): number {
    let hash = 0;
    for (let at = 0; at < this.#prefix; at++) hash = Math.imul(hash + text.charCodeAt(at), MULTIPLIER);
    return hash;
  }
}
