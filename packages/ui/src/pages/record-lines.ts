// A pack's line holds a run of records. A record mostly has the keys of the one before, and many of its values, so a
// line is a flat list in which an array gives new keys, and a number starts a record. That number's bits say which keys'
// values follow. The others are the previous record's.

/** Collects records for one line. They must not change until it is written. */
export class RecordLine {
  count = 0;
  readonly #items: unknown[] = [];
  #keys: string[] = [];
  #previous: unknown[] = [];

  /** @param parts together have at most 53 keys. Of two values under one, the later counts. */
  add(parts: readonly object[]): void {
    const start = this.#items.length;
    if (!this.#addChanges(parts)) {
      this.#items.length = start;
      this.#keys = parts.flatMap((part) =>
        Object.entries(part).flatMap(([key, value]) => (value === undefined ? [] : key)),
      );
      this.#previous = [];
      this.#items.push(this.#keys);
      this.#addChanges(parts);
    }
    this.count += 1;
  }

  toString(): string {
    return JSON.stringify(this.#items);
  }

  /** False if the record has other keys than the one before. */
  #addChanges(parts: readonly object[]): boolean {
    const start = this.#items.push(0) - 1;
    let [index, changed, bit] = [0, 0, 1];
    for (const part of parts as readonly Record<string, unknown>[]) {
      for (const key in part) {
        const value = part[key];
        if (value === undefined) continue;
        if (key !== this.#keys[index]) return false;
        if (value !== this.#previous[index]) {
          this.#items.push((this.#previous[index] = value));
          changed += bit;
        }
        index += 1;
        bit *= 2;
      }
    }
    this.#items[start] = changed;
    return index === this.#keys.length;
  }
}

/** The records of a line, which may also be a single one as plain JSON. */
export function recordsIn<Item>(line: string): Item[] {
  const items: unknown = JSON.parse(line);
  if (!Array.isArray(items)) return [items as Item];
  const records: Record<string, unknown>[] = [];
  let keys: string[] = [];
  for (let at = 0; at < items.length;) {
    if (Array.isArray(items[at])) keys = items[at++] as string[];
    const record: Record<string, unknown> = {};
    const previous = records.at(-1);
    let changed = items[at++] as number;
    for (const key of keys) {
      record[key] = changed % 2 ? items[at++] : previous?.[key];
      changed = Math.floor(changed / 2);
    }
    records.push(record);
  }
  return records as Item[];
}
