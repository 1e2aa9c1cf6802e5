import type { Measure, Rules, Split } from "@evalfarm/protocol";
import { groupBy, sum } from "@evalfarm/util";
import { pairUp } from "../scores/comparison.ts";
import { type Measurement, inSplit } from "../scores/tally.ts";
import { isBounded, metricReader, pairedValues } from "../slices/paired-values.ts";
import { objectiveMeasure } from "./objective.ts";

/** The noise that is assumed until a race has repeated a case. Too much would pass a mended failure off as luck. */
const UNKNOWN_NOISE = 0.25;
const MAX_NOISE = 10;
/** All earlier versions together count as at most this many attempts at a case, for each unit of noise. */
const MEMORY = 2.5;

/** A version's mean objective on one case, signed so that more is better. */
export interface Observation {
  id: string;
  group: string | undefined;
  split: Split;
  mean: number;
  attempts: number;
}

/**
 * What the kept version is expected to get on each case. Its own few attempts are noisy, and failures that are picked
 * from them look worse than they are. So they are pooled with those of recent, similar versions, and shrunk toward the
 * split's mean (empirical Bayes). The less that repeats vary, the less of this is done; with no noise, none.
 */
export class CaseEstimates {
  /** Whether values lie between 0 and 1. */
  readonly isBounded: boolean;
  readonly #measure: Measure;
  readonly #totals = new Map<string, { sum: number; attempts: number }>();
  /** The sum of squares and the degrees of freedom of repeats about their case's mean. */
  readonly #within = { squares: 0, freedom: 0 };
  /** The variance of the baseline's tuning cases, and its usual number of attempts at each. */
  readonly #spread: { variance: number; attempts: number };
  #splitMeans = new Map<Split, number>();
  #kept: Measurement;

  constructor(baseline: Measurement, rules: Rules) {
    this.#measure = objectiveMeasure(rules);
    this.isBounded = isBounded(this.#measure, baseline);
    this.#kept = baseline;
    const tuning = this.observe(inSplit(baseline, "tuning"));
    const mean = sum(tuning, (seen) => seen.mean) / tuning.length;
    this.#spread = {
      variance: sum(tuning, (seen) => (seen.mean - mean) ** 2) / tuning.length,
      attempts: sum(tuning, (seen) => seen.attempts) / tuning.length,
    };
    this.restart(baseline);
  }

  /** The variance between cases, which gives differences a scale. Never 0. */
  get variance(): number {
    return this.#spread.variance || 1;
  }

  /** The variance within a case over that between cases: how many attempts the split's mean is worth. */
  get noise(): number {
    const { squares, freedom } = this.#within;
    if (freedom === 0) return UNKNOWN_NOISE;
    const within = squares / freedom;
    if (within <= 1e-9 * this.variance) return 0;
    return Math.min(MAX_NOISE, within / Math.max(0, this.#spread.variance - within / this.#spread.attempts));
  }

  /** The expected value of a case, and how many attempts it is worth. */
  of({
    id,
    split = "tuning",
  }: {
    id: string;
    split?: Split | undefined;
  }): Pick<Observation, "mean" | "attempts"> {
    const [own, prior] = [this.#totals.get(id), this.#splitMeans.get(split) ?? 0];
    if (!own?.attempts) return { mean: prior, attempts: this.noise };
    const attempts = own.attempts + this.noise;
    return { mean: (own.sum + this.noise * prior) / attempts, attempts };
  }

  /** A version's values, on the cases that the kept version has a score for. */
  observe(tallies: Measurement): Observation[] {
    const sign = this.#measure.direction === "max" ? 1 : -1;
    return pairedValues(pairUp(this.#kept, tallies), this.#measure).map(({ pair, after }) => {
      const { id, group, split = "tuning" } = pair.before;
      return { id, group, split, mean: sign * after.mean, attempts: after.attempts };
    });
  }

  /** The kept version's tallies, with the estimates as scores. A regression case's own passes still protect it. */
  asTallies(): Measurement {
    return this.#kept.map((tally) => {
      if (tally.score === null || tally.suite === "regression") return tally;
      const score = this.of(tally).mean;
      return { ...tally, score, passRate: tally.score === tally.passRate ? score : tally.passRate };
    });
  }

  /** Starts over from a fresh measurement of the kept version. */
  restart(kept: Measurement): void {
    this.#totals.clear();
    this.keep(kept, [kept]);
  }

  /** @param evidence all the attempts of the new kept version. */
  keep(kept: Measurement, evidence: readonly Measurement[]): void {
    this.#noteNoise(evidence);
    for (const total of this.#totals.values()) {
      const share = total.attempts && Math.min(1, (MEMORY * this.noise) / total.attempts);
      total.sum *= share;
      total.attempts *= share;
    }
    this.#kept = kept;
    this.#add(evidence, 1);
    const bySplit = [...groupBy(this.observe(kept), ({ split }) => split)];
    this.#splitMeans = new Map(
      bySplit.map(([split, own]) => [split, sum(own, ({ mean }) => mean) / own.length]),
    );
  }

  /** Most edits change little, so a loser's attempts are nearly free measurements of the kept version. */
  learnFrom(evidence: readonly Measurement[]): void {
    this.#noteNoise(evidence);
    this.#add(evidence, Math.min(1, this.noise));
  }

  #add(evidence: readonly Measurement[], weight: number): void {
    for (const { id, mean, attempts } of evidence.flatMap((tallies) => this.observe(tallies))) {
      const total = this.#totals.get(id) ?? { sum: 0, attempts: 0 };
      this.#totals.set(id, {
        sum: total.sum + weight * attempts * mean,
        attempts: total.attempts + weight * attempts,
      });
    }
  }

  #noteNoise(evidence: readonly Measurement[]): void {
    const metricOf = metricReader(this.#measure.name, this.#kept);
    for (const tally of evidence.flatMap((tallies) => inSplit(tallies, "tuning"))) {
      const total = this.isBounded ? { reported: tally.moments.count, ...tally.moments } : metricOf(tally);
      if (!total || total.reported < 2) continue;
      this.#within.squares += total.squares - total.sum ** 2 / total.reported;
      this.#within.freedom += total.reported - 1;
    }
  }
}
