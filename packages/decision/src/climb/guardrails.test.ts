import { describe, expect, test } from "vitest";
import { rateNoun } from "../figures.ts";
import { cachedTQuantile, wilson } from "../stats/intervals.ts";
import { type ScoredApp, type ScoredSetup, climbApps } from "./scored-app.test-support.ts";
import { fixableFailure } from "./tuning-failures.ts";

const app =
  (overlap: number, isSafe: (...at: Parameters<ScoredApp>) => boolean = () => true): ScoredApp =>
  (...at) => ({ checks: { overlap, tone: overlap, cites: overlap, no_pii: isSafe(...at) } });
const BASE = app(0.2);
const isSealed = (index: number) => index % 4 === 3;

test("a higher score is kept and merged though no attempt passes, and `strict` does not see it", async () => {
  const { steps, final } = await climbApps([BASE, app(0.6)]);
  expect(steps[0]).toMatchObject({ decision: "keep", reason: "both scores rose and no case fell" });
  expect(final).toMatchObject({
    recommendation: "merge",
    headline: { pass_rate: 0.25, score: expect.closeTo(0.7), delta: expect.closeTo(0.3) },
  });
  expect((await climbApps([BASE, app(0.6)], { rules: "strict" })).steps[0]?.decision).toBe(
    "rollback_no_gain",
  );
});

test("a score that happens to equal the pass rate is still called a score", async () => {
  const scoring =
    (overlap: number): ScoredApp =>
    () => ({ checks: { overlap } });
  const { steps, final } = await climbApps([scoring(0), scoring(1)]);
  expect([steps[0]?.reason, rateNoun([final.headline])]).toEqual([
    "both scores rose and no case fell",
    "score",
  ]);
});

test("the bound on a loss of score allows for cases that would fall to 0", async () => {
  const steady =
    (cost: number): ScoredApp =>
    () => ({ checks: { overlap: 0.5 }, cost });
  const { final } = await climbApps([steady(2), steady(1)], { objective: "cost" });
  expect(final.headline.loss_bound).toBeCloseTo(0.5 * wilson(0, 20, cachedTQuantile(0.95, 19))[1], 10);
});

describe("with no setting", () => {
  test("an edit that collapses one check is rolled back at once, however the others rise", async () => {
    const { steps, measured } = await climbApps([BASE, app(0.9, () => false)]);
    expect(steps[0]).toMatchObject({
      decision: "rollback_guardrail",
      reason: expect.stringContaining('the check "no_pii" fell from 100.0% to 0.0%'),
      guardrails: [{ kind: "check", name: "no_pii", status: "breached", max_drop: null }],
    });
    expect(measured).toEqual(["main", "race-01"]);
  });

  test("a collapse that only the sealed cases show blocks the merge", async () => {
    const { steps, final } = await climbApps([BASE, app(0.9, (index) => !isSealed(index))]);
    expect([steps[0]?.decision, final.recommendation]).toEqual(["keep", "do_not_merge_guardrail"]);
  });

  test("a check that an earlier step raised may not fall back to the baseline", async () => {
    const { steps } = await climbApps([app(0.2, () => false), app(0.2), app(0.9, () => false)]);
    expect(steps.map(({ decision }) => decision)).toEqual(["keep", "rollback_guardrail"]);
  });

  const smallTag: ScoredSetup = { repeats: 1, tagOf: (index) => (index < 3 ? "refunds" : null) };
  const passing =
    (passes: (...at: Parameters<ScoredApp>) => boolean): ScoredApp =>
    (...at) => ({ checks: { exact: passes(...at) } });
  const onlyTag = passing((index) => index < 3);

  test("a small tag's collapse counts if a second look agrees, and not otherwise", async () => {
    const real = await climbApps([onlyTag, passing((index) => index >= 3)], {}, smallTag);
    expect(real.steps[0]).toMatchObject({
      decision: "rollback_guardrail",
      reason: 'the tag "refunds" fell from 100.0% to 0.0%; a second look agreed',
    });
    const unlucky = passing((index, _, measurement) => index >= 3 || measurement !== "main");
    expect((await climbApps([onlyTag, unlucky], {}, smallTag)).final.recommendation).toBe("merge");
  });

  test("a review, which cannot look again, calls such a collapse suspect", async () => {
    const { steps } = await climbApps(
      [onlyTag, passing((index) => index >= 3)],
      {},
      { ...smallTag, canRerun: false },
    );
    expect(steps[0]).toMatchObject({
      decision: "keep",
      guardrails: [{ name: "refunds", status: "suspect" }],
    });
  });

  test("a saving may lose up to max_quality_drop of a check, but not trade one check for another", async () => {
    const priced =
      (a: number, b: number, cost: number): ScoredApp =>
      () => ({ checks: { a, b }, cost });
    const decisionOn = async (edit: ScoredApp) =>
      (await climbApps([priced(0.6, 0.6, 2), edit], { objective: "cost" })).steps[0]?.decision;
    expect(await decisionOn(priced(0.57, 0.6, 1))).toBe("keep");
    expect(await decisionOn(priced(0.3, 0.9, 1))).toBe("rollback_guardrail");
  });
});

