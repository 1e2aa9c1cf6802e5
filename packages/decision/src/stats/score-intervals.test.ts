import { expect, test } from "vitest";
import { cachedTQuantile, differenceInterval, wilson } from "./intervals.ts";
import { skewAwareInterval } from "./metric-interval.ts";
import { scoreChangeInterval, scoreInterval } from "./score-intervals.ts";

const single = (values: number[]) => values.map((score) => ({ cases: 1, score }));
const times = (count: number, value: number) => Array.from({ length: count }, () => value);
const near = (interval: number[]) => interval.map((end) => expect.closeTo(end, 10));

test.each([0, 1, 17, 30])("%i ones among 30 scores of 0 or 1 get Wilson's interval", (ones) => {
  expect(scoreInterval(single([...times(ones, 1), ...times(30 - ones, 0)]))).toEqual(
    near(wilson(ones / 30, 30, cachedTQuantile(0.975, 29))),
  );
});

test("30 equal scores do not rule out that one case in ten scores 0, or would after an edit", () => {
  expect(scoreInterval(single(times(30, 0.9)))[0]).toBeCloseTo(0.79, 3);
  expect(scoreChangeInterval(single(times(30, 0)), 0.9, 0.975)[0]).toBeCloseTo(-0.11, 3);
});

test("copies of a case in its group narrow no interval", () => {
  const values = [0.2, 0.9, 0.7, 0.75, 1];
  const grouped = values.map((value) => ({ cases: 4, score: 4 * value }));
  expect(scoreInterval(grouped)).toEqual(near(scoreInterval(single(values))));
  expect(skewAwareInterval(grouped, 0.975)).toEqual(near(skewAwareInterval(single(values), 0.975)!));
});

test("a large case that went the other way does not rule out a large one that goes with the rest", () => {
  const changes = [...times(29, -1), 9];
  const [low, high] = skewAwareInterval(single(changes), 0.975)!;
  // The t interval ends at -1.35.
  expect(low).toBeLessThan(-2.5);
  expect(skewAwareInterval(single(changes.map((change) => -change)), 0.975)).toEqual(near([-high, -low]));
});

test("swapping the versions mirrors the interval of a change", () => {
  const [low, high] = scoreChangeInterval(single([0.3, 0, -0.1, 0.2]), 0.7, 0.975);
  expect(scoreChangeInterval(single([-0.3, 0, 0.1, -0.2]), 0.8, 0.975)).toEqual(near([-high, -low]));
});

test.each([0, 1, 3])("%i of 30 passes lost allow the loss that Wilson's interval does", (lost) => {
  const [, high] = wilson(lost / 30, 30, cachedTQuantile(0.975, 30));
  const [low] = differenceInterval(single([...times(lost, -1), ...times(30 - lost, 0)]), 0.975);
  expect(low).toBeCloseTo(-high, 10);
});

test("earlier rules keep their narrower interval of a change", () => {
  expect(differenceInterval(single(times(30, 0)), 0.975, 2)[0]).toBeCloseTo(-0.067, 3);
});
