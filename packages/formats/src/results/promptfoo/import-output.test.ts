import { SKIPPED } from "@evalfarm/protocol";
import { expect, test } from "vitest";
import { parseResults } from "../parse-results.ts";

const EQUALS = { type: "equals", value: "billing" };

function row(testCase: object = {}, rest: object = {}) {
  return {
    success: true,
    failureReason: 0,
    promptIdx: 0,
    cost: 0,
    latencyMs: 7,
    provider: { id: "openai:m", label: "" },
    prompt: { raw: "Route: twice", label: "Route: {{q}}" },
    testCase: { description: "charge", vars: { q: "twice" }, assert: [EQUALS], ...testCase },
    response: { output: "billing" },
    gradingResult: { pass: true, componentResults: [{ pass: true, reason: "ok", assertion: EQUALS }] },
    ...rest,
  };
}
const graded = (...componentResults: object[]) => ({ gradingResult: { pass: true, componentResults } });
const numbered = (rows: object[]) => rows.map((item, testIdx) => ({ testIdx, ...item }));
const parseJson = (json: object) =>
  parseResults(Buffer.from(JSON.stringify(json)), { name: "out.json", threshold: 1, format: "auto" });
const parse = (rows: object[], rest: object = {}, inner: object = {}) =>
  parseJson({ results: { results: numbered(rows), ...inner }, ...rest });
const only = async (item: object, rest: object = {}) => (await parse([item], rest)).attempts[0]!;
const ids = async (...args: Parameters<typeof parse>) => (await parse(...args)).cases.map(({ id }) => id);

test("reads a minimal output, and takes no zero for a cost", async () => {
  expect(await parse([row()])).toEqual({
    format: "promptfoo",
    fromSuite: true,
    incomplete: null,
    cases: [{ id: "charge", input: { q: "twice" }, expected: "billing", fields: {} }],
    attempts: [
      {
        case_id: "charge",
        repeat: 1,
        status: "passed",
        checks: { equals: { pass: true, reason: "ok" } },
        message: null,
        output: "billing",
        transcript: [
          { role: "user", content: "Route: twice" },
          { role: "assistant", content: "billing" },
        ],
        duration_ms: 7,
        usage: null,
        cost_usd: null,
        stop_reason: null,
        model: { asked: "openai:m", answered: null, reasoning: null },
      },
    ],
  });
});

test("ids do not change when prompts are edited or rows are reordered", async () => {
  const run = (text: string, order: (rows: object[]) => object[]) => {
    const prompts = [text, `a.txt: ${text}`, `b.md: ${text.slice(0, 50)}...`, "terse"].map((label) => ({
      label,
      raw: text,
    }));
    const tests = [{ q: "one" }, { q: "two" }].map((vars) => ({ vars: { system: text, ...vars } }));
    const rows = tests.flatMap((item, testIdx) =>
      prompts.map((prompt, promptIdx) => row(item, { testIdx, promptIdx, prompt })),
    );
    return ids(
      order(rows),
      { config: { defaultTest: { vars: { system: "file://system.md" } } } },
      { prompts },
    );
  };
  const expected = ["one", "two"].flatMap((q) =>
    ["prompt 1", "a.txt", "b.md", "terse"].map((prompt) => `charge (q=${q}) / ${prompt}`),
  );
  expect(await run("Route: {{q}}", (rows) => rows)).toEqual(expected);
  expect(await run("Think it over. ".repeat(9), (rows) => rows.toReversed())).toEqual(expected);
});

test("tests without a description are named by their vars, and providers by label or id", async () => {
  const long = (end: string) => row({ description: undefined, vars: { q: "word ".repeat(30) + end } });
  const [short, first, second] = await ids([row({ description: undefined }), long("a"), long("b")]);
  expect(short).toBe("q=twice");
  expect(first).toMatch(/^q=(word ){11}wor… \w{8}$/);
  expect(second).toMatch(/… \w{8}$/);
  expect(second).not.toBe(first);
  const other = row({}, { testIdx: 0, promptIdx: 1, provider: { id: "x", label: "large" } });
  expect(await ids([row(), other])).toEqual(["charge @ openai:m", "charge @ large"]);
});

