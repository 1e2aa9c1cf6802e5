import type { Change } from "@evalfarm/protocol";
import { sum } from "@evalfarm/util";
import normalCdf from "@stdlib/stats-base-dists-normal-cdf";

/** Every integer up to 16 divides this, so typical fractions of attempts and checks scale to exact integers. */
const GRID = 720_720;
/** The maximum number of additions for the exact test. Above it, the normal approximation is used. */
const MAX_EXACT_WORK = 1_000_000;
/** Up to this many differences are too few for the normal approximation, so they are rounded to `COARSE_GRID` instead. */
const SMALL_SAMPLE = 30;
const COARSE_GRID = 200;

type PValues = Pick<Change, "p_value" | "p_rise" | "p_fall">;

function gcd(a: number, b: number): number {
  return b === 0 ? Math.abs(a) : gcd(b, a % b);
}

/** Scales the values to the smallest integers in the same proportions, to a precision of 1/`grid`. */
function toIntegers(values: readonly number[], grid: number): number[] {
  const largest = values.reduce((max, value) => Math.max(max, Math.abs(value)), 0);
  // As 32-bit integers, whose remainders are many times faster.
  const steps = values.map(
    (value) => (Math.sign(value) * Math.round((Math.abs(value) / largest) * grid)) | 0,
  );
  const divisor = steps.reduce(gcd, 0);
  return steps.map((step) => step / divisor);
}

/** The probability that a random subset of the sizes sums to at most `total`. */
type Tail = (total: number) => number;

/** By dynamic programming, for totals up to `maxTotal`. */
function exactTail(sizes: Float64Array, maxTotal: number): Tail {
  const probabilities = new Float64Array(maxTotal + 1).fill(1, 0, 1);
  let reached = 0;
  for (const size of sizes) {
    // `| 0` makes the indices integers, which are several times faster.
    const step = size | 0;
    reached = Math.min(maxTotal, reached + step) | 0;
    for (let at = reached; at >= 0; at--) {
      probabilities[at] = ((probabilities[at] ?? 0) + (at >= step ? (probabilities[at - step] ?? 0) : 0)) / 2;
    }
  }
  return (total) => {
    let tail = 0;
    for (let at = 0; at <= total; at++) tail += probabilities[at] ?? 0;
    return tail;
  };
}

function normalTail(sizes: Float64Array): Tail {
  const deviation = Math.sqrt(sum(sizes, (size) => size ** 2)) / 2;
  return (total) => normalCdf(total + 0.5, sum(sizes, (size) => size) / 2, deviation);
}

function isCheap(steps: readonly number[]): boolean {
  return steps.length * sum(steps, Math.abs) <= MAX_EXACT_WORK;
}

/** The paired sign-flip permutation test. Under the null hypothesis, each difference is equally likely to have either sign. */
export function signFlipTest(differences: readonly number[]): PValues {
  const nonZero = differences.filter((value) => Math.abs(value) > 1e-12);
  if (nonZero.length === 0) return { p_value: 1, p_rise: 1, p_fall: 1 };
  const fine = toIntegers(nonZero, GRID);
  const steps = isCheap(fine) || nonZero.length > SMALL_SAMPLE ? fine : toIntegers(nonZero, COARSE_GRID);
  // Sorted, so that the order of cases cannot change the floating-point result.
  const sizes = new Float64Array(steps.map(Math.abs)).sort();
  const falls = sum(steps, (step) => Math.max(0, -step));
  const rises = sum(steps, (step) => Math.max(0, step));
  const tail = isCheap(steps) ? exactTail(sizes, Math.max(falls, rises)) : normalTail(sizes);
  const [p_rise, p_fall] = [Math.min(1, tail(falls)), Math.min(1, tail(rises))];
  return { p_value: Math.min(1, 2 * p_rise, 2 * p_fall), p_rise, p_fall };
}
