import { expect, test } from "vitest";
import type { Brief, FailingCase } from "./brief.ts";
import { renderBrief } from "./render-brief.ts";

const failure = (at: number): FailingCase => ({
  case_id: `c${at}`,
  category: "variable",
  attempts: 3,
  passed: 1,
  input: `question ${at}`,
  expected: at % 2,
  fields: { goal: "A refund" },
  outputs: ['"long"\n'.repeat(2000)],
  checks: { polite: ["it swears"] },
  files: [{ path: "cases/1/data.csv" }, { path: "cases/1/scan.png", media_type: "image/png" }],
  conversation: [
    { role: "system", content: "Be brief." },
    { role: "assistant", content: "", tool_calls: [{ id: "1", name: "look_up", arguments: { order: 7 } }] },
  ],
});
const brief = {
  objective: "quality",
  allow: ["p.md"],
  steps: [{ decision: "rollback_overfit", outcome: "It did not hold on unseen cases." }],
  failures: Array.from({ length: 50 }, (_, at) => failure(49 - at)),
  failing_cases: 90,
  ranked: true,
  passing: [{ case_id: "p", input: "an easy one", expected: 1, fields: {}, outputs: ["1"] }],
} as unknown as Brief;
const input = {
  brief,
  editable: new Map([["p.md", "Be brief.\n"]]),
  reference: new Map(),
  caseFiles: new Map<string, string | { mediaType: string; data: string }>([
    ["cases/1/data.csv", "a,b"],
    ["cases/1/scan.png", { mediaType: "image/png", data: "AAAA" }],
  ]),
};

test("the prompt has every kind of evidence, and ranked failures in their order", () => {
  const { content, files } = renderBrief(input, Infinity, true);
  expect(content).toMatch(
    /did not hold.*90 tuning cases.*1 of 3.*question 49.*a,b.*attached file 1.*A refund.*it swears.*look_up.*question 48.*<passing>.*an easy one/s,
  );
  expect(content.match(/Be brief/g)).toHaveLength(1);
  expect(files).toHaveLength(5);
});

test.for([1000, 3000, 9000, 40_000])(
  "it fits %d characters, and still shows the first failure's reason",
  (maxChars) => {
    const { content, files = [] } = renderBrief(input, maxChars, true);
    expect(content.length + 5000 * files.length).toBeLessThan(maxChars + 200);
    expect(content).toMatch(/question 49.*it swears/);
  },
);
