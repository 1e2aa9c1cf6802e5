// The browser's pages are checked with this package and without Node's types. They do not use this file.
declare const process: { nextTick(callback: () => void): void };

interface Entry<Item, Result> {
  item: Item;
  resolve(outcome: Result): void;
  reject(reason: unknown): void;
}

/** Groups concurrent calls into batches, one batch at a time, and never waits for a batch to fill. */
export class Batcher<Item, Result> {
  readonly #perform: (items: Item[]) => Result[] | Promise<Result[]>;
  readonly #maxSize: number;
  readonly #waiting: Entry<Item, Result>[] = [];
  #isBusy = false;

  /** @param perform returns each item's result, in order. */
  constructor(perform: (items: Item[]) => Result[] | Promise<Result[]>, maxSize = Infinity) {
    this.#perform = perform;
    this.#maxSize = maxSize;
  }

  add(item: Item): Promise<Result> {
    // nextTick lets the promises that are ready add their items first, without waiting for a timer.
    if (!this.#isBusy) process.nextTick(() => void this.#drain());
    this.#isBusy = true;
    return new Promise((resolve, reject) => this.#waiting.push({ item, resolve, reject }));
  }

  async #drain(): Promise<void> {
    while (this.#waiting.length > 0) {
      const batch = this.#waiting.splice(0, this.#maxSize);
      try {
        const outcomes = await this.#perform(batch.map(({ item }) => item));
        batch.forEach((entry, index) => entry.resolve(outcomes[index] as Result));
      } catch (error) {
        for (const entry of batch) entry.reject(error);
      }
    }
    this.#isBusy = false;
  }
}
