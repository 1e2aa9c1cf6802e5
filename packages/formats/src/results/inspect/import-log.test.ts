import { UserError } from "@evalfarm/util";
import fc from "fast-check";
import { expect, test } from "vitest";
import { jsonInPieces } from "../../json-pieces.ts";
import { parseResults } from "../parse-results.ts";
import { parseLeniently } from "../result-file.ts";

const SAMPLE = {
  id: 1,
  epoch: 1,
  input: "q",
  target: "a",
  output: { completion: "a" },
  scores: { match: { value: "C" } },
};

const log = (samples: object[], rest: object = {}) =>
  JSON.stringify({
    status: "success",
    eval: { task: "t", model: "m" },
    samples: samples.map((sample) => ({ ...SAMPLE, ...sample })),
    ...rest,
  });
const parse = (text: string, threshold = 1) =>
  parseResults(Buffer.from(text), { name: "out.json", threshold, format: "auto" });

test("reads a minimal log", async () => {
  expect(await parse(log([{}]))).toEqual({
    format: "inspect",
    fromSuite: true,
    incomplete: null,
    cases: [{ id: "1", input: "q", expected: "a", fields: {} }],
    attempts: [
      {
        case_id: "1",
        repeat: 1,
        status: "passed",
        checks: { match: { pass: true } },
        message: null,
        output: "a",
        transcript: null,
        duration_ms: null,
        usage: null,
        cost_usd: null,
        stop_reason: null,
        model: { asked: "m", answered: null, reasoning: null },
      },
    ],
  });
});

test.each([
  [true, 1, ['"C"', '"yes"', '"True"', '"1"', "true", "1", "2.5", "Infinity"]],
  [false, 1, ['"I"', '"N"', '"P"', '"no"', '"0"', "false", "0.99", "-Infinity"]],
  [null, 1, ["NaN", "null", '"maybe"', '""', "[1]"]],
  [true, 0.5, ['"P"', "0.5"]],
  [true, 7, ['"C"', "7"]],
])("pass is %s at threshold %s for %j", async (pass, threshold, values) => {
  for (const value of values) {
    const { attempts } = await parse(log([{}]).replace('"C"', value), threshold);
    expect(attempts[0]!.checks["match"]!.pass, value).toBe(pass);
  }
});

test("NaN inside a string stays text", async () => {
  const text = fc.string({ unit: fc.constantFrom("NaN", "-Infinity", '"', "\\", ": ", ",") });
  await fc.assert(
    fc.asyncProperty(text, async (input) => {
      expect((await parse(log([{ input }]).replace('"C"', "NaN"))).cases[0]!.input).toBe(input);
    }),
    { seed: 3 },
  );
});

test("a dict gives a check for each key, with the explanation as its reason", async () => {
  const scores = { rubric: { value: { tone: "C", facts: 0 }, answer: "a", explanation: "why" } };
  expect((await parse(log([{ scores }]))).attempts[0]!.checks).toEqual({
    "rubric/tone": { pass: true, reason: "why" },
    "rubric/facts": { pass: false, reason: "why" },
  });
});

test("an errored sample is unassessed once for each declared scorer", async () => {
  const scorers = [{ name: "match" }, { name: "match" }, { name: "pack/polite" }];
  const rest = { status: "error", error: { message: "no quota" }, eval: { scorers } };
  const { attempts, incomplete } = await parse(log([{ scores: {}, error: { message: "503" } }], rest));
  expect(incomplete).toMatch(/"error": no quota/);
  expect(attempts[0]!.message).toBe("503");
  expect(attempts[0]!.checks).toEqual({
    match: { pass: null },
    match1: { pass: null },
    polite: { pass: null },
  });
});

test("resolves attachments, and sums what each model used", async () => {
  const messages = [{ content: "be brief" }, { content: [{ type: "image" }, { text: "attachment://k" }] }];
  const sample = {
    input: messages,
    messages,
    attachments: { k: "long" },
    output: { choices: [{ message: { content: "attachment://k" }, stop_reason: "max_tokens" }] },
    model_usage: {
      a: { input_tokens: 1, output_tokens: 2, total_cost: 0.25 },
      b: { input_tokens: 10, total_tokens: 10, reasoning_tokens: null, total_cost: 0.5 },
    },
    total_time: 1.5,
  };
  const { cases, attempts } = await parse(log([sample]));
  expect(cases[0]!.input).toEqual(["be brief", "long"]);
  expect(attempts[0]).toMatchObject({
    output: "long",
    stop_reason: "max_tokens",
    cost_usd: 0.75,
    duration_ms: 1500,
  });
  expect(attempts[0]!.usage).toEqual({ input_tokens: 11, output_tokens: 2, total_tokens: 13 });
  expect(JSON.stringify(attempts[0]!.transcript)).toContain('"long"');
});