test("repeats are attempts, and a test that is listed twice is two cases", async () => {
  const rows = [row(), row(), row(), row()];
  const grouped = rows.map((item, index) => ({ ...item, repeatGroupId: `test-${index >> 1}` }));
  for (const { attempts } of [await parse(grouped), await parse(rows, { runtimeOptions: { repeat: 2 } })]) {
    expect(attempts.map(({ case_id, repeat }) => `${case_id}: ${repeat}`)).toEqual([
      "charge (q=twice): 1",
      "charge (q=twice): 2",
      "charge (q=twice) #2: 1",
      "charge (q=twice) #2: 2",
    ]);
  }
  expect(await ids(rows)).toEqual(["charge"]);
});

test("a set is one check, and a comparison is found although it is listed last", async () => {
  const children = [{ pass: false }, { pass: true }];
  const assert = [
    { type: "max-score" },
    { type: "assert-set", metric: "whole", assert: [EQUALS, EQUALS] },
    EQUALS,
    EQUALS,
  ];
  const verdicts = graded(
    { pass: true, componentResults: children },
    ...children,
    { pass: false },
    { pass: true },
    { pass: false, assertion: assert[0] },
  );
  expect((await only(row({ assert }, verdicts))).checks).toEqual({
    "max-score": { pass: false },
    whole: { pass: true },
    equals: { pass: false },
    "equals #2": { pass: true },
  });
});

const UNGRADED = { success: false, gradingResult: null };
test.each([
  [{ ...UNGRADED, failureReason: 2, error: "boom", response: undefined }, "error", null, "boom"],
  [{ ...UNGRADED, failureReason: undefined, error: "503" }, "error", null, "503"],
  [{ ...UNGRADED, error: "No output" }, "failed", false, null],
  [
    { ...graded({ pass: false, metadata: { graderError: true } }), error: "grader down" },
    "error",
    null,
    "grader down",
  ],
  [{ success: false, error: "0.5 < 0.9 threshold" }, "failed", true, "0.5 < 0.9 threshold"],
])("a row gives the right status, check and message (%#)", async (rest, status, pass, message) => {
  expect(await only(row({}, rest))).toMatchObject({ status, message, checks: { equals: { pass } } });
});

test("a test with no assertion is neither a pass nor a fault", async () => {
  expect(await only(row({ assert: [] }, graded()))).toMatchObject({ status: "error", stop_reason: SKIPPED });
});

test("records each judge, and takes `expected` only from assertions that name an answer", async () => {
  const assert = [
    { type: "llm-rubric", value: "is kind", provider: { id: "own" } },
    { type: "not-g-eval", value: "rambles" },
    { type: "contains", value: "{{ q }}" },
    { type: "not-contains", value: "sorry" },
  ];
  const verdicts = graded(...assert.map(() => ({ pass: true })));
  const { cases, attempts } = await parse([
    row({ assert }, verdicts),
    row({ assert, options: { provider: "openai:m" } }, verdicts),
  ]);
  expect(cases[0]!.expected).toBe("twice");
  expect(attempts.map(({ checks }) => Object.values(checks).map(({ judge }) => judge))).toEqual([
    ["own", "default", undefined, undefined],
    ["own", "openai:m", undefined, undefined],
  ]);
});

test("reads the tested model's spend, but no cost or time of a cached reply", async () => {
  const tokenUsage = {
    prompt: 4,
    completion: 6,
    cached: 2,
    completionDetails: { reasoning: 3 },
    assertions: { total: 99 },
  };
  const response = {
    output: { a: 1 },
    cost: 0.5,
    finishReason: "length",
    raw: { model: "m-2026" },
    tokenUsage,
  };
  const config = { providers: [{ id: "openai:m", config: { reasoning: { effort: "high" } } }] };
  const attempt = await only(row({}, { response }), { config });
  expect(attempt).toMatchObject({
    output: '{"a":1}',
    cost_usd: 0.5,
    stop_reason: "length",
    model: { answered: "m-2026", reasoning: "high" },
  });
  expect(attempt.usage).toEqual({
    input_tokens: 4,
    output_tokens: 6,
    reasoning_tokens: 3,
    input_tokens_cache_read: 2,
    total_tokens: 10,
  });

  const cached = await only(
    row({}, { response: { output: "", cached: true, cost: 0, tokenUsage: { cached: 10, total: 10 } } }),
  );
  expect([cached.cost_usd, cached.duration_ms, cached.usage]).toEqual([null, null, { total_tokens: 10 }]);
});

