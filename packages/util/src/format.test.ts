import { expect, test } from "vitest";
import { dollars } from "./format.ts";

test("one amount of dollars is shown alike, however it was summed", () => {
  const sums = [0.00075, 0.0007499999999999999, 0.0007500000000000001];
  expect(sums.map(dollars)).toEqual(["$0.0008", "$0.0008", "$0.0008"]);
  expect([0, 0.000749, 0.0000015, 100.005].map(dollars)).toEqual([
    "$0.0000",
    "$0.0007",
    "$0.000002",
    "$100.01",
  ]);
});
