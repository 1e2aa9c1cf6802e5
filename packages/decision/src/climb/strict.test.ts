import type { Rules } from "@evalfarm/protocol";
import { expect, test } from "vitest";
import { pooledChecks } from "../scores/rates.ts";
import { type ScoredAttempt, tallyCase } from "../scores/tally.ts";
import { type ClimbSetup, type Script, climbOver } from "./scripted.test-support.ts";

const COST = { objective: "cost" } as const;
const version = (tuning: string, held_out: string, cost?: number): Script => ({ tuning, held_out, cost });
const climb = (scripts: [Script, ...Script[]], rules: Partial<Rules> = {}, staging?: ClimbSetup) =>
  climbOver(scripts, { rules: "strict", ...rules }, staging);

test.each([
  ["both rise", "p p f", "pp pp ff", "keep"],
  ["only tuning rises", "p p f", "pp ff ff", "rollback_overfit"],
  ["only held-out rises", "p f f", "pp pp ff", "rollback_no_gain"],
  ["nothing moves", "p f f", "pp ff ff", "rollback_no_gain"],
  ["tuning falls", "f f f", "pp pp pp", "rollback_regression"],
  ["one held-out pass is lost amid gains", "p p p", "pf pp pp", "rollback_regression"],
  ["a held-out pass becomes a crash", "p p p", "pc pp pp", "rollback_regression"],
  ["a tuning pass is lost amid gains", "f p p", "pp pp ff", "keep"],
  ["our own error takes a held-out pass", "p p f", "pppppe pppp ff", "keep"],
  ["errors hide a held-out failure", "p p f", "pppppppppp ff e", "rollback_overfit"],
])("where %s", async (_, tuning, heldOut, decision) => {
  expect((await climb([version("p f f", "pp ff ff"), version(tuning, heldOut)])).decisions).toEqual([
    decision,
  ]);
});

test("nothing is ever remeasured, and sealed cases are only reported", async () => {
  const { orders, final } = await climb([
    { tuning: "pf ff", held_out: "6*ff", sealed: "6*pp" },
    { tuning: "pp pf", held_out: "6*pp", sealed: "6*ff" },
    { tuning: "pp pp", held_out: "6*pp", sealed: "6*ff" },
  ]);
  expect(orders).toEqual(["main 00-baseline ×3", "main 01 ×3", "main 02 ×3"]);
  expect(final).toMatchObject({
    recommendation: "merge",
    sealed: { delta: -1 },
    headline: { splits: ["held_out"] },
  });
});

test("a regression case that stops passing is never traded for gains", async () => {
  expect((await climb([version("P f f", "f"), version("f p p", "p")])).steps).toMatchObject([
    { decision: "rollback_regression", reason: expect.stringContaining("tuning0") },
  ]);
});

test("rounding in sums of tenths is not a gain", async () => {
  const tenths = (...passes: number[]) => passes.map((count) => "p".repeat(count).padEnd(10, "f")).join(" ");
  expect((await climb([version(tenths(3, 0), "f"), version(tenths(1, 2), "p")])).steps).toMatchObject([
    { decision: "rollback_no_gain", tuning_delta: 0 },
  ]);
});

test.each(["e", "s"])(
  "in a suite's results, a check that is no longer assessed (%s) has failed",
  async (letter) => {
    const { decisions } = await climb(
      [version("p f", "p f"), version("p p", `${letter} p`)],
      {},
      { fromSuite: true },
    );
    expect(decisions).toEqual(["rollback_regression"]);
  },
);

test.each([
  ["p f", "p f", 0.5, "keep"],
  ["p p", "p p", 1, "keep"],
  ["p p", "p p", 1.1, "rollback_no_gain"],
  ["p p", "p f", 0.5, "rollback_overfit"],
  ["p f", "f f", 0.1, "rollback_regression"],
])("on cost, %s and %s at %d× is %s", async (tuning, heldOut, cost, decision) => {
  expect((await climb([version("p f", "p f", 1), version(tuning, heldOut, cost)], COST)).decisions).toEqual([
    decision,
  ]);
});