test("reads version 2, whose tests are only in its table", async () => {
  const { testCase, promptIdx: _, failureReason: __, ...old } = row({}, { vars: { q: "twice" } });
  const table = { head: { prompts: [{ ...old.prompt, provider: "openai:m" }] }, body: [{ test: testCase }] };
  const { attempts } = await parseJson({
    version: 2,
    results: [old, { ...old, ...UNGRADED, error: "503" }],
    table,
    stats: {},
  });
  expect(attempts).toMatchObject([
    { case_id: "charge", repeat: 1, checks: { equals: { pass: true } } },
    { case_id: "charge", repeat: 2, checks: { equals: { pass: null } } },
  ]);
});

test("an eval that ran out of time or lost rows is incomplete, and one without rows is refused", async () => {
  const late = row({}, { ...UNGRADED, failureReason: 2, error: "Evaluation exceeded max duration of 5ms" });
  expect((await parse([late])).incomplete).toMatch(/ran out of time/);
  expect((await parse([row()], {}, { stats: { successes: 1, failures: 2 } })).incomplete).toMatch(
    /counts 3 results/,
  );
  await expect(parse([])).rejects.toThrow(/has no results/);
  await expect(parse([{}])).rejects.toThrow(/`results.results\[0\].success` is missing/);
});

test("the columns of one test are one group", async () => {
  const columns = (description: string) =>
    ["small", "large"].map((id, promptIdx) => row({ description }, { promptIdx, provider: { id } }));
  const { cases } = await parse([...columns("charge"), ...columns("refund")]);
  expect(cases.map(({ id, group }) => [id, group])).toEqual([
    ["charge @ small", "charge"],
    ["charge @ large", "charge"],
    ["refund @ small", "refund"],
    ["refund @ large", "refund"],
  ]);
});

test("JSON Lines output is refused as that, and not as cut off", async () => {
  const lines = Buffer.from([row(), row()].map((item) => `${JSON.stringify(item)}\n`).join(""));
  await expect(parseResults(lines, { name: "out.jsonl", threshold: 1, format: "auto" })).rejects.toThrow(
    /is JSON Lines.*\.json/,
  );
});

test("reads scores and weights where they say more than a pass or fail", async () => {
  const assert = [
    { type: "equals", weight: 1 },
    { type: "similar", weight: 3 },
    { type: "python", weight: -1 },
  ];
  const results = graded({ pass: true, score: 1 }, { pass: false, score: 0.4 }, { pass: true, score: 12 });
  expect((await only(row({ assert }, results))).checks).toEqual({
    equals: { pass: true },
    similar: { pass: false, score: 0.4, weight: 3 },
    python: { pass: true },
  });
});

test("a named score is a metric in every row, unless it always repeats its check", async () => {
  const assert = [
    { type: "similar", metric: "close" },
    { type: "python", metric: "words" },
    { type: "python", metric: "links", weight: 0 },
  ];
  const scored = (words: number) =>
    row(
      { assert },
      {
        ...graded({ pass: true, score: 0.9 }, { pass: true, score: words }, { pass: true, score: 1 }),
        namedScores: { close: 0.9, words, links: 1, inner: 0.5, broken: null },
      },
    );
  expect((await parse([scored(1), scored(12)])).attempts.map(({ metrics }) => metrics)).toEqual([
    { words: 1, links: 1, inner: 0.5 },
    { words: 12, links: 1, inner: 0.5 },
  ]);
});

test("refuses a named score called __proto__, which would be lost", async () => {
  await expect(parse([row({}, { namedScores: { ["__proto__"]: 0 } })])).rejects.toThrow(
    /__proto__.*reserved/,
  );
});

test("takes tags from a test's metadata", async () => {
  const { cases } = await parse([row({ metadata: { tags: ["billing"], owner: "x" } })]);
  expect(cases[0]?.fields).toEqual({ tags: ["billing"] });
});
