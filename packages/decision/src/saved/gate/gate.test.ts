import { type Case, THREW, diffOptionsSchema } from "@evalfarm/protocol";
import { describe, expect, test } from "vitest";
import { attemptOf, attemptsOf, casesOf } from "../../climb/scripted.test-support.ts";
import { diffResults, diffVariants } from "../diff.ts";
import { matchVariants } from "../match-variants.ts";
import type { Annotations, SavedResult } from "../saved-results.ts";
import { barnardTest, binomialTail } from "./exact-tests.ts";

const NO_NOTES: Annotations = { split: null, manifest: null, exclude: [] };
const PAIRED = diffOptionsSchema.parse({});

type Make = (words: string) => SavedResult;

/** Upper-case words are regression cases. */
const model: Make = (tuning) => ({
  name: "result",
  format: "inspect",
  fromSuite: true,
  incomplete: null,
  cases: casesOf({ tuning }),
  attempts: attemptsOf({ tuning }),
});
const suite: Make = (words) => ({ ...model(words), format: "junit" });
const app: Make = (words) => ({ ...model(words), format: "evalfarm", fromSuite: false });

/** Each word is one test's tries, of which a runner reports the last. */
const rerun: Make = (words) => {
  const whole = suite(words);
  const attempts = [...whole.attempts].map(([id, tries]) => {
    const last = tries.at(-1)!;
    const checks = { exact: { pass: last.status === "passed", failed_tries: tries.length - 1 } };
    return [id, [{ ...last, checks }]] as [string, typeof tries];
  });
  return { ...whole, attempts: new Map(attempts) };
};

function withCases(result: SavedResult, change: (item: Case, index: number) => Partial<Case>): SavedResult {
  const cases = result.cases.map((item, index) => ({ ...item, ...change(item, index) }));
  const attempts = [...result.attempts.values()];
  return { ...result, cases, attempts: new Map(cases.map(({ id }, index) => [id, attempts[index]!])) };
}

const diff = (before: SavedResult, after: SavedResult) => diffResults(before, after, NO_NOTES, PAIRED);

