import { type Measurement, type ScoredAttempt, tallyCase } from "@evalfarm/decision";
import { FAILED, GRADER_CRASHED, PASSED } from "./app.ts";

const SHARED = [PASSED, FAILED, GRADER_CRASHED];

/** Plain passes and fails come in so few orders that each is tallied once, which would otherwise take most of the time. */
export class CachedCase<Item extends Parameters<typeof tallyCase>[0]> {
  readonly item: Item;
  readonly #tallies = new Map<number, Measurement[number]>();

  constructor(item: Item) {
    this.item = item;
  }

  /** The tally of the first `repeats` attempts. */
  tally(attempts: readonly ScoredAttempt[], repeats: number = attempts.length): Measurement[number] {
    let key = 1;
    for (let at = 0; at < repeats; at++) {
      const digit = SHARED.indexOf(attempts[at] as ScoredAttempt);
      if (digit < 0) return tallyCase(this.item, attempts.slice(0, repeats));
      key = key * SHARED.length + digit;
    }
    const known = this.#tallies.get(key);
    if (known) return known;
    const tally = tallyCase(this.item, attempts.slice(0, repeats));
    this.#tallies.set(key, tally);
    return tally;
  }
}
