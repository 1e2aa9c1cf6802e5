import { type Attempt, type Status, rulesSchema } from "@evalfarm/protocol";
import { expect, test } from "vitest";
import { tallyCase } from "../scores/tally.ts";
import { isStalled, triage } from "./triage.ts";

const attempt = (status: Status, output = status as string, stop_reason: string | null = null) =>
  ({
    status,
    output,
    stop_reason,
    checks: { exact: { pass: status === "passed" } },
    cost_usd: null,
    usage: null,
    duration_ms: null,
  }) as unknown as Attempt;
const [pass, fail] = [attempt("passed"), attempt("failed")];

test.each([
  [null, [pass, pass], [[fail]]],
  ["pipeline", [attempt("failed", "x", "max_tokens"), attempt("timed_out")], []],
  ["truncated", [attempt("failed", "x", "max_tokens"), attempt("passed", "x")], []],
  ["grader_inconsistent", [attempt("failed", "x"), attempt("passed", "x")], [[pass]]],
  ["regressed", [pass, fail], [[pass], [fail]]],
  ["never_passes", [fail], [[fail]]],
  ["variable", [pass, fail], [[fail]]],
  ["consistent_failure", [fail], []],
  ["consistent_failure", [fail], [[pass, fail]]],
])("%s", (category, attempts, earlier) => {
  expect(
    triage(
      attempts,
      earlier.map((outcomes) => tallyCase({ id: "case" }, outcomes)),
    ),
  ).toBe(category);
});

test("a climb stalls after each run of stall_after steps that kept nothing", () => {
  const steps = "nnknnnn".split("").map((letter, at) => ({
    iteration: at + 1,
    decision: letter === "k" ? ("keep" as const) : ("no_change" as const),
  }));
  const stalled = steps.map((_, index) => isStalled(steps.slice(0, index + 1), rulesSchema.parse({})));
  expect(stalled).toEqual([false, true, false, false, true, false, true]);
});

test("equal outputs may rightly differ where the grader also reads files", () => {
  expect(triage([attempt("failed", "Done"), attempt("passed", "Done")], [], true)).toBe("variable");
});