describe.each<[string, Make, [what: string, before: string, after: string, passes: boolean][]]>([
  [
    "a test suite run once",
    suite,
    [
      ["a fix", "f 9*p", "10*p", true],
      ["a break beside nine fixes", "p 9*f", "f 9*p", false],
      ["a skip beside a fix", "p f 8*p", "s 9*p", false],
      ["a fixture's error beside a fix", "p f 8*p", "e 9*p", false],
      ["a passing test that is gone", "f 9*p", "9*p", false],
      ["a failing test that is gone", "9*p f", "9*p", true],
      ["a failing test that is now skipped", "f 9*p", "s 9*p", true],
      ["a new test that fails", "9*p", "9*p f", true],
      ["most tests in error on both sides", "6*e 2*p", "6*e 2*p", true],
      ["a break beside tests in error on both sides", "6*e 2*p", "6*e p f", false],
      ["a break in one of three tests that share a name", "ppp 9*p", "ppf 9*p", false],
      ["a skip in one of two tests that share a name", "pp 9*p", "ps 9*p", false],
      ["a retry that passes, in one of two tests that share a name", "pp 9*p", "fpp 9*p", true],
      ["a fixed fixture", "4*e 4*p", "8*p", true],
    ],
  ],
  [
    "a flaky test suite",
    suite,
    [
      ["a flaky test's bad day", "ppppf 9*ppppp", "pffff 9*ppppp", true],
      ["a flake in the current result alone", "10*ppp", "pff 9*ppp", true],
      ["a flake in the baseline alone", "ppf 9*ppp", "fff 9*ppp", true],
      ["a break beside a flake", "ppf 9*ppp", "pff fff 8*ppp", false],
      ["always to never among many flakes", "9*ppf ppp", "9*ppf fff", true],
      ["a fall from ten passes to one", "pf pppppppppp", "pf pfffffffff", false],
      ["a skip beside flakes", "9*pf pp", "9*pf ss", false],
      ["a deletion beside flakes", "9*pf pp", "9*pf", false],
      ["a fixture that errs once", "10*ppp", "ppe 9*ppp", true],
      ["a regression case's one flake", "PPP 9*ppf", "PPF 9*ppf", true],
      ["a regression case that never passes", "PPP 9*ppf", "FFF 9*ppf", false],
    ],
  ],
  [
    "a runner that tries failures again",
    rerun,
    [
      ["a pass at the third try", "10*p", "ffp 9*p", true],
      ["a known flake that fails every try", "fp 9*p", "fff 9*p", true],
      ["a break", "10*p", "fff 9*p", false],
      ["a break beside a flake", "fp 9*p", "fp fff 8*p", false],
      ["a loss beside two flakes", "fp fp p", "p p fff", true],
      ["a break with four retries, beside two flakes", "fp fp p", "p p fffff", false],
      ["a break beside many flakes whose first retry passes", "20*fp 21*p", "20*p 20*fp fff", false],
      ["a break that was not tried again, beside flakes", "8*ffp p", "8*ffp f", false],
      ["a loss among many tests whose retries fail", "8*ffp p", "8*ffp fff", true],
      ["many tests that turn flaky", "10*p", "8*fp 2*p", false],
    ],
  ],
  [
    "a model",
    model,
    [
      ["repeats that agree, with a break beside fixes", "pp 9*ff", "ff 9*pp", false],
      ["three falls and no rise, sampled once", "20*p", "3*f 17*p", true],
      ["five falls, sampled once", "20*p", "5*f 15*p", false],
      ["six passes that are now errors", "80*p", "6*e 74*p", false],
      ["as many errors as before, on other cases", "7*e 73*p", "73*p 7*e", true],
      ["a case that is gone, sampled once", "20*p", "19*p", true],
      ["a regression case that is gone, sampled once", "19*p P", "19*p", false],
      ["one of eight in error on both sides", "e 7*p", "e 7*p", true],
      ["a case that always passed and now always errs", "ppf 19*ppp", "ppf eee 18*ppp", false],
    ],
  ],
  [
    "an app that called no model, run once",
    app,
    [
      ["a fall while nothing rose", "10*p", "f 9*p", false],
      ["a crash while nothing rose", "10*p", "c 9*p", false],
      ["a break beside a fix", "f 9*p", "p f 8*p", false],
      ["two breaks beside eight fixes", "2*p 8*f", "2*f 8*p", false],
      ["three breaks beside two fixes", "3*p 2*f 5*p", "3*f 7*p", false],
      ["three flips each way, as sampling gives", "3*p 3*f 4*p", "3*f 7*p", true],
    ],
  ],
])("the gate on %s", (_, make, rows) => {
  test.each(rows)("%s", (_what, before, after, passes) => {
    expect(diff(make(before), make(after)).gate_passed).toBe(passes);
  });
});

test("the p-values are exact", () => {
  expect(binomialTail(3, 4, 0.5)).toBeCloseTo(5 / 16, 12);
  expect(binomialTail(50_000, 100_000, 0.5)).toBeCloseTo(0.50126, 4);
  // Of the 62 ways in which six runs can disagree, one is three passes and then three failures.
  expect(barnardTest({ passed: 3, total: 3 }, { passed: 0, total: 3 })).toBeCloseTo(1 / 62, 12);
});

test("a run folder's copy of a JUnit report is a test suite too", () => {
  const stored: Make = (words) =>
    withCases({ ...model(words), format: "evalfarm" }, ({ id }) => ({ input: id }));
  expect(diff(stored("p f"), stored("f p")).gate_passed).toBe(false);
});

test("another harness's rows may be a model's, and get the paired test", () => {
  const rows: Make = (words) => ({ ...app(words), fromRows: true });
  expect(diff(rows("10*p"), rows("f 9*p")).gate_passed).toBe(true);
});

test("results with a model judge are treated as nondeterministic, even if the app called no model", () => {
  const judged: Make = (words) => {
    const result = app(words);
    for (const { checks } of [...result.attempts.values()].flat()) checks["exact"]!.judge = "small";
    return result;
  };
  expect(diff(judged("10*p"), judged("f 9*p")).gate_passed).toBe(true);
});

test("checks that always agree with each other are one piece of evidence", () => {
  const tripled: Make = (words) => {
    const result = model(words);
    for (const { checks } of [...result.attempts.values()].flat()) {
      checks["b"] = checks["c"] = checks["exact"]!;
    }
    return result;
  };
  expect(diff(tripled("ppf ppp"), tripled("ppf fff")).gate_passed).toBe(false);
});

