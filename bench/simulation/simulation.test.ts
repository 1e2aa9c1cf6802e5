import { expect, test } from "vitest";
import { meanOf, simulate } from "./climb.ts";
import { MIN_COVERAGE, RATES, REPEATS, SIZES, coverage } from "./coverage.ts";
import { GRADER_CRASHES, ROWS, type Row } from "./scenarios.ts";
import { MAX_USELESS_ATTEMPTS, searchRows, trueGain } from "./search.ts";

/** Enough to tell each rate from its target. `npm run simulate` uses more, for the published figures. */
const CLIMB_TRIALS = 400;
const COVERAGE_TRIALS = 2000;
const SEARCH_TRIALS = 8;

/**
 * Stops at 50, 100, 150… climbs if the rate is inside its target beyond noise. A rate that misses the target is far less
 * likely to get there than to pass by luck at the end.
 */
function mergeRateOf(row: Row, rulesVersion?: number) {
  const [limit, sign] = row.atMost ? [row.atMost, -1] : [row.atLeast!, 1];
  const isSettled = (rate: number, climbs: number) =>
    climbs % 50 === 0 && sign * (rate - limit) > 1.645 * Math.sqrt((limit * (1 - limit)) / climbs);
  return simulate(row, { rules: "paired" }, CLIMB_TRIALS, rulesVersion, isSettled);
}

test.each(ROWS.filter((row) => row.atMost ?? row.atLeast))("$name", async (row) => {
  const { mergeRate, attempts } = await mergeRateOf(row);
  expect(attempts).toBeLessThanOrEqual(row.attemptsAtMost ?? Infinity);
  expect(mergeRate).toBeLessThanOrEqual(row.atMost ?? 1);
  expect(mergeRate).toBeGreaterThanOrEqual(row.atLeast ?? 0);
});

test("rules that only leave errors out would merge edits that crash the grader", async () => {
  const { mergeRate } = await mergeRateOf({ ...GRADER_CRASHES, atMost: undefined, atLeast: 0.2 }, 1);
  expect(mergeRate).toBeGreaterThan(0.2);
});

test("many proposals are cheap, and gain more than a climb that measures each in full", async () => {
  const climbs = async (early_dropping: boolean) => {
    const figures = [];
    for (const row of searchRows(3000)) figures.push(await simulate(row, { early_dropping }, SEARCH_TRIALS));
    return {
      figures,
      gain: meanOf(
        figures.flatMap(({ endings }) => endings),
        trueGain,
      ),
    };
  };
  const [raced, whole] = [await climbs(true), await climbs(false)];
  for (const { uselessAttempts } of raced.figures) {
    expect(uselessAttempts).toBeLessThanOrEqual(MAX_USELESS_ATTEMPTS);
  }
  expect(raced.gain).toBeGreaterThan(Math.max(0.15, 2 * whole.gain));
});

test.each(RATES.flatMap((rate) => REPEATS.map((repeats) => [rate, repeats])))(
  "intervals cover a true rate of %d, and its change, at %i repeats",
  (rate, repeats) => {
    const shares = SIZES.flatMap((cases) => Object.values(coverage(cases, rate, repeats, COVERAGE_TRIALS)));
    expect(Math.min(...shares)).toBeGreaterThanOrEqual(MIN_COVERAGE);
  },
);
