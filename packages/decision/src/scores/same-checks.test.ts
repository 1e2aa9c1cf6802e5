import { expect, test } from "vitest";
import { attemptOf, climbOver } from "../climb/scripted.test-support.ts";
import { onSameChecks } from "./same-checks.ts";
import { tallyCase } from "./tally.ts";

const SUITE = { fromSuite: true };
const both = (word: string) => ({ tuning: word, held_out: word });

test("skipping the attempts that would fail is not a gain", async () => {
  const { steps } = await climbOver([both("12*pf"), both("12*ps")], {}, SUITE);
  expect(steps).toMatchObject([{ decision: "rollback_no_gain", tuning_delta: 0, held_out_delta: 0 }]);
});

test("skips that the kept version had too do not count against an edit", async () => {
  const { steps } = await climbOver([both("12*fs"), both("12*ps")], {}, SUITE);
  expect(steps).toMatchObject([{ decision: "keep", tuning_delta: 1 }]);
});

test("checks that an edit adds do not count", () => {
  const tally = (checks: object) => [
    tallyCase({ id: "a" }, [{ ...attemptOf("a", "f"), checks: { ...checks } }]),
  ];
  const failing = { exact: { pass: false } };
  const padded = tally({ ...failing, free: { pass: true } });
  expect([padded, onSameChecks(tally(failing), padded, "edit")].map(([only]) => only!.score)).toEqual([
    0.5, 0,
  ]);
});

test("an outage while remeasuring the kept version stops the climb and does not favour the next step", async () => {
  const versions = [both("pf 11*ff"), both("8*pp 4*ff"), both("6*pp 6*ff")] as const;
  await expect(
    climbOver(versions, {}, { ...SUITE, fresh: { "after-01 01": both("6*ee 2*pp 4*ff") } }),
  ).rejects.toThrow("version 01, remeasured");
});

test("a check that a kept version lost stays failed when that version is remeasured", async () => {
  const losing = both("10*pp 2*ee");
  const { steps } = await climbOver([both("pf 11*ff"), losing, losing], {}, SUITE);
  expect(steps).toMatchObject([{ decision: "keep" }, { tuning: { baseline: { pass_rate: 10 / 12 } } }]);
});
