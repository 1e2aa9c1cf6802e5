import fc from "fast-check";
import { expect, test } from "vitest";
import { type Script, climbOver } from "./scripted.test-support.ts";

const both = (words: string): Script => ({ tuning: words, held_out: words, cost: 1 });
const BASELINE = both("6*ppp 6*fff");
/** A candidate that gets through its race, so that its whole measurement decides. */
const RACE_WON = { fresh: { "race-01 01": both("12*ppp") } };

test.each([
  ["is level after one repeat", "6*ppp 6*fpp", 1, "rollback_no_gain"],
  ["is lower after one repeat", "12*fpp", 1, "rollback_regression"],
  ["loses its lead in the second", "pfp 5*ppp pfp 5*ffp", 2, "rollback_no_gain"],
  ["loses its lead only in the last", "ppf ppf 4*ppp ppf 5*fff", null, "rollback_no_gain"],
  ["stays ahead", "12*ppp", null, "keep"],
])("a candidate that %s", async (_, words, dropped_after, decision) => {
  expect((await climbOver([BASELINE, both(words)], {}, RACE_WON)).steps).toMatchObject([
    { dropped_after, decision },
  ]);
});

test.each([
  ["changes nothing", "6*ppp 6*fff", "rollback_no_gain"],
  ["mends as many cases as it breaks", "3*fff 6*ppp 3*fff", "rollback_no_gain"],
  ["only breaks a case", "fff 5*ppp 6*fff", "rollback_regression"],
])("a candidate that %s loses its race, and never meets the held-out cases", async (_, tuning, decision) => {
  const { steps, orders } = await climbOver([BASELINE, { tuning, held_out: "12*ppp" }]);
  expect(steps).toMatchObject([{ decision, attempts: 12, measurement: "race-01", held_out: null }]);
  expect(orders).toEqual(["main 00-baseline ×3", "race-01 01"]);
});

test("a close call is decided by a second look at both versions", async () => {
  const [kept, close] = [both("ppf 5*ppp 6*fff"), both("pff 5*ppp 2*pff 4*fff")];
  const withSecond = async (script: Script) =>
    (
      await climbOver(
        [kept, { ...close, tuning: "ppf 5*ppp 2*pff 4*fff" }],
        {},
        { fresh: { ...RACE_WON.fresh, "confirm-01 01": script } },
      )
    ).steps;
  const against = { measurement: "confirm-01", version: "00-baseline" };
  expect(await withSecond(both("9*ppp 3*fff"))).toMatchObject([{ decision: "keep", against }]);
  expect(await withSecond(kept)).toMatchObject([{ decision: "rollback_no_gain", against }]);
});

test("a dropped step's figures and reason are of the repeats up to its drop", async () => {
  expect((await climbOver([BASELINE, both("6*ppp 6*fpp")], {}, RACE_WON)).steps).toMatchObject([
    { repeats: 3, tuning_delta: 0, reason: "dropped after 1 repeat: the tuning rate did not rise" },
  ]);
});

test("an edit that changes nothing is compared on the same seeds as its one repeat", async () => {
  const unchanged = both("6*fpp 6*ppp");
  expect((await climbOver([unchanged, unchanged], {}, RACE_WON)).steps).toMatchObject([
    { dropped_after: 1, decision: "rollback_no_gain", tuning_delta: 0, held_out_delta: 0 },
  ]);
});

test("seeds that were unlucky for the kept version too do not drop a gain", async () => {
  const { steps } = await climbOver([both("6*fpp 6*fff"), both("6*fpp ppp 5*fff")], {}, RACE_WON);
  expect(steps).toMatchObject([{ dropped_after: null, decision: "keep" }]);
});

test("a repeat with many errors neither drops a candidate nor stops the climb", async () => {
  const { steps } = await climbOver([BASELINE, both("2*epp 4*ppp 6*fpp")]);
  expect(steps).toMatchObject([{ dropped_after: null, decision: "keep" }]);
});

test.each([
  ["early_dropping = false", { early_dropping: false }, {}],
  ["the strict rules", { rules: "strict" }, {}],
  ["a cost climb", { objective: "cost" }, {}],
  ["a suite", {}, { fromSuite: true }],
  ["saved results", {}, { canRerun: false }],
] as const)("nothing is dropped with %s", async (_, rules, staging) => {
  const { steps } = await climbOver([BASELINE, both("6*ppp 6*fpp")], rules, staging);
  expect(steps).toMatchObject([{ dropped_after: null, decision: "keep" }]);
});

test("dropping only ever rolls back, and changes nothing of a step that it lets through", async () => {
  const words = fc
    .array(fc.stringMatching(/^[pfc]{3}$/), { minLength: 4, maxLength: 4 })
    .map((all) => all.join(" "));
  const script = fc.record({ tuning: words, held_out: words });
  const property = fc.asyncProperty(script, script, async (kept, candidate) => {
    const [step] = (await climbOver([kept, candidate])).steps;
    const [inFull] = (await climbOver([kept, candidate], { early_dropping: false })).steps;
    // A second look at a close call has its own reason and measurement, and here the same results.
    const { decision, tuning, held_out, guardrails } = inFull!;
    expect(step).toMatchObject(
      step?.dropped_after
        ? { decision: expect.stringMatching(/^rollback_/) }
        : { decision, tuning, held_out, ...(guardrails && { guardrails }) },
    );
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
});
