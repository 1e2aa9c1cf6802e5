import { expect, test } from "vitest";
import { simulate } from "./climb.ts";
import { MIN_COVERAGE } from "./coverage.ts";
import { GRADED_SIZES, SHAPES, gradedCoverage } from "./graded-coverage.ts";
import { GUARDED_ROWS, OBJECTIVE_ROWS, UNGUARDED } from "./graded-scenarios.ts";

/** Enough to catch a rule that is broken. `npm run simulate` uses more, for the published figures. */
const CLIMB_TRIALS = 40;
const COVERAGE_TRIALS = 1500;
/** Only to show that a harmful edit would otherwise be merged. */
const UNGUARDED_TRIALS = 10;

test.each(SHAPES)("intervals cover $name, and its change", (shape) => {
  const { mean, change } = gradedCoverage(shape, GRADED_SIZES[0], COVERAGE_TRIALS);
  expect(Math.min(mean, change)).toBeGreaterThanOrEqual(MIN_COVERAGE);
});

test.each(OBJECTIVE_ROWS)("$name", async (row) => {
  const { mergeRate } = await simulate(row, {}, CLIMB_TRIALS);
  expect(mergeRate).toBeLessThanOrEqual(row.atMost ?? 1);
  expect(mergeRate).toBeGreaterThanOrEqual(row.atLeast ?? 0);
});

test.each(GUARDED_ROWS.filter((row) => row.atMost))("guardrails block the merge: $name", async (row) => {
  expect((await simulate(row, {}, UNGUARDED_TRIALS, UNGUARDED)).mergeRate).toBeGreaterThan(0.5);
  expect((await simulate(row, {}, CLIMB_TRIALS)).mergeRate).toBeLessThanOrEqual(row.atMost!);
});

test.each(GUARDED_ROWS.filter((row) => !row.atMost))("guardrails cost few merges: $name", async (row) => {
  const unguarded = await simulate(row, {}, CLIMB_TRIALS, UNGUARDED);
  const guarded = await simulate(row, {}, CLIMB_TRIALS);
  expect(unguarded.mergeRate).toBeGreaterThan(0.25);
  expect(unguarded.mergeRate - guarded.mergeRate).toBeLessThanOrEqual(row.maxCost!);
});
