import { expect, test } from "vitest";
import { simulate } from "./climb.ts";
import { MIN_COVERAGE } from "./coverage.ts";
import { GRADED_SIZES, SHAPES, gradedCoverage } from "./graded-coverage.ts";
import { GUARDED_ROWS, OBJECTIVE_ROWS, unguarded } from "./graded-scenarios.ts";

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
  expect((await simulate(unguarded(row), {}, UNGUARDED_TRIALS)).mergeRate).toBeGreaterThan(0.5);
  expect((await simulate(row, {}, CLIMB_TRIALS)).mergeRate).toBeLessThanOrEqual(row.atMost!);
});

test.each(GUARDED_ROWS.filter((row) => !row.atMost))("guardrails cost few merges: $name", async (row) => {
  const free = await simulate(unguarded(row), {}, CLIMB_TRIALS);
  const guarded = await simulate(row, {}, CLIMB_TRIALS);
  expect(free.mergeRate).toBeGreaterThan(0.25);
  expect(free.mergeRate - guarded.mergeRate).toBeLessThanOrEqual(row.maxCost!);
});
