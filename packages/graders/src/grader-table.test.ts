import type { Case, Config } from "@evalfarm/protocol";
import { expect, test } from "vitest";
import { defaultCheck, requireUnambiguousExpected, requireKeysUsed } from "./grader-table.ts";

const casesWith = (...parts: Partial<Case>[]): Case[] =>
  parts.map((part, index) => ({ id: `c${index}`, input: "q", fields: {}, ...part }));
const JUDGE = { rubric: ["It is kind."], model: "m", upstream: "openai" };

test.each<[Config["grader"], RegExp]>([
  [{ command: ["grade"], ...JUDGE }, /^`rubric`, `model`, `upstream` in \[grader\] would be ignored/],
  [{ check: "rubric", command: ["grade"], ...JUDGE }, /^`command`/],
  [{ check: "contains", pattern: "a" }, /^`pattern`.*choose "regex"/],
  [{ check: "exact", tolerance: 0 }, /^`tolerance`/],
  [{ labels: ["a"], schema: {} }, /^`schema`/],
  [{ check: "number", max_tokens: 5 }, /^`max_tokens`/],
])("%j is rejected because no case's grader reads one of its keys", (table, cause) => {
  expect(() => requireKeysUsed(table, casesWith({}))).toThrow(cause);
});

test("a key counts as used if one case's own check reads it", () => {
  const table = { command: ["grade"], ...JUDGE };
  expect(() => requireKeysUsed(table, casesWith({}, { check: "rubric" }))).not.toThrow();
});

test("worked answers are graded by their number, unless the config says otherwise", () => {
  const worked = { expected: "3 * 4 = 12\n#### 12" };
  expect(defaultCheck({}, casesWith(worked, { check: "contains" }))).toBe("number");
  expect(defaultCheck({}, casesWith(worked, { expected: "12" }))).toBe("exact");
  expect(defaultCheck(JUDGE, casesWith(worked))).toBe("rubric");
});

test.each([[["Kyiv", "Kiev"]], ['["Kyiv"]'], ["['Kyiv', 'Kiev']"], [{ text: ["Kyiv"], answer_start: [3] }]])(
  "the expected list %j is rejected unless a check is named",
  (expected) => {
    expect(() => requireUnambiguousExpected({}, casesWith({ expected: "a" }, { expected }))).toThrow(
      /"c1" is a list/,
    );
    expect(() => requireUnambiguousExpected({ check: "exact" }, casesWith({ expected }))).not.toThrow();
    expect(() => requireUnambiguousExpected({}, casesWith({ expected, check: "label" }))).not.toThrow();
  },
);

test("lists of numbers or objects, and text that starts with a bracket, need no named check", () => {
  const cases = casesWith({ expected: [3, 1] }, { expected: [{ a: "b" }] }, { expected: "['a'] or b" });
  expect(() => requireUnambiguousExpected({}, cases)).not.toThrow();
});
