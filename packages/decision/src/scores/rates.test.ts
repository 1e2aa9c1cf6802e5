import { expect, test } from "vitest";
import { wilson } from "../stats/intervals.ts";
import { hasTooManyErrors } from "./error-limit.ts";
import { rateOf, summarise } from "./rates.ts";
import { type ScoredAttempt, tallyCase } from "./tally.ts";

const unpriced = { cost_usd: null, usage: null, duration_ms: null };
const graded = (pass: boolean): ScoredAttempt => ({
  status: pass ? "passed" : "failed",
  checks: { exact: { pass } },
  ...unpriced,
});
const ungraded = (status: ScoredAttempt["status"]): ScoredAttempt => ({ status, checks: {}, ...unpriced });
const measure = (cases: ScoredAttempt[][], group?: (index: number) => string) =>
  cases.map((outcomes, index) => tallyCase({ id: `${index}`, group: group?.(index) }, outcomes));
const times = <Item>(count: number, make: (index: number) => Item) =>
  Array.from({ length: count }, (_, index) => make(index));

test("Wilson's interval has its textbook values", () => {
  expect(wilson(81 / 263, 263)).toEqual([expect.closeTo(0.2553, 4), expect.closeTo(0.3662, 4)]);
  expect(wilson(0, 20)).toEqual([0, expect.closeTo(0.1611, 4)]);
});

test("a rate is a mean over cases, not over attempts", () => {
  expect(rateOf(measure([times(9, () => graded(true)), [graded(false)]])).pass_rate).toBe(0.5);
});

test("duplicating every attempt, or every case within its group, does not narrow the interval", () => {
  const cases = times(20, (index) => [graded(index % 2 === 0), graded(index % 3 === 0)]);
  const { interval_95 } = rateOf(measure(cases));
  expect(rateOf(measure(cases.map((outcomes) => times(5, () => outcomes).flat()))).interval_95).toEqual(
    interval_95,
  );
  const copies = measure(times(5, () => cases).flat(), (index) => `${index % 20}`);
  expect(rateOf(copies).interval_95).toEqual(interval_95!.map((bound) => expect.closeTo(bound, 10)));
});

test("a crash fails every check of its case, and an error is left out", () => {
  const twoChecks: ScoredAttempt = {
    status: "passed",
    checks: { a: { pass: true }, b: { pass: true } },
    ...unpriced,
  };
  const measurement = measure([
    [twoChecks, ungraded("crashed"), ungraded("error")],
    [ungraded("timed_out")],
    [ungraded("error")],
  ]);
  expect(summarise("v", measurement)).toMatchObject({
    cases: 3,
    attempts: 5,
    passed: 1,
    failed: 2,
    unassessed: 2,
    pass_rate: 0.25,
  });
});

test("10% of errors is tolerated, and more is not", () => {
  const withErrors = (errors: number) =>
    measure(times(50, (index) => [index < errors ? ungraded("error") : graded(true)]));
  expect([5, 6].map((errors) => hasTooManyErrors(withErrors(errors)))).toEqual([false, true]);
});
