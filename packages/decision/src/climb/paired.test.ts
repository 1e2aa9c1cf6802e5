import { describe, expect, test } from "vitest";
import { type Script, climbOver } from "./scripted.test-support.ts";

const COST = { objective: "cost" } as const;
const version = (tuning: string, held_out: string, cost?: Script["cost"]): Script => ({
  tuning,
  held_out,
  cost,
});

describe("a step on quality", () => {
  const baseline = version("6*pp 6*ff", "6*pp 6*ff");

  test.each([
    ["both rise and no case falls", "7*pp 5*ff", "7*pp 5*ff", "keep"],
    ["both rise, and 8 rises outweigh a fall", "pf 9*pp 2*ff", "10*pp 2*ff", "keep"],
    ["both rise, but 3 rises do not outweigh a fall", "ff 7*pp 4*ff", "7*pp 5*ff", "rollback_no_gain"],
    ["only tuning rises", "12*pp", "6*pp 6*ff", "rollback_overfit"],
    ["tuning rises, and held-out falls within noise", "12*pp", "2*ff 5*pp 5*ff", "rollback_overfit"],
    ["only held-out rises", "6*pp 6*ff", "12*pp", "rollback_no_gain"],
    ["held-out falls while none of its cases rises", "12*pp", "pf 5*pp 6*ff", "rollback_regression"],
    ["tuning falls beyond noise though a case rises", "6*ff pf 5*ff", "12*pp", "rollback_regression"],
  ])("where %s", async (_, tuning, heldOut, decision) => {
    const { decisions } = await climbOver([baseline, version(tuning, heldOut)], { early_dropping: false });
    expect(decisions).toEqual([decision]);
  });

  test("over 10% of errors in a split give no verdict, and skipped tests are not errors", async () => {
    await expect(climbOver([baseline, version("12*pp", "10*pp 2*ee")])).rejects.toThrow(
      "4 of 24 attempts of the held-out cases (step 1) ended in error",
    );
    const skipping = [version("ff 5*ss", "ff 5*ss"), version("pp 5*ss", "pp 5*ss")] as const;
    expect((await climbOver(skipping, {}, { fromSuite: true })).decisions).toEqual(["keep"]);
    await expect(climbOver([version("ff", "ss")])).rejects.toThrow("were skipped");
  });
});

describe("fresh measurements", () => {
  const lucky = [
    version("pf 5*ff", "6*ff"),
    version("6*pp", "6*pp"),
    version("4*pp 2*ff", "4*pp 2*ff"),
  ] as const;

  test("the next step is compared with a fresh measurement of the kept version, under the same new seeds", async () => {
    const { decisions, orders } = await climbOver(
      lucky,
      {},
      { fresh: { "after-01 01": version("pp 5*ff", "pp 5*ff") } },
    );
    expect(decisions).toEqual(["keep", "keep"]);
    expect(orders).toEqual([
      "main 00-baseline ×3",
      "race-01 01",
      "main 01 ×3",
      "after-01 01 ×3",
      "race-02 02",
      "after-01 02 ×3",
      "final-02 00-baseline+02 ×4",
    ]);
  });

  test("nothing is remeasured if no case has ever varied", async () => {
    const { orders } = await climbOver([version("6*ff", "6*ff"), lucky[1], lucky[2]]);
    expect(orders).toEqual([
      "main 00-baseline ×3",
      "race-01 01",
      "main 01 ×3",
      "race-02 02",
      "final-01 00-baseline+01 ×3",
    ]);
  });

  test("a single attempt per case does not prove that the app is deterministic", async () => {
    const { orders } = await climbOver([version("f", "f"), version("p", "p"), version("p", "p")]);
    expect(orders).toContain("after-01 01 ×3");
  });
});

