import type { VariantComparison, VariantSummary } from "@evalfarm/protocol";
import { expect, test } from "vitest";
import { noVerdict, sweepVerdict } from "./verdicts.ts";

const variants = Object.entries({ a: 0.5, b: 0.9, c: 0.7, d: null }).map(
  ([name, pass_rate]) =>
    ({ name, pass_rate, cases: 40, interval_95: pass_rate && [0.4, 0.95] }) as VariantSummary,
);
const LEAD = "b has the highest pass rate, 90.0% (95% interval 40.0% to 95.0%) on 40 cases";

test.for([
  [["a b better", "b c worse"], "good", ", and beats every other variant beyond noise."],
  [["a b better", "a c better"], "good", ", and beats a beyond noise."],
  [["a b better", "b c within_noise"], "plain", ", but is within noise of c."],
  [["a c better"], "plain", "."],
] as const)("a sweep's verdict claims only what %j shows", ([pairs, tone, ending]) => {
  const comparisons = pairs.map((pair) => {
    const [baseline_variant, variant, verdict] = pair.split(" ");
    return { baseline_variant, variant, verdict } as VariantComparison;
  });
  expect(sweepVerdict(variants.slice(0, 3), comparisons)).toEqual({ tone, sentence: LEAD + ending });
});

test("with nothing assessed, no rate is given", () => {
  const unassessed = variants.slice(3);
  expect(sweepVerdict(unassessed, []).sentence).toBe("There is no pass rate, as no attempt was assessed.");
  expect(noVerdict("the run failed").sentence).toBe("No verdict yet, as the run failed.");
});

test("a rate with attempts left out comes with its range, and leads only if it does at the low end too", () => {
  const withRange = (low: number): VariantSummary[] =>
    variants
      .slice(1, 3)
      .map((variant) =>
        variant.name === "b"
          ? { ...variant, left_out: { attempts: 4, of: 40, range: [low, 0.91] } }
          : variant,
      );
  expect(sweepVerdict(withRange(0.81), []).sentence).toBe(
    "b has the highest pass rate, 90.0% (95% interval 40.0% to 95.0%; 81.0% to 91.0% with the 4 of 40 attempts left out) on 40 cases.",
  );
  expect(sweepVerdict(withRange(0.6), []).sentence).toMatch(/^Which variant is best depends on /);
});