describe("a stated guardrail", () => {
  const noPii = (max_drop: number) => ({ guardrails: [{ check: "no_pii", max_drop }] });
  const oneLeak = app(0.9, (index) => index !== 4);

  test("at 0 blocks a single new failure, which no default does", async () => {
    expect((await climbApps([BASE, oneLeak])).final.recommendation).toBe("merge");
    expect((await climbApps([BASE, oneLeak], noPii(0))).steps[0]).toMatchObject({
      decision: "rollback_guardrail",
      guardrails: [{ fallen: ["c4"], reason: expect.stringContaining("1 case newly failed: c4") }],
    });
  });

  test("at 0 lets a failure go that fresh attempts do not repeat", async () => {
    const flake = app(
      0.9,
      (index, repeat, measurement) => !(index === 4 && repeat === 1 && measurement === "main"),
    );
    const { steps, final, measured } = await climbApps([BASE, flake], noPii(0));
    expect(steps[0]?.guardrails).toMatchObject([{ status: "held" }]);
    expect(measured).toContain("guard-01");
    expect(final.recommendation).toBe("merge");
  });

  test("at 0 reruns the cases that newly failed, and the rest only if those now pass", async () => {
    const lookAt = async (edit: ScoredApp) => {
      const { steps, measured } = await climbApps([BASE, edit], noPii(0), { repeats: 1 });
      return [steps[0]?.decision, measured];
    };
    expect(await lookAt(oneLeak)).toEqual(["rollback_guardrail", ["main", "guard-01"]]);
    const wandering = app(0.9, (index, _, measurement) => index !== (measurement === "main" ? 4 : 6));
    expect(await lookAt(wandering)).toEqual(["rollback_guardrail", ["main", "guard-01", "guard-01-rest"]]);
  });

  test("cannot be dodged by making the check disappear, or its grader crash", async () => {
    const without: ScoredApp = () => ({ checks: { overlap: 0.9, tone: 0.9, cites: 0.9 } });
    expect((await climbApps([BASE, without], noPii(0))).steps[0]?.decision).toBe("rollback_guardrail");
    const crashing: ScoredApp = (...at) => (at[0] === 4 ? "error" : app(0.9)(...at));
    expect((await climbApps([BASE, crashing], noPii(0))).steps[0]).toMatchObject({
      decision: "rollback_guardrail",
      reason: expect.stringContaining("with its errors counted as failures"),
    });
  });

  test("above 0 needs enough unseen cases to bound the loss, and says so before the first step", async () => {
    const few = await climbApps([BASE, app(0.9)], noPii(0.05));
    expect(few.final).toMatchObject({
      recommendation: "do_not_merge_guardrail",
      guardrails: [{ status: "unproven" }],
    });
    expect((await few.decider.advice()).forecast.join()).toContain("max_drop = 0.05");
    const many = await climbApps([BASE, oneLeak], noPii(0.05), { cases: 120 });
    expect(many.final).toMatchObject({
      recommendation: "merge",
      guardrails: [{ status: "held", cases: 60 }],
    });
  });

  test("replaces the default, so that max_drop = 1 lets a check go", async () => {
    expect((await climbApps([BASE, app(0.9, () => false)], noPii(1))).final.recommendation).toBe("merge");
  });

  test("on cost uses the metered cost, whatever the edit reports", async () => {
    const costing =
      (overlap: number, cost: number, metrics = {}): ScoredApp =>
      () => ({ checks: { overlap }, cost, metrics });
    const rules = { guardrails: [{ metric: "cost_usd", direction: "min" as const, max_drop: 0.5 }] };
    const verdictOn = async (edit: ScoredApp) =>
      (await climbApps([costing(0.2, 1), edit], rules)).final.recommendation;
    expect(await verdictOn(costing(0.9, 1.4))).toBe("merge");
    expect(await verdictOn(costing(0.9, 2, { cost_usd: 0 }))).toBe("no_change_kept");
  });

  test("on a check that never appears is an error that lists those that do", async () => {
    await expect(climbApps([BASE], { guardrails: [{ check: "no-pii" }] })).rejects.toThrow(
      'A guardrail is on the check "no-pii", which no attempt has. The checks are cites, no_pii, overlap, tone.',
    );
  });

  test("is refused under `strict`", async () => {
    await expect(climbApps([BASE], { ...noPii(0), rules: "strict" })).rejects.toThrow(/takes no guardrails/);
  });
});

