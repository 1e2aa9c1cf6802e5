import { expect, test } from "vitest";
import type { AttemptPreview } from "../case-index.ts";
import { contrasting, tellingRepeats } from "./telling-repeats.ts";

/** A score of 0.5 or more passes. */
function repeats(scores: (number | null)[]) {
  return scores.map((score, index) => {
    const status = score === null ? "error" : score >= 0.5 ? "passed" : "failed";
    return { repeat: index + 1, score, status, values: { "metric:m": -index } } as unknown as AttemptPreview;
  });
}

test.each([
  [
    [1, 1, 1],
    [1, 1, 0],
    [1, 3],
  ],
  [
    [0, 1, 1],
    [0, 1, 0],
    [2, 1],
  ],
  [
    [0.9, 1],
    [1, 0.6],
    [2, 2],
  ],
  [
    [1, 0],
    [0, 1, 1],
    [2, 2],
  ],
  [
    [null, 1],
    [null, 1, 0],
    [2, 3],
  ],
  [
    [0.5, 0.5],
    [0.75, 0.25],
    [1, 2],
  ],
])("from %j to %j, the repeats %j show the change", (before, after, expected) => {
  expect(tellingRepeats(repeats(before), repeats(after), "score").map((attempt) => attempt?.repeat)).toEqual(
    expected,
  );
});

test("the pair follows the value that the cases are filtered by", () => {
  const pair = tellingRepeats(repeats([1, 1]), repeats([1, 1, 1]), "metric:m");
  expect(pair.map((attempt) => attempt?.repeat)).toEqual([1, 3]);
});

test("a second attempt is the one least like the first", () => {
  const own = repeats([1, 1, null, 0]);
  expect([contrasting(own[0], own, "score"), contrasting(own[3], own, "score")]).toEqual([own[3], own[0]]);
});