describe("the regression suite", () => {
  const versions = [version("PP 8*ff", "8*ff"), version("pf 8*pp", "8*pp")] as const;

  test("a break that shows again is rolled back, whatever else was gained", async () => {
    const { steps, orders } = await climbOver(versions);
    expect(steps).toMatchObject([
      { decision: "rollback_regression", reason: expect.stringContaining("tuning0") },
    ]);
    expect(orders).toContain("recheck-01 01 ×3");
  });

  test("a break that does not recur is treated as noise", async () => {
    const passing = version("9*pp", "8*pp");
    const { decisions, final } = await climbOver(
      versions,
      {},
      { fresh: { "recheck-01 01": passing, "final-01 01": passing } },
    );
    expect([decisions, final.recommendation]).toEqual([["keep"], "merge"]);
  });

  test("a case stays protected after an unlucky attempt of the kept version", async () => {
    const fresh = { "recheck-01 01": version("pp", "pp") };
    const { decisions } = await climbOver(
      [version("PP 16*ff", "16*ff"), version("pf 8*pp 8*ff", "8*pp 8*ff"), version("ff 16*pp", "16*pp")],
      {},
      { fresh },
    );
    expect(decisions).toEqual(["keep", "rollback_regression"]);
  });

  test("a broken sealed regression case blocks the merge", async () => {
    const { final } = await climbOver([
      { tuning: "ff", held_out: "ff", sealed: "PP 20*ff" },
      { tuning: "pp", held_out: "pp", sealed: "ff 20*pp" },
    ]);
    expect(final).toMatchObject({
      recommendation: "do_not_merge_regression_suite",
      reason: expect.stringContaining("sealed0"),
    });
  });
});

describe("the final test on quality", () => {
  const finalWith = async (sealed: string, held_out = "pp 8*ff") =>
    (
      await climbOver([
        { tuning: "9*ff", held_out: "9*ff", sealed: "2*pp 18*ff" },
        { tuning: "9*pp", held_out, sealed },
      ])
    ).final;

  test("rests on the sealed cases", async () => {
    expect(await finalWith("7*pp 13*ff")).toMatchObject({
      recommendation: "merge",
      headline: {
        splits: ["sealed"],
        measurement: "final-01",
        cases: 20,
        delta: expect.closeTo(0.25),
        p_rise: 1 / 32,
      },
      caveats: [],
    });
    expect((await finalWith("2*pp 18*ff")).recommendation).toBe("do_not_merge_within_noise");
    expect((await finalWith("pp 19*ff")).recommendation).toBe("do_not_merge_regression");
  });

  test("adds the held-out cases to a sealed gain that falls short, and never to one that is lacking", async () => {
    expect(await finalWith("6*pp 14*ff", "9*pp")).toMatchObject({
      recommendation: "merge",
      headline: { splits: ["held_out", "sealed"], cases: 29 },
      // The one keep revealed one bit, which halves what the sealed cases left of 0.05.
      looks: [{ level: 0.032, p_rise: 1 / 16 }, { level: expect.closeTo(0.009, 9) }],
      caveats: [expect.stringContaining("took part in choosing")],
    });
    expect(await finalWith("3*pp 17*ff", "9*pp")).toMatchObject({
      recommendation: "do_not_merge_within_noise",
      looks: [{ splits: ["sealed"] }],
    });
  });

  test("when within noise, names a number of cases that is enough to decide", async () => {
    const { recommendation, reason, to_settle } = await finalWith("6*pp 14*ff");
    expect(recommendation).toBe("do_not_merge_within_noise");
    expect(to_settle).toEqual({ cases: 31, repeats_factor: null, max_quality_drop: null });
    expect(reason).toContain("about 31 sealed cases");
    const larger = await climbOver([
      { tuning: "ff", held_out: "ff", sealed: "31*ff" },
      { tuning: "pp", held_out: "pp", sealed: "6*pp 25*ff" },
    ]);
    expect(larger.final.recommendation).toBe("merge");
  });

  test("suggests more repeats if the variance is within cases", async () => {
    const { final } = await climbOver(
      [version("ff", "8*pff 6*ppf"), version("pp", "8*ppf 3*ppf 3*pff")],
      {},
      { fresh: { "main 01": version("pp", "14*ppp") } },
    );
    expect(final.to_settle).toMatchObject({ cases: expect.any(Number), repeats_factor: expect.any(Number) });
  });

  test("rejects a gain that was luck", async () => {
    const baseline = version("8*pf", "8*pf");
    const { decisions, final } = await climbOver(
      [baseline, version("8*pp", "8*pp")],
      {},
      { fresh: { "final-01 01": baseline } },
    );
    expect([decisions, final.recommendation, final.headline.delta]).toEqual([
      ["keep"],
      "do_not_merge_within_noise",
      0,
    ]);
    expect(final.caveats).toEqual([expect.stringContaining("took part in choosing")]);
  });

  test("does not run the sealed cases if nothing was kept", async () => {
    const same = { tuning: "ff", held_out: "ff", sealed: "ff" };
    const { final, orders } = await climbOver([same, same]);
    expect([final.recommendation, final.sealed, orders.length]).toEqual(["no_change_kept", null, 2]);
  });
});

