import { expect, test } from "vitest";
import { simulate } from "./climb.ts";
import { MIN_COVERAGE, RATES, REPEATS, SIZES, coverage } from "./coverage.ts";
import { DROPPING_ROWS, MIN_SAVING, MAX_MERGE_SHIFT, droppingFigures } from "./dropping.ts";
import { GRADER_CRASHES, ROWS, type Row } from "./scenarios.ts";

/** Enough to tell each rate from its target. `npm run simulate` uses more, for the published figures. */
const CLIMB_TRIALS = 400;
const COVERAGE_TRIALS = 2000;
/** The climbs with and without dropping share their draws, so fewer show the difference. */
const DROPPING_TRIALS = 150;
/** Enough for a mean number of attempts, which varies far less than a merge rate. */
const SAVING_TRIALS = 20;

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
  const { mergeRate } = await mergeRateOf(row);
  expect(mergeRate).toBeLessThanOrEqual(row.atMost ?? 1);
  expect(mergeRate).toBeGreaterThanOrEqual(row.atLeast ?? 0);
});

test("rules that only leave errors out would merge edits that crash the grader", async () => {
  const { mergeRate } = await mergeRateOf({ ...GRADER_CRASHES, atMost: undefined, atLeast: 0.2 }, 1);
  expect(mergeRate).toBeGreaterThan(0.2);
});

test.each(DROPPING_ROWS)("early dropping saves a quarter, and merges as often: $name", async (row) => {
  // Dropping can lose merges only where there are some to lose.
  const climbs = row.atMost ? SAVING_TRIALS : DROPPING_TRIALS;
  const { withDropping, withoutDropping, saving } = (await droppingFigures(climbs, [row]))[0]!;
  expect(saving).toBeGreaterThanOrEqual(MIN_SAVING);
  expect(Math.abs(withDropping.mergeRate - withoutDropping.mergeRate)).toBeLessThanOrEqual(MAX_MERGE_SHIFT);
});

test.each(RATES.flatMap((rate) => REPEATS.map((repeats) => [rate, repeats])))(
  "intervals cover a true rate of %d, and its change, at %i repeats",
  (rate, repeats) => {
    const shares = SIZES.flatMap((cases) => Object.values(coverage(cases, rate, repeats, COVERAGE_TRIALS)));
    expect(Math.min(...shares)).toBeGreaterThanOrEqual(MIN_COVERAGE);
  },
);
