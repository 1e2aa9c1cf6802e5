import { expect, test } from "vitest";
import { simulate } from "./climb.ts";
import { MIN_COVERAGE, RATES, REPEATS, SIZES, coverage } from "./coverage.ts";
import { MIN_SAVING, MAX_MERGE_SHIFT, droppingFigures } from "./dropping.ts";
import { GRADER_CRASHES, ROWS } from "./scenarios.ts";

/** Enough to tell each rate from its target. `npm run simulate` uses more, for the published figures. */
const CLIMB_TRIALS = 400;
const COVERAGE_TRIALS = 2000;
/** The climbs with and without dropping share their draws, so fewer show the difference. */
const DROPPING_TRIALS = 150;

test.each(ROWS.filter((row) => row.atMost ?? row.atLeast))("$name", async (row) => {
  const { mergeRate } = await simulate(row, { rules: "paired" }, CLIMB_TRIALS);
  expect(mergeRate).toBeLessThanOrEqual(row.atMost ?? 1);
  expect(mergeRate).toBeGreaterThanOrEqual(row.atLeast ?? 0);
});

test("rules that only leave errors out would merge edits that crash the grader", async () => {
  const { mergeRate } = await simulate(GRADER_CRASHES, { rules: "paired" }, DROPPING_TRIALS, 1);
  expect(mergeRate).toBeGreaterThan(0.2);
});

test("early dropping saves a quarter of the attempts on useless edits, and merges as often", async () => {
  const rows = await droppingFigures(DROPPING_TRIALS);
  expect(rows).toHaveLength(4);
  for (const { name, withDropping, withoutDropping, saving } of rows) {
    expect(saving, name).toBeGreaterThanOrEqual(MIN_SAVING);
    expect(Math.abs(withDropping.mergeRate - withoutDropping.mergeRate), name).toBeLessThanOrEqual(
      MAX_MERGE_SHIFT,
    );
  }
});

test.each(RATES.flatMap((rate) => REPEATS.map((repeats) => [rate, repeats])))(
  "intervals cover a true rate of %d, and its change, at %i repeats",
  (rate, repeats) => {
    const shares = SIZES.flatMap((cases) => Object.values(coverage(cases, rate, repeats, COVERAGE_TRIALS)));
    expect(Math.min(...shares)).toBeGreaterThanOrEqual(MIN_COVERAGE);
  },
);
