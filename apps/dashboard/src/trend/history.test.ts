import { expect, test } from "vitest";
import { historyOf, largestFalls, runBefore } from "./history.ts";

function pointsOf(scores: number[], branchOf = (_: number) => "main") {
  return scores.map((score, n) => ({
    run: `r${n}`,
    created_at: `${1000 + n}`,
    branch: branchOf(n),
    score,
    cases: 50,
  }));
}

test("a lasting fall outranks a deeper dip, and a run is listed once", () => {
  const scores = [0.9, 0.9, 0.9, 0.9, 0.9, 0.65, 0.9, 0.9, 0.9, 0.9, 0.9, 0.9, 0.7, 0.7, 0.7, 0.7, 0.7];
  const variants = ["a", "b"].map((variant) => ({ variant, points: pointsOf(scores) }));
  const falls = largestFalls(historyOf({ variants }).series, 3);
  expect(falls.map(({ before, after }) => `${before.run} ${after.run}`)).toEqual(["r11 r12", "r4 r5"]);
});

test("another branch's runs make no fall, and are compared with their own or else with the main branch", () => {
  const points = pointsOf([0.9, 0.9, 0.1, 0.9, 0.2], (n) => (n === 2 || n === 4 ? "fix" : "main"));
  const history = historyOf({ variants: [{ variant: "a", points }] });
  expect(largestFalls(history.series, 3)).toEqual([]);
  expect(points.map((_, n) => runBefore(history, n)?.run)).toEqual([undefined, "r0", "r1", "r1", "r2"]);
});

test("the line follows main though another branch is busier, and a trial on few cases makes no fall", () => {
  const points = pointsOf([0.9, 0.3, 0.7, 0.9, 0.1, 0.9, 0.9], (n) => (n < 3 ? "main" : "fix"));
  points[1]!.cases = 3;
  const falls = largestFalls(historyOf({ variants: [{ variant: "a", points }] }).series, 3);
  expect(falls.map(({ before, after }) => `${before.run} ${after.run}`)).toEqual(["r0 r2"]);
});