test("reports the cases that it did not gate, and when repeats would help", () => {
  const [before, after] = [suite("p e f f"), suite("p e f")];
  for (const { attempts } of [before, after]) {
    attempts.set("tuning2", [{ ...attemptOf("tuning2", "f"), stop_reason: THREW }]);
  }
  expect(diff(before, after).notices).toEqual([
    "Only in result: tuning3.",
    "In error in both results, which is no change: tuning1, tuning2.",
  ]);
  expect(diff(suite("p"), suite("p f")).notices).toEqual(["Only in result, and not gated: tuning1."]);
  expect(diff(model("p"), model("p")).notices).toEqual([expect.stringContaining("Repeats would tell more")]);
});

test("results with too little in common get no verdict", () => {
  expect(() => diff(model("6*e 4*p"), model("6*e 4*p"))).toThrow("6 of 10 cases ended in error in both");
  expect(() => diff(suite("2*e"), suite("2*e"))).toThrow("2 of 2 cases");
  expect(() => diff(suite("2*s"), suite("2*s"))).toThrow("skipped");
  expect(() =>
    diff(
      suite("p"),
      withCases(suite("p"), () => ({ id: "other" })),
    ),
  ).toThrow("no case in common");
});

test("a rise is not claimed where it rests on attempts that were left out", () => {
  expect(diff(app("6*ff 54*pp"), app("6*pp 54*pp")).reason).toMatch(/rose beyond noise/);
  expect(diff(app("6*ff 54*pp"), app("6*pp 6*pe 48*pp")).reason).not.toMatch(/rose/);
});

test("a module that failed to load in the baseline too is no change", () => {
  const incomplete = (words: string, ...failedModules: string[]) => ({
    ...suite(words),
    incomplete: "no driver",
    failedModules,
  });
  expect(diff(incomplete("2*p", "db"), incomplete("2*p", "db")).gate_passed).toBe(true);
  expect(diff(incomplete("2*p", "db"), incomplete("p f", "db")).gate_passed).toBe(false);
  expect(diff(incomplete("2*p", "db"), suite("3*p")).gate_passed).toBe(true);
  expect(() => diff(incomplete("2*p", "db"), incomplete("2*p", "db", "cart"))).toThrow("no driver");
});

test("a test whose id gains its suite's name after a name clash is not reported as removed", () => {
  const named = (words: string, ...ids: string[]) =>
    withCases(suite(words), (_, at) => ({ id: ids[at]!, input: ids[at]! }));
  const before = named("p", "test::adds");
  expect(diff(before, named("p p", "cart::test::adds", "tax::test::adds")).gate_passed).toBe(true);
  expect(diff(before, named("p f", "cart::test::adds", "tax::test::adds")).gate_passed).toBe(false);
});

test("a rise for one promptfoo provider does not hide a drop for another", () => {
  const matrix: Make = (words) =>
    withCases(model(words), (_, at) => ({
      id: `q${at % 8} @ ${at < 8 ? "small" : "large"}`,
      group: `q${at % 8}`,
    }));
  expect(diff(matrix("8*f 8*p"), matrix("8*p 8*f")).reason).toMatch(/^the pass rate of large fell/);
});

describe("variants", () => {
  const match = (earlier: string[], later: string[], chosen?: string) =>
    matchVariants({ names: earlier, chosen: undefined }, { names: later, chosen }, "Choose.");

  test("are matched by name, or regardless of name if each run has only one", () => {
    expect(match(["a", "b", "c"], ["d", "b", "a"])).toEqual({
      pairs: [
        ["b", "b"],
        ["a", "a"],
      ],
      oneSided: ["c", "d"],
    });
    expect(match(["a", "b"], ["a", "b"], "b")).toEqual({ pairs: [["b", "b"]], oneSided: [] });
    expect(match(["a"], ["b"]).pairs).toEqual([["a", "b"]]);
    expect(() => match(["a", "b"], ["c"])).toThrow("Choose.");
  });

  test("are each gated, and the diff is of the worst", () => {
    const variants = [
      { name: "small", baseline: model("8*f"), current: model("8*p") },
      { name: "large", baseline: model("8*p"), current: model("8*f") },
    ];
    expect(diffVariants(variants, ["old"], NO_NOTES, PAIRED).diff).toMatchObject({
      gate_passed: false,
      variant: "large",
      comparison: { delta: -1 },
      variants: [{ gate_passed: true }, { gate_passed: false }],
      notices: expect.arrayContaining([expect.stringContaining("not gated: old")]),
    });
  });
});