test("a sample that is logged again with the same input is a further attempt", async () => {
  const { cases, attempts } = await parse(log([{ epoch: 2 }, { epoch: undefined }, { id: "1", scores: {} }]));
  expect(cases).toHaveLength(1);
  expect(attempts.map(({ repeat, status }) => [repeat, status])).toEqual([
    [1, "passed"],
    [2, "error"],
    [3, "passed"],
  ]);
});

test.each([
  [{ reasoning_effort: "high" }, "high"],
  [{ reasoning_tokens: 2048 }, "2048"],
  [{ reasoning_effort: "minimal" }, null],
])("reads the model names and the limit, with %j", async (config, reasoning) => {
  const sample = { output: { model: "m-2026", choices: [{ stop_reason: "stop" }] }, limit: { type: "time" } };
  const { attempts } = await parse(log([sample], { plan: { config } }));
  expect(attempts[0]).toMatchObject({
    stop_reason: "time_limit",
    model: { asked: "m", answered: "m-2026", reasoning },
  });
});

test.each([
  ["named", { model: "named" }, { grader: { model: "bound" } }],
  ["a, b", { model: ["a", { model: "b" }] }, null],
  ["bound", {}, { grader: { model: "bound" } }],
  ["other", { model_role: "critic" }, { grader: { model: "bound" }, critic: { model: "other" } }],
  ["m", {}, null],
])("the judge is %s", async (judge, options, model_roles) => {
  const scorers = [{ name: "match" }, { name: "model_graded_qa", options }];
  const scores = { match: { value: "C" }, model_graded_qa: { value: "I" } };
  const { attempts } = await parse(log([{ scores }], { eval: { model: "m", model_roles, scorers } }));
  expect(attempts[0]!.checks).toEqual({ match: { pass: true }, model_graded_qa: { pass: false, judge } });
});

test("a sample that its judge left ungraded has not passed, whatever its other scores", async () => {
  const scorers = [{ name: "match" }, { name: "model_graded_qa" }];
  const samples = ["C", "I"].map((value, id) => ({
    id,
    scores: { match: { value }, model_graded_qa: { value: null } },
  }));
  const { attempts } = await parse(log(samples, { eval: { model: "m", scorers } }));
  expect(attempts.map(({ status }) => status)).toEqual(["error", "failed"]);
});

test("a grader's usage is left out, even where the tested model graded itself", async () => {
  const usage = (total_tokens: number) => ({ total_tokens, total_cost: total_tokens / 4 });
  const call = (model: string, tokens: number) => ({
    event: "model",
    model,
    output: { usage: usage(tokens) },
  });
  const events = [call("m", 10), { event: "span_begin", type: "scorers" }, call("m", 5), call("judge", 7)];
  const samples = [
    { id: 1, events, model_usage: { m: usage(15), judge: usage(7) } },
    { id: 2, model_usage: { m: usage(10), judge: usage(7) } },
  ];
  const scorers = [{ name: "model_graded_fact", options: { model: "judge" } }];
  const { attempts } = await parse(log(samples, { eval: { model: "m", scorers } }));
  const solving = { usage: { total_tokens: 10 }, cost_usd: 2.5 };
  expect(attempts).toMatchObject([solving, solving]);
});

test.each([
  [log([]), /no samples/],
  [log([{}, { id: "1", input: "other" }]), /sample "1" twice in epoch 1, with different inputs/],
  [log([{ epoch: "one" }]), /`samples\[0\].epoch` must be a number/],
  [log([{ target: "deep" }]).replace('"deep"', "[".repeat(5000) + "]".repeat(5000)), /nested more than 100/],
  [
    log([{ messages: Array(300).fill("attachment://k"), attachments: { k: "x".repeat(2 ** 20) } }]),
    /expands to more than 256 MiB/,
  ],
])("an invalid file is refused, and not read as empty (%#)", async (text, message) => {
  await expect(parse(text)).rejects.toThrow(UserError);
  await expect(parse(text)).rejects.toThrow(message);
});