describe("a climb on cost", () => {
  const baseline = version("30*pp 10*ff", "30*pp 10*ff", 1);

  test.each([
    ["it halves", "30*pp 10*ff", "30*pp 10*ff", 0.5, "keep"],
    ["it halves, and only tuning rises", "40*pp", "30*pp 10*ff", 0.5, "keep"],
    ["it halves, and held-out falls by the margin", "30*pp 10*ff", "28*pp 12*ff", 0.5, "keep"],
    ["it halves, and held-out falls by more", "30*pp 10*ff", "27*pp 13*ff", 0.5, "rollback_regression"],
    [
      "it falls within noise",
      "30*pp 10*ff",
      "30*pp 10*ff",
      (index: number) => (index % 2 ? 0.5 : 1.45),
      "rollback_no_gain",
    ],
    ["both rates rise at the same cost", "31*pp 9*ff", "31*pp 9*ff", 1, "keep"],
    ["both rates rise above the baseline's cost", "31*pp 9*ff", "31*pp 9*ff", 1.01, "rollback_no_gain"],
    ["only tuning rises at the same cost", "31*pp 9*ff", "30*pp 10*ff", 1, "rollback_overfit"],
  ])("where %s", async (_, tuning, heldOut, cost, decision) => {
    expect((await climbOver([baseline, version(tuning, heldOut, cost)], COST)).decisions).toEqual([decision]);
  });

  test.each([
    [0.55, "keep"],
    [0.56, "rollback_no_gain"],
  ])("better answers at %d after a saving to 0.5 are a %s", async (cost, decision) => {
    const { decisions } = await climbOver(
      [baseline, { ...baseline, cost: 0.5 }, version("40*pp", "40*pp", cost)],
      COST,
    );
    expect(decisions).toEqual(["keep", decision]);
  });

  test("small losses cannot add up", async () => {
    const steps = [version("30*pp 10*ff", "28*pp 12*ff", 0.8), version("30*pp 10*ff", "26*pp 14*ff", 0.6)];
    expect((await climbOver([baseline, ...steps], COST)).decisions).toEqual(["keep", "rollback_regression"]);
  });

  test("a saving that seems worse by chance is measured again", async () => {
    const unlucky = version("30*pp 10*ff", "6*pf 24*pp 10*ff", 0.5);
    expect((await climbOver([baseline, unlucky], COST)).decisions).toEqual(["rollback_regression"]);
    const fresh = { "confirm-01 01": { ...baseline, cost: 0.5 } };
    expect((await climbOver([baseline, unlucky], COST, { fresh })).decisions).toEqual(["keep"]);
    expect((await climbOver([baseline, unlucky], COST, { fresh, canRerun: false })).decisions).toEqual([
      "rollback_regression",
    ]);
  });

  const halved = (held_out: string, sealed?: string) =>
    [
      { tuning: "8*pp", held_out, sealed, cost: 1 },
      { tuning: "8*pp", held_out, sealed, cost: 0.5 },
    ] as const;

  test("no change on 14 cases does not bound the loss, and the suggested margin gives a merge", async () => {
    const { final } = await climbOver(halved("14*pp"), COST);
    expect(final).toMatchObject({
      recommendation: "do_not_merge_within_noise",
      to_settle: { cases: 54, max_quality_drop: 0.182 },
    });
    expect(
      (await climbOver(halved("14*pp"), { ...COST, max_quality_drop: 0.182 })).final.recommendation,
    ).toBe("merge_cost");
    expect((await climbOver(halved("54*pp"), COST)).final.recommendation).toBe("merge_cost");
    expect((await climbOver(halved("33*pp"), COST)).final.recommendation).toBe("do_not_merge_within_noise");
  });

  test("the bound takes held-out and sealed cases together", async () => {
    const { final } = await climbOver(halved("30*pp", "30*pp"), { objective: "latency" });
    expect(final).toMatchObject({
      recommendation: "merge_latency",
      headline: { cases: 60, splits: ["held_out", "sealed"] },
      cost: { metric: "duration", ratio: 0.5 },
    });
  });

  test.each([
    ["misses max_cost_ratio", { held_out: "60*pp", cost: 0.5 }, 0.4, "do_not_merge_cost"],
    [
      "is gone when remeasured",
      { held_out: "60*pp", cost: (index: number) => (index % 2 ? 0.5 : 1.45) },
      1,
      "do_not_merge_cost",
    ],
    ["costs quality when remeasured", { held_out: "50*pp 10*ff", cost: 0.5 }, 1, "do_not_merge_regression"],
  ])("a saving that %s is not merged", async (_, again, max_cost_ratio, recommendation) => {
    const { final } = await climbOver(
      halved("60*pp"),
      { ...COST, max_cost_ratio },
      { fresh: { "final-01 01": again } },
    );
    expect(final.recommendation).toBe(recommendation);
  });
});

