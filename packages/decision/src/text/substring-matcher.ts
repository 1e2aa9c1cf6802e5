const FILTER_BITS = 22;
/** Long, since the inputs of an eval often start alike. */
const PREFIX = 32;
const MULTIPLIER = 0x9e3779b1;

/**
 * Multi-pattern string search in one pass. A Rabin–Karp hash of the patterns' prefixes skips most positions, and binary
 * search in the sorted patterns acts as a trie for the rest.
 */
export class SubstringMatcher {
  readonly #sorted: string[];
  readonly #prefix: number;
  /** The multiplier of the oldest character in a hash. */
  readonly #weight: number;
  /** One bit for each hash, so that it stays in the processor's cache. */
  readonly #filter = new Uint8Array(2 ** FILTER_BITS / 8);

  /** The patterns must be distinct and not empty. */
  constructor(patterns: Iterable<string>) {
    this.#sorted = [...patterns].sort();
    this.#prefix = this.#sorted.reduce((shortest, pattern) => Math.min(shortest, pattern.length), PREFIX);
    this.#weight = this.#hash("\x01".padEnd(this.#prefix, "\0"));
    for (const pattern of this.#sorted) {
      const bit = this.#hash(pattern) >>> (32 - FILTER_BITS);
      this.#filter[bit >>> 3] = (this.#filter[bit >>> 3] ?? 0) | (1 << (bit & 7));
    }
  }

  foundIn(text: string): Set<string> {
    return new Set(this.countsIn(text).keys());
  }

  /** The number of occurrences of each pattern that is found. */
  countsIn(text: string): Map<string, number> {
    const counts = new Map<string, number>();
    const [prefix, filter, weight] = [this.#prefix, this.#filter, this.#weight];
    if (text.length < prefix) return counts;
    const found = (pattern: string): void => void counts.set(pattern, (counts.get(pattern) ?? 0) + 1);
    // A rolling hash: each step removes the oldest character.
    let hash = this.#hash(text);
    for (let at = 0; at + prefix <= text.length; at++) {
      const bit = hash >>> (32 - FILTER_BITS);
      if ((filter[bit >>> 3] ?? 0) & (1 << (bit & 7))) this.#collectAt(text, at, found);
      if (at + prefix === text.length) break;
      hash = Math.imul(
        hash - Math.imul(text.charCodeAt(at), weight) + text.charCodeAt(at + prefix),
        MULTIPLIER,
      );
    }
    return counts;
  }

  /** Hashes the first `#prefix` characters. */
  #hash(text: string): number {
    let hash = 0;
    for (let at = 0; at < this.#prefix; at++) hash = Math.imul(hash + text.charCodeAt(at), MULTIPLIER);
    return hash;
  }

  #collectAt(text: string, at: number, found: (pattern: string) => void): void {
    let low = 0;
    let high = this.#sorted.length;
    for (let depth = 0; low < high; depth++) {
      const first = this.#sorted[low] ?? "";
      if (high - low === 1) {
        if (text.startsWith(first, at)) found(first);
        return;
      }
      if (first.length === depth) found(first);
      if (at + depth === text.length) return;
      const code = text.charCodeAt(at + depth);
      if (first.charCodeAt(depth) === code && this.#sorted[high - 1]?.charCodeAt(depth) === code) continue;
      low = this.#firstFrom(code, depth, low, high);
      high = this.#firstFrom(code + 1, depth, low, high);
    }
  }

  /** Binary search for the first pattern in the range whose character at `depth` is at least `code`. */
  #firstFrom(code: number, depth: number, low: number, high: number): number {
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((this.#sorted[middle] ?? "").charCodeAt(depth) >= code) high = middle;
      else low = middle + 1;
    }
    return low;
  }
}