async function graded(values: unknown[], threshold = 1) {
  const samples = values.map((value, id) => ({ id, scores: { match: { value } } }));
  const { attempts } = await parse(log(samples).replace('"inf"', "Infinity"), threshold);
  return attempts.map(({ checks, metrics }) => [
    checks["match"]?.pass,
    checks["match"]?.score,
    metrics?.["match"],
  ]);
}

test("a word has a score only for partial credit, and is no metric", async () => {
  expect(await graded(["C", "P", "I", true])).toEqual([
    [true, undefined, undefined],
    [false, 0.5, undefined],
    [false, undefined, undefined],
    [true, undefined, undefined],
  ]);
});

test("a number is a metric, and also a score if it lies between 0 and 1", async () => {
  expect(await graded([0.25, "0.75", 1, 2.5, -1, "C", null, "inf"], 0.5)).toEqual([
    [false, 0.25, 0.25],
    [true, 0.75, 0.75],
    [true, undefined, 1],
    [true, undefined, 2.5],
    [false, undefined, -1],
    [true, undefined, 1],
    [null, undefined, undefined],
    [true, undefined, undefined],
  ]);
});

test("a number reads the same whether or not the log's other numbers stay between 0 and 1", async () => {
  for (const values of [[0.5], [0, 1]]) {
    expect((await graded([...values, 40])).slice(0, -1)).toEqual(await graded(values));
  }
});

test("with a threshold of 7, a rating of 1 is not full marks", async () => {
  expect(await graded([1, 8], 7)).toEqual([
    [false, undefined, 1],
    [true, undefined, 8],
  ]);
});

test("takes tags from a sample's metadata, and nothing else", async () => {
  const given = [{ tags: ["fr", 2], secret: "x" }, { tags: "a, b" }, { tags: { a: 1 } }, null];
  const { cases } = await parse(log(given.map((metadata, id) => ({ id, metadata }))));
  expect(cases.map(({ fields }) => fields)).toEqual([{ tags: ["fr", "2"] }, { tags: "a, b" }, {}, {}]);
});

test("refuses a scorer named __proto__, whose failure would be lost", async () => {
  const scores = { match: { value: "C" }, ["__proto__"]: { value: "I" } };
  await expect(parse(log([{ id: 1, scores }]))).rejects.toThrow(/__proto__.*reserved/);
});

const MANY = Array.from({ length: 1200 }, (_, n) => ({
  id: n % 600,
  epoch: n < 600 ? 2 : 1,
  input: `"samples": [{é}], \\ ${n % 600} \\`,
  scores: { match: { value: n === 900 ? 0.5 : ["C", "I"][n % 2], ...(n % 3 === 0 && { answer: `${n}` }) } },
  total_time: n === 700 ? "NaN" : n,
}));
const LARGE = log(MANY, { reductions: [{ samples: [1] }] }).replace('"NaN"', "NaN");

test("a large log, which is parsed in pieces, gives what it gives when parsed whole", async () => {
  // A key with an escape is not found by the scan for pieces.
  const whole = await parse(LARGE.replace('"samples"', '"s\\u0061mples"'));
  expect(jsonInPieces(Buffer.from(LARGE), "samples", parseLeniently)?.outline).toMatchObject({ samples: [] });
  expect(whole.attempts).toHaveLength(1200);
  expect(whole.attempts[0]).toMatchObject({ case_id: "0", repeat: 1, metrics: { match: 1 } });
  expect(await parse(LARGE)).toEqual(whole);
});

test.each([
  ["a bad sample", LARGE.replace('"total_time":1100', '"total_time":"x"'), /samples\[1100\]\.total_time/],
  ["bad JSON", LARGE.replace('"total_time":1100', '"total_time":'), /is not valid JSON/],
  [
    "a last comma",
    LARGE.replace('}],"reductions"', `}${" ".repeat(70_000)},],"reductions"`),
    /is not valid JSON/,
  ],
  ["no end", LARGE.slice(0, -500), /may have been cut off/],
])("a large log with %s is refused with the cause", async (_, text, message) => {
  await expect(parse(text)).rejects.toThrow(message);
});