describe("the noise check", () => {
  const adviceOn = async (...args: Parameters<typeof climbOver>) =>
    (await climbOver(...args)).advice.join("\n");

  test("the resolvable change comes from the variance within cases, and is at least one case", async () => {
    // Each case has a variance of 1/2 over two attempts: 1.96 × √(2 × 1/4 / 50).
    const advice = await adviceOn([version("50*pf", "5*pp 5*ff")], { min_effect: 0.05 });
    expect(advice).toContain(
      "resolvable change 19.6%, min_effect 5.0%, which takes 769 cases or 16× the repeats",
    );
    expect(advice).toMatch(/resolvable change 10.0%, min_effect 5.0%, which takes 20 cases$/);
  });

  test.each([
    ["too few cases can rise", version("9*ff", "4*ff 9*pp"), {}, "about 4 of its 13 held-out cases can"],
    [
      "min_effect is out of reach",
      version("20*pf", "20*pf"),
      { min_effect: 0.05 },
      "could well miss a gain of 5.0%",
    ],
    [
      "a loss cannot be bounded",
      version("9*pp", "14*pp", 1),
      COST,
      "about 54 unseen cases, or max_quality_drop = 0.182",
    ],
    ["there are no repeats", version("9*f", "9*f"), {}, "the noise is unknown"],
  ])("warns where %s", async (_, baseline, rules, warning) => {
    expect(await adviceOn([baseline], rules)).toContain(warning);
  });

  test.each([
    [version("9*ff", "5*ff pp"), {}],
    [version("9*pp", "60*pp", 1), COST],
  ])("does not warn if a merge is achievable", async (baseline, rules) => {
    expect((await climbOver([baseline], rules)).advice).toHaveLength(2);
  });

  test("a stall is below noise only where the headroom is", async () => {
    const stallOn = async (script: Script) => (await climbOver([script, script, script])).steps[1]!.stall;
    expect(await stallOn(version("29*pp ff", "pp"))).toMatchObject({ headroom_below_noise: false });
    expect(await stallOn(version("29*pp pf", "pp"))).toMatchObject({
      headroom_below_noise: true,
      categories: { variable: 1 },
    });
  });
});
