import type { ScoreTally } from "../scores/tally.ts";

/** Caps the pool, since nothing is shared if each case has its own check names. */
const MAX_POOL_SIZE = 10_000;

type SharedPart = Omit<ScoreTally, "id" | "group" | "metrics" | "costUsd">;

/** A tally in 64 bytes. Its accessors are its own, and take no room in it, so that it can be spread like any other. */
class CompactTally {
  static readonly #accessors = Object.entries<(this: CompactTally) => unknown>({
    suite() {
      return this.#shared.suite;
    },
    split() {
      return this.#shared.split;
    },
    tags() {
      return this.#shared.tags;
    },
    statuses() {
      return this.#shared.statuses;
    },
    attempts() {
      return this.#shared.attempts;
    },
    appFailures() {
      return this.#shared.appFailures;
    },
    skipped() {
      return this.#shared.skipped;
    },
    moments() {
      return this.#shared.moments;
    },
    checks() {
      return this.#shared.checks;
    },
    partlyGraded() {
      return this.#shared.partlyGraded;
    },
    passRate() {
      return this.#shared.passRate;
    },
    score() {
      return this.#shared.score;
    },
    labels() {
      return this.#shared.labels;
    },
    spend() {
      return this.#shared.spend;
    },
  }).map(([name, get]) => [name, { get, enumerable: true }] as const);

  readonly #shared: SharedPart;
  readonly id: string;
  readonly group: ScoreTally["group"];
  readonly metrics: ScoreTally["metrics"];
  readonly costUsd: ScoreTally["costUsd"];

  constructor({ id, group, metrics, costUsd }: ScoreTally, shared: SharedPart) {
    this.#shared = shared;
    this.id = id;
    this.group = group;
    this.metrics = metrics;
    this.costUsd = costUsd;
    for (const [name, accessor] of CompactTally.#accessors) Object.defineProperty(this, name, accessor);
  }
}

/** Saves memory by interning tallies: most cases have the same counts, such as 3 passes of 3, and can share those objects. */
export class TallyInterner {
  readonly #pool = new Map<string, SharedPart>();

  intern(tally: ScoreTally): ScoreTally {
    return new CompactTally(tally, this.#shared(tally)) as CompactTally & SharedPart;
  }

  #shared(tally: ScoreTally): SharedPart {
    const { suite, split, tags, statuses, skipped, moments, checks, partlyGraded, labels } = tally;
    const { incomplete } = tally.spend.cost;
    const ungraded = partlyGraded && [partlyGraded.attempts, ...partlyGraded.checks];
    const chosen = labels && [labels.expected, ...labels.chosen];
    const key = JSON.stringify([
      suite,
      split,
      tags,
      statuses,
      skipped,
      moments,
      [...checks],
      ungraded,
      chosen,
      incomplete,
    ]);
    const known = this.#pool.get(key);
    if (known) return known;
    // These follow from the key.
    const { attempts, appFailures, passRate, score } = tally;
    const spend = { cost: { incomplete } };
    const shared = {
      suite,
      split,
      tags,
      statuses,
      attempts,
      appFailures,
      skipped,
      moments,
      checks,
      partlyGraded,
      passRate,
      score,
      labels,
      spend,
    };
    if (this.#pool.size < MAX_POOL_SIZE) this.#pool.set(key, shared);
    return shared;
  }
}
