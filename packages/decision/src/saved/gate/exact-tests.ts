import { memoize, sum } from "@evalfarm/util";
import type { CountedCheck, PassCount } from "./check-history.ts";

// Exact p-values for a drop in passes, under the null hypothesis that nothing changed.

/** The grid of true pass rates over which a p-value is maximised. */
const RATES = Array.from({ length: 49 }, (_, index) => (index + 1) / 50);

/** The binomial probability mass function for 0 to `trials` successes. Computed in log space to avoid underflow. */
function binomial(trials: number, rate: number): number[] {
  let log = trials * Math.log1p(-rate);
  return Array.from({ length: trials + 1 }, (_, count) => {
    const probability = Math.exp(log);
    log += Math.log(((trials - count) / (count + 1)) * (rate / (1 - rate)));
    return probability;
  });
}

/** The binomial upper tail: the probability of at least `count` successes. */
export function binomialTail(count: number, trials: number, rate: number): number {
  if (count === 0 || rate >= 1) return 1;
  return Math.min(1, sum(binomial(trials, rate).slice(count), Number));
}

function dropProbabilityAt(before: PassCount, after: PassCount, rate: number): number {
  let cumulative = 0;
  const atMost = binomial(after.total, rate).map((probability) => (cumulative += probability));
  const falls = binomial(before.total, rate).map((probability, passed) => {
    const max = after.passed + Math.floor(((passed - before.passed) * after.total) / before.total);
    return probability * (atMost[Math.min(max, after.total)] ?? 0);
  });
  const runs = before.total + after.total;
  return sum(falls, Number) / (1 - rate ** runs - (1 - rate) ** runs);
}

/** Memoised, since thousands of checks have the same few counts. */
const maxDropProbability = memoize((counts) => {
  const [before, after] = counts.split(" ").map((side) => {
    const [passed, total] = side.split("/").map(Number);
    return { passed, total };
  }) as [PassCount, PassCount];
  return Math.max(...RATES.map((rate) => dropProbabilityAt(before, after, rate)));
});

/**
 * Barnard's test: the probability that a check which both passed and failed drops at least this far, maximised over its
 * true pass rate. Fisher's exact test cannot go below 5% on 3 repeats.
 */
export function barnardTest(before: PassCount, after: PassCount): number {
  return maxDropProbability(`${before.passed}/${before.total} ${after.passed}/${after.total}`);
}

/**
 * For a test runner that retries only failures: the probability that `lost` tests of unchanged code pass first time in
 * the baseline, then fail all `tries` tries. `flaky` lists the tests whose tries disagreed.
 */
export function retryLossPValue(lost: number, tries: number, flaky: readonly CountedCheck[]): number {
  const failing = flaky
    .flatMap(({ before, after }) => [before, after])
    .filter(({ passed, total }) => passed < total);

  // Bound 1: if retries mostly pass, even one lost test is unlikely. Maximised over the true pass rate.
  const retries = sum(failing, ({ total }) => total - 1);
  const passes = sum(failing, ({ passed }) => passed);
  const lossRate = Math.max(
    ...RATES.map((rate) => rate * (1 - rate) ** (tries - 1) * binomialTail(passes, retries, rate)),
  );
  // Any flaky test could have been the lost one. The 0.21 is just enough that a real break beside a single flaky test
  // is still significant.
  const exposed = Math.max(0, flaky.length - 0.21);

  // Bound 2, for several lost tests: they may be the very retries that failed, so assume that flaky tests fail half the
  // time.
  const lossShare = 1 / (2 ** (tries + 1) - 3);
  return Math.min(exposed * lossRate, binomialTail(lost, lost + failing.length, lossShare));
}
