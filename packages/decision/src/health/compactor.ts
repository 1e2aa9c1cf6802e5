import type { ScoreTally } from "../measurement.ts";

/** Where each case names its own checks, nothing recurs and the index would only add to the memory. */
const MAX_REMEMBERED = 10_000;

type Counts = Pick<ScoreTally, "statuses" | "moments" | "checks" | "partlyGraded" | "spend">;

/** Shrinks the tallies that a survey keeps. Most cases end alike, such as 3 passes in 3, and can share their counts. */
export class Compactor {
  readonly #known = new Map<string, Counts>();

  compact(tally: ScoreTally): ScoreTally {
    const { id, group, suite, split, attempts, mishaps, skipped, score, dollars } = tally;
    const { statuses, moments, checks, partlyGraded, spend } = this.#shared(tally);
    return {
      id,
      group,
      suite,
      split,
      statuses,
      attempts,
      mishaps,
      skipped,
      moments,
      checks,
      partlyGraded,
      score,
      dollars,
      spend,
    };
  }

  #shared({ statuses, moments, checks, partlyGraded, spend: { cost } }: Counts): Counts {
    const ungraded = partlyGraded && [partlyGraded.attempts, ...partlyGraded.checks];
    const key = JSON.stringify([statuses, moments, [...checks], ungraded, cost.lacking]);
    const known = this.#known.get(key);
    if (known) return known;
    const counts = { statuses, moments, checks, partlyGraded, spend: { cost: { lacking: cost.lacking } } };
    if (this.#known.size < MAX_REMEMBERED) this.#known.set(key, counts);
    return counts;
  }
}
