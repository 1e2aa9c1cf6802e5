import { expect, test } from "vitest";
import { attemptsOf, casesOf } from "./climb/scripted.test-support.ts";
import { reportOnSweep, sweepHealthCheck } from "./sweep.ts";

function sweepOver(variants: [values: Record<string, string>, words: string][]) {
  const healthCheck = sweepHealthCheck(
    variants.map(([values]) => ({ name: Object.values(values).join("-"), values })),
    null,
  );
  const attempts = variants.map(([, tuning]) => attemptsOf({ tuning }));
  for (const item of casesOf({ tuning: variants[0]![1] })) {
    healthCheck.add(
      item,
      attempts.map((byCase) => byCase.get(item.id)!),
    );
  }
  return reportOnSweep(healthCheck);
}

test("every pair of variants is compared, with a correction for multiple comparisons", () => {
  const variants: Parameters<typeof sweepOver>[0] = [
    [{ prompt: "a" }, "20*f"],
    [{ prompt: "b" }, "6*p 14*f"],
    [{ prompt: "c" }, "12*p 8*f"],
  ];
  expect(sweepOver(variants.slice(0, 2)).comparisons).toMatchObject([
    { p_adjusted: 2 / 64, verdict: "better" },
  ]);
  expect(sweepOver(variants.toReversed()).comparisons).toMatchObject([
    { baseline_variant: "c", variant: "b", p_value: 2 / 64, p_adjusted: 4 / 64, verdict: "within_noise" },
    { baseline_variant: "c", variant: "a", p_adjusted: 6 / 4096, verdict: "worse" },
    { baseline_variant: "b", variant: "a", p_adjusted: 4 / 64, verdict: "within_noise" },
  ]);
});

test("above ten variants each is compared with the first only, and one with too many errors with none", () => {
  const many = Array.from({ length: 12 }, (_, index): [Record<string, string>, string] => [
    { n: `${index}` },
    index === 5 ? "p e" : "p f",
  ]);
  expect(
    sweepOver(many)
      .comparisons.map(({ baseline_variant, variant }) => `${baseline_variant}:${variant}`)
      .join(" "),
  ).toBe("0:1 0:2 0:3 0:4 0:6 0:7 0:8 0:9 0:10 0:11");
});

test("a later model is expected to be stronger, and a later prompt is not", () => {
  const inversions = (key: string) =>
    sweepOver([
      [{ [key]: "one", style: "x" }, "10*p"],
      [{ [key]: "one", style: "y" }, "10*f"],
      [{ [key]: "two", style: "x" }, "10*f"],
      [{ [key]: "two", style: "y" }, "10*f"],
    ]).findings.filter((finding) => finding.id === "capability_inversion");
  expect(inversions("model")).toMatchObject([
    { severity: "warning", message: expect.stringMatching(/two-x.*one-x/) },
  ]);
  expect(inversions("prompt")).toEqual([]);
});
