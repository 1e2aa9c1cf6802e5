import { expect, test } from "vitest";
import { EtaEstimator } from "./eta.ts";

test("the time left is estimated from the new results since a stage was first seen", () => {
  const eta = new EtaEstimator();
  const left = (label: string, done: number, reused: number, seconds: number) =>
    eta.secondsLeft({ label, done, reused, total: 100 }, seconds * 1000);

  expect(left("baseline", 10, 0, 0)).toBeNull();
  expect(left("baseline", 20, 0, 5)).toBe(40);
  expect(left("baseline", 80, 50, 10)).toBe(10);
  expect(left("step 1", 90, 0, 11)).toBeNull();
});
