import { type Measurement, changeOf, pairUp, rateOf } from "@evalfarm/decision";
import type { Interval } from "@evalfarm/protocol";
import { type App, attemptAt, drawApp, logitFor, sampling, shifting, trueRate } from "./app.ts";
import { CachedCase } from "./cached-case.ts";
import { Random } from "./random.ts";

export const SIZES = [8, 14, 30, 60, 120] as const;
export const RATES = [0.6, 0.93] as const;
export const REPEATS = [1, 3] as const;
export const MIN_COVERAGE = 0.93;

const REAL_EDIT = 0.8;

export function covers(interval: Interval | null, truth: number): number {
  return Number(interval !== null && interval[0] <= truth && truth <= interval[1]);
}

/** How often the 95% intervals of a rate, and of the change that a real edit makes, contain the true value. */
export function coverage(
  cases: number,
  rate: number,
  repeats: number,
  trials: number,
): { rate: number; change: number } {
  const meanLogit = logitFor(rate, sampling);
  const trueChange = trueRate(meanLogit + REAL_EDIT, sampling) - rate;
  const covered = { rate: 0, change: 0 };
  const items = Array.from({ length: cases }, (_, index) => new CachedCase({ id: String(index) }));
  const measure = ({ logits }: App, random: Random): Measurement =>
    items.map((item, index) => {
      const chance = sampling(logits[index] ?? 0);
      const attempts = [];
      while (attempts.length < repeats) attempts.push(attemptAt(chance, random, null));
      return item.tally(attempts);
    });
  for (let trial = 0; trial < trials; trial++) {
    const random = new Random("coverage", cases, rate, repeats, trial);
    const app = drawApp(cases, random, meanLogit);
    const before = measure(app, random);
    const after = measure(shifting(REAL_EDIT)(app), random);
    covered.rate += covers(rateOf(before).interval_95, rate);
    covered.change += covers(changeOf(pairUp(before, after)).delta_interval_95, trueChange);
  }
  return { rate: covered.rate / trials, change: covered.change / trials };
}
