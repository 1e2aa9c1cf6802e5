import fc from "fast-check";
import { expect, test } from "vitest";
import { signFlipTest } from "./sign-flip.ts";

const ones = (rises: number, falls: number) => [...Array(rises).fill(1), ...Array(falls).fill(-1)];

/** Tries every pattern of signs. */
function byEnumeration(values: number[]) {
  const total = values.reduce((sum, value) => sum + value, 0);
  const sums = values.reduce((sofar, value) => sofar.flatMap((sum) => [sum + value, sum - value]), [0]);
  return sums.filter((sum) => sum >= total - 1e-9).length / sums.length;
}

test("the sign-flip test is exact on fractions of attempts", () => {
  const shares = fc.array(
    fc.integer({ min: -6, max: 6 }).map((sixths) => sixths / 6),
    { maxLength: 12 },
  );
  fc.assert(
    fc.property(shares, (values) => {
      expect(signFlipTest(values).p_rise).toBeCloseTo(byEnumeration(values), 12);
    }),
    { seed: 1 },
  );
});

test("the sign-flip test is close on a few costs, and ignores floating-point error", () => {
  const costs = [
    0.0131, -0.0042, 0.00977, 0.0203, -0.01113, 0.00519, 0.0087, 0.0152, -0.0023, 0.0064, 0.0178,
  ];
  expect(signFlipTest(costs).p_rise).toBeCloseTo(byEnumeration(costs), 2);
  expect(signFlipTest(Array(20).fill(0.1 + 0.2 - 0.3))).toEqual({ p_value: 1, p_rise: 1, p_fall: 1 });
});

test("the normal approximation agrees with the exact test at the switchover", () => {
  // The binomial tails are 0.02141 and 0.02152.
  expect(signFlipTest(ones(532, 467)).p_rise).toBeCloseTo(0.02141, 4);
  expect(signFlipTest(ones(533, 468)).p_rise).toBeCloseTo(0.02152, 4);
});
