import type { Checks } from "@evalfarm/protocol";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { type Script, attemptOf, attemptsOf, casesOf, climbOver } from "../climb/scripted.test-support.ts";
import { reportOnSweep, sweepHealthCheck } from "../sweep.ts";
import { changeBetween, pairUp } from "./comparison.ts";
import { rateOf } from "./rates.ts";
import { tallyCase } from "./tally.ts";

function measure(script: Script) {
  const attempts = attemptsOf(script);
  return casesOf(script).map((item) => tallyCase(item, attempts.get(item.id) ?? []));
}

function graded(...attempts: Record<string, boolean | null>[]) {
  const outcomes = attempts.map((passes) => {
    const checks: Checks = Object.fromEntries(Object.entries(passes).map(([name, pass]) => [name, { pass }]));
    return { ...attemptOf("a", "p"), checks };
  });
  return [tallyCase({ id: "a" }, outcomes)];
}

describe("counting errors as failures", () => {
  test.for([
    ["ppp", "ppe", 2 / 3],
    ["fff", "eee", 0],
    ["ppp", "pce", 1 / 3],
    ["ppp", "pss", 1 / 3],
    ["pps", "pps", 1],
    ["eee", "ppe", undefined],
  ] as const)("after %s, %s scores %d", ([before, after, score]) => {
    const [pair] = pairUp(measure({ tuning: before }), measure({ tuning: after }), "failed");
    expect(pair?.after.score).toBe(score);
  });

  test("an unassessed check fails only if the other side assessed it", () => {
    const after = graded({ format: true, facts: null, tone: null });
    const [pair] = pairUp(graded({ format: true, facts: false, tone: null }), after, "failed");
    expect(pair?.after.score).toBe(1 / 2);
    expect(rateOf(after)).toMatchObject({
      pass_rate: 1,
      left_out: { attempts: 1, of: 1, range: [1 / 3, 1] },
    });
  });
});

describe("a rate's range", () => {
  test("is absent where nothing was left out", () => {
    expect(rateOf(measure({ tuning: "pf pc" }))).not.toHaveProperty("left_out");
  });

  test("ends at the rates had every error failed, and had every error passed", () => {
    const word = fc.string({ unit: fc.constantFrom("p", "f", "c", "e"), minLength: 1, maxLength: 4 });
    const property = fc.property(fc.array(word, { maxLength: 8 }), (words) => {
      const tuning = [...words, "pe"].join(" ");
      const ends = ["f", "p"].map((letter) => rateOf(measure({ tuning: tuning.replaceAll("e", letter) })));
      expect(rateOf(measure({ tuning })).left_out?.range).toEqual(
        ends.map(({ pass_rate }) => expect.closeTo(pass_rate ?? NaN, 10)),
      );
    });
    fc.assert(property, { seed: 1 });
  });

  test("of a change covers the cases that could not be paired", () => {
    const change = changeBetween(measure({ tuning: "4*p" }), measure({ tuning: "3*p e" }));
    expect(change).toMatchObject({ cases: 3, left_out: { attempts: 1, of: 4, range: [0.75, 1] } });
    expect(change.baseline).not.toHaveProperty("left_out");
  });
});

describe("a climb", () => {
  const baseline = { tuning: "2*f 18*p", held_out: "2*f 18*p", sealed: "6*f 74*p" };
  const fixed = { tuning: "20*p", held_out: "20*p", sealed: "80*p" };

  test.for([true, false])(
    "does not merge a gain that depends on leaving errors out (canRerun: %s)",
    async (canRerun) => {
      const { decisions, final } = await climbOver(
        [baseline, { ...fixed, sealed: "73*p 7*e" }],
        {},
        { canRerun },
      );
      expect(decisions).toEqual(["keep"]);
      expect(final).toMatchObject({
        recommendation: "do_not_merge_within_noise",
        reason: expect.stringMatching(/^with its errors counted as failures, /),
        headline: { pass_rate: 1, left_out: { attempts: 7, range: [73 / 80, 1] } },
      });
    },
  );

  test("merges a gain that holds either way", async () => {
    const { final } = await climbOver([baseline, { ...fixed, sealed: "5*p e 74*p" }]);
    expect(final.recommendation).toBe("merge");
  });

  test("does not keep a step whose gain depends on leaving errors out, except under the strict rules", async () => {
    const scripts = [baseline, { ...fixed, held_out: "18*p 2*e" }] as const;
    expect((await climbOver(scripts)).decisions).toEqual(["rollback_overfit"]);
    expect((await climbOver(scripts, { rules: "strict" })).decisions).toEqual(["keep"]);
  });

  test.for(["cost", "latency"] as const)(
    "does not keep a %s saving whose loss is hidden by errors",
    async (objective) => {
      const cheap = { ...fixed, held_out: "18*p 2*e", cost: 1 };
      const { decisions } = await climbOver([{ ...fixed, cost: 2 }, cheap], { objective });
      expect(decisions).toEqual(["rollback_regression"]);
    },
  );

  test("does not merge a saving whose loss of quality is hidden by errors in the sealed cases", async () => {
    const cheap = { ...fixed, sealed: "72*p 8*e", cost: 1 };
    const { final } = await climbOver([{ ...fixed, cost: 2 }, cheap], { objective: "cost" });
    expect(final.recommendation).toBe("do_not_merge_regression");
  });

  test.for([
    ["e", "rollback_regression"],
    ["p", "keep"],
  ])("runs a regression case that errs again, and on %s gives %s", async ([again, decision]) => {
    const scripts = [
      { ...baseline, tuning: "P 6*f 13*p" },
      { ...fixed, tuning: "e 19*p" },
    ] as const;
    const fresh = { "recheck-01-errors 01": { tuning: again }, "final-01 01": fixed };
    expect((await climbOver(scripts, {}, { fresh })).decisions).toEqual([decision]);
  });
});

describe("a sweep", () => {
  function compared(scripts: [string, string], rulesVersion?: number) {
    const healthCheck = sweepHealthCheck(
      ["a", "b"].map((name) => ({ name, values: {} })),
      null,
    );
    const attempts = scripts.map((tuning) => attemptsOf({ tuning }));
    for (const item of casesOf({ tuning: scripts[0] })) {
      healthCheck.add(
        item,
        attempts.map((byCase) => byCase.get(item.id) ?? []),
      );
    }
    return reportOnSweep(healthCheck, rulesVersion).comparisons[0];
  }
  const [honest, erring] = ["7*f 93*p", "92*p 8*e"];

  test("does not rank variants by a difference that depends on the leader's errors", () => {
    const undecided = { verdict: "within_noise", rests_on_left_out: true };
    expect(compared([honest, erring])).toMatchObject(undecided);
    expect(compared([erring, honest])).toMatchObject(undecided);
  });

  test("keeps a ranking that errors cannot change", () => {
    expect(compared(["20*f 80*p", "98*p 2*e"])?.verdict).toBe("better");
    expect(compared(["100*p", "7*f 85*p 8*e"])?.verdict).toBe("worse");
  });

  test("from the first release is decided by that release's rules", () => {
    expect(compared([honest, erring], 1)?.verdict).toBe("better");
  });
});
