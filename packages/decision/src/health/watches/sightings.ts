import { compareText, pluralize, formatCount, listSome } from "@evalfarm/util";
import { sum } from "../../intervals.ts";
import { MAX_NAMED, excerpt } from "../finding.ts";
import type { Place } from "../surveyed.ts";

/** In characters: room for the end of a traceback and a hint. */
const LONGEST_EXAMPLE = 2000;

/** The attempts that showed one symptom: how many in each run, at which cases, and one example. */
export class Sightings {
  readonly cases = new Set<string>();
  readonly #byRun = new Map<number, number>();
  #first: { id: string; text: string } | null = null;

  /** The example that stays is the first by case id and then by text, whatever the order of calls. */
  note({ id, run }: Place, example: string | null = null): void {
    this.cases.add(id);
    this.#byRun.set(run, (this.#byRun.get(run) ?? 0) + 1);
    const first = this.#first;
    if (!example || (first && id > first.id)) return;
    const text = excerpt(example, LONGEST_EXAMPLE);
    if (text && (!first || id < first.id || compareText(text, first.text) < 0)) this.#first = { id, text };
  }

  get count(): number {
    return sum([...this.#byRun.values()], (count) => count);
  }

  get example(): string | null {
    return this.#first?.text ?? null;
  }

  /** As in "4 attempts (3 in small, 1 in large)", or "3 attempts in small". */
  describe(names: readonly string[], noun = "attempt"): string {
    const runs = [...this.#byRun].sort(([a], [b]) => a - b);
    const total = pluralize(this.count, noun);
    const [only, second] = runs;
    if (only && !second) return `${total} in ${names[only[0]]}`;
    const shares = runs.map(([run, count]) => `${formatCount(count)} in ${names[run]}`);
    return `${total} (${listSome(shares, MAX_NAMED)})`;
  }

  /** A sentence with the example, led by a space. Empty where there is none. */
  get firstSentence(): string {
    const { example } = this;
    return example === null ? "" : ` The first: ${example}${/[.!?]$/.test(example) ? "" : "."}`;
  }
}