test("an unknown cost is never taken for zero", async () => {
  await expect(climb([version("p f", "p f")], COST)).rejects.toThrow("needs a cost");
  expect((await climb([version("p f", "p f", 1), version("p f", "p f")], COST)).decisions).toEqual([
    "rollback_no_gain",
  ]);
});

test("a climb goes on after its cost has reached zero", async () => {
  const free = version("p f f", "p f f", 0);
  const { decisions, final } = await climb(
    [version("p f f", "p f f", 1), free, free, version("p p f", "p p f", 0), version("p p p", "p p p", 1)],
    COST,
  );
  expect(decisions).toEqual(["keep", "rollback_no_gain", "keep", "rollback_no_gain"]);
  expect(final.recommendation).toBe("merge_cost");
});

test("crashing on hard cases leaves as large a pool of checks as failing them", () => {
  const unpriced = { cost_usd: null, usage: null, duration_ms: null };
  const checks = Object.fromEntries(
    Array.from({ length: 10 }, (_, index) => [`check${index}`, { pass: true }]),
  );
  const outcomes: ScoredAttempt[] = [
    { status: "passed", checks, ...unpriced },
    { status: "crashed", checks: {}, ...unpriced },
  ];
  expect(pooledChecks(outcomes.map((outcome, index) => tallyCase({ id: `${index}` }, [outcome])))).toEqual({
    passed: 10,
    assessed: 20,
  });
});

test("errors on failing cases do not make a merge more likely", async () => {
  const { final } = await climb([version("f", "8*ppp 12*fff"), version("p", "12*ppp 6*fff 2*eee")]);
  expect(final.recommendation).toBe("do_not_merge_within_noise");
});

test("a merge takes held-out intervals that do not overlap, and files free of unseen text", async () => {
  const verdict = async (heldOut: string, staging?: ClimbSetup) =>
    (await climb([version("f", "pp 5*ff"), version("p", heldOut)], {}, staging)).final.recommendation;
  expect(await verdict("5*pp ff")).toBe("merge");
  expect(await verdict("4*pp 2*ff")).toBe("do_not_merge_within_noise");
  expect(await verdict("6*pp", { leaks: [{ case_id: "h", split: "held_out", role: "input" }] })).toBe(
    "do_not_merge_leakage",
  );
});

test.each([
  ["cost", 0.5, "merge_cost"],
  ["latency", 0.5, "merge_latency"],
  ["cost", 0.6, "do_not_merge_cost"],
] as const)("with max_cost_ratio 0.5, %s at %d× is %s", async (objective, cost, recommendation) => {
  const { final } = await climb([version("p", "p", 1), version("p", "p", cost)], {
    objective,
    max_cost_ratio: 0.5,
  });
  expect(final.recommendation).toBe(recommendation);
});

test("the advice gives the resolvable change, what would close the gap, and when no merge is possible", async () => {
  const [tuning, , hopeless] = (await climb([version("2*pp 6*ff", "p f")], { min_effect: 0.1 })).advice;
  expect(tuning).toContain(
    "headroom 75.0%, resolvable change 42.4%, min_effect 10.0%, which takes 19× the cases or repeats",
  );
  expect(hopeless).toContain("cannot end in a merge");
});

test("errors among the sealed cases of a suite's kept result are measured again", async () => {
  const sealing = (word: string, sealed = word) => ({ tuning: word, held_out: word, sealed });
  const { final } = await climbOver(
    [sealing("9*ff", "9*ee"), sealing("9*pp")],
    { rules: "strict" },
    { fromSuite: true, fresh: { "sealed-01 00-baseline": sealing("9*ff") } },
  );
  expect(final.sealed).toMatchObject({ cases: 9, delta: 1 });
});
