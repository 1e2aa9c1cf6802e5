import normalCdf from "@stdlib/stats-base-dists-normal-cdf";
import type { Change } from "@evalfarm/protocol";
import { sum } from "./intervals.ts";

/** Every number up to 16 divides this, so the usual shares of attempts and checks become whole numbers. */
const GRID = 720_720;
/** The most additions that an exact test may take. */
const CHEAP = 1_000_000;
/** Too few for the normal curve. Values off the grid are rounded to this many steps of the largest. */
const FEW = 30;
const COARSE_GRID = 200;

type PValues = Pick<Change, "p_value" | "p_rise" | "p_fall">;

function divisorOf(a: number, b: number): number {
  return b === 0 ? Math.abs(a) : divisorOf(b, a % b);
}

/** The smallest whole numbers in the same proportions, to one part in `grid`. */
function wholeSteps(values: readonly number[], grid: number): number[] {
  const largest = values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  const steps = values.map((value) => Math.sign(value) * Math.round((Math.abs(value) / largest) * grid));
  const divisor = steps.reduce(divisorOf, 0);
  return steps.map((step) => step / divisor);
}

/** The chance that a random half of the sizes adds up to `total` or less. */
function exactTail(sizes: readonly number[], total: number): number {
  const chances = new Float64Array(total + 1).fill(1, 0, 1);
  for (const size of sizes) {
    for (let at = total; at >= 0; at--) {
      chances[at] = ((chances[at] ?? 0) + (at >= size ? (chances[at - size] ?? 0) : 0)) / 2;
    }
  }
  return chances.reduce((tail, chance) => tail + chance);
}

function normalTail(sizes: readonly number[], total: number): number {
  const spread = Math.sqrt(sum(sizes, (size) => size ** 2)) / 2;
  return normalCdf(total + 0.5, sum(sizes, (size) => size) / 2, spread);
}

function isCheap(steps: readonly number[]): boolean {
  return steps.length * sum(steps, Math.abs) <= CHEAP;
}

/** If nothing had changed, each difference would be as likely to have the other sign. */
export function signFlipTest(differences: readonly number[]): PValues {
  const moved = differences.filter((value) => Math.abs(value) > 1e-12);
  if (moved.length === 0) return { p_value: 1, p_rise: 1, p_fall: 1 };
  const fine = wholeSteps(moved, GRID);
  const steps = isCheap(fine) || moved.length > FEW ? fine : wholeSteps(moved, COARSE_GRID);
  const tail = isCheap(steps) ? exactTail : normalTail;
  // Sorted, so that the order of cases cannot move even the last bit.
  const sizes = steps.map(Math.abs).sort((a, b) => a - b);
  const chanceOf = (direction: 1 | -1): number => {
    const against = sum(steps, (step) => Math.max(0, -direction * step));
    return Math.min(1, tail(sizes, against));
  };
  const [p_rise, p_fall] = [chanceOf(1), chanceOf(-1)];
  return { p_value: Math.min(1, 2 * p_rise, 2 * p_fall), p_rise, p_fall };
}
