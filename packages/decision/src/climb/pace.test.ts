import fc from "fast-check";
import { expect, test } from "vitest";
import { planLooks, stagesOf } from "./final-looks.ts";
import { isFrugal, leastForStep, paceRound, raceSize } from "./pace.ts";

const SIZES = { tuningCases: 60, pass: 90, whole: 270, canRace: true, final: { min: 120, max: 1440 } };
const paced = (left: number, proposalsLeft: number, proposalCost = 0) =>
  paceRound({ total: left, left, proposalsLeft, proposalCost }, 1, SIZES, () => 0).pace;

test("a race is the more patient, the more attempts are left for each proposal or the more a proposal costs", () => {
  const [many, dear, few] = [paced(3000, 1000), paced(3000, 1000, 100), paced(9000, 5)];
  expect([many, dear, few].map((pace) => isFrugal(pace, SIZES))).toEqual([true, true, false]);
  const races = [many, dear, few].map((pace) => raceSize(pace, SIZES));
  expect(races.map(({ firstBatch }) => firstBatch)).toEqual([4, 20, 60]);
  const [short = 0, middle = 0, long = 0] = races.map(({ bound }) => bound(0, false));
  expect(short).toBeGreaterThan(middle);
  expect(middle).toBeGreaterThan(long);
});

test("a round never takes the final test's least share, and starts no candidate that it could not keep", () => {
  const count = (max: number) => fc.integer({ min: 1, max });
  const property = fc.property(
    count(9000),
    count(1000),
    count(8),
    count(300),
    (left, proposalsLeft, wanted, remeasuring) => {
      const budget = { total: 9000, left, proposalsLeft, proposalCost: 0 };
      const { candidates, pace } = paceRound(budget, wanted, SIZES, () => remeasuring);
      if (candidates === 0) return;
      expect(remeasuring + candidates * pace.limit! + SIZES.final.min).toBeLessThanOrEqual(left);
      expect(pace.limit).toBeGreaterThanOrEqual(leastForStep(SIZES));
    },
  );
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test.each([null, 0, 3, 20])("the looks of a final test share 5%%, with %s bits revealed", (bits) => {
  for (const repeats of [1, 2, 12]) {
    const levels = planLooks(stagesOf(repeats), ["sealed"], bits).map(({ splits, level }) =>
      splits.includes("held_out") ? level * 2 ** bits! : level,
    );
    expect(levels.reduce((a, b) => a + b)).toBeCloseTo(0.05, 9);
  }
});