describe("a metric as the objective", () => {
  const rules = { objective: { metric: "wer", direction: "min" as const } };
  const wer =
    (factor: number, ok = true): ScoredApp =>
    (index) => ({ checks: { ok }, metrics: { wer: factor * (index + 1) } });

  test.each([1e-12, 1, 1e30])("is climbed in its direction, at a scale of %d", async (scale) => {
    const { steps, final } = await climbApps([wer(scale), wer(2 * scale), wer(scale / 2)], rules);
    expect(steps.map(({ decision }) => decision)).toEqual(["rollback_regression", "keep"]);
    expect(final).toMatchObject({
      recommendation: "merge",
      reason: expect.stringContaining("sealed wer improved"),
    });
    expect(final.objective!.delta / scale).toBeCloseTo(-11);
  });

  test("gains nothing from crashing on the worst cases, or from leaving the metric out there", async () => {
    const dodges: ScoredApp[] = [
      (...at) => (at[0] > 20 ? "crashed" : wer(1)(...at)),
      (...at) => (at[0] > 20 ? { checks: { ok: true } } : wer(1)(...at)),
    ];
    const { steps } = await climbApps([wer(1), ...dodges], rules);
    expect(steps.map(({ decision, objective }) => [decision, objective?.tuning.delta])).toEqual([
      ["rollback_no_gain", 0],
      ["rollback_no_gain", 0],
    ]);
  });

  test("may not be bought with the score", async () => {
    expect((await climbApps([wer(1), wer(0.5, false)], rules)).steps[0]).toMatchObject({
      decision: "rollback_guardrail",
      guardrails: [{ name: "score" }],
    });
  });

  test("shows the proposer the worse half of the tuning cases, though they pass", async () => {
    const { decider } = await climbApps([wer(1)], rules, { cases: 8 });
    const failures = [];
    for await (const item of decider.tuningCases()) failures.push(fixableFailure(item));
    expect(failures).toMatchObject([
      null,
      null,
      { category: "low_score", metrics: { wer: 5 } },
      { case_id: "c6" },
    ]);
  });
});
