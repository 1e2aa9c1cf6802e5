import type { Case, TranscriptMessage } from "@evalfarm/protocol";
import type { Json } from "@evalfarm/util";
import { expect, test, vi } from "vitest";
import type { GraderJobs } from "./core/grader.ts";
import { attemptWith, gradeOutput, graderSpec } from "./grade.test-support.ts";
import { defaultCheck } from "./grader-table.ts";
import { RunGraders } from "./grading.ts";
import { INCOMPLETE } from "./transcript.ts";
import type { ToolCall } from "./transcript/entries.ts";

const MODEL = { model: "m", upstream: "openai" };

async function prepare(check: string, item: Partial<Case>, settings = {}) {
  const graders = new RunGraders([graderSpec(check, { settings, model: MODEL })]);
  const { grade } = (await graders.prepare({ id: "c", input: "q", fields: {}, ...item }))[0]!;
  return async (output: string, jobs: Partial<GraderJobs> = {}, transcript: TranscriptMessage[] = []) =>
    (await grade(attemptWith(output, { readTranscript: async () => transcript }), jobs as GraderJobs)).checks[
      check
    ]!;
}

test.each<[string, Json, boolean]>([
  ["the hague.", ["Den Haag", "The Hague"], true],
  ["Paris", "paris", true],
  ["7", [7, "seven"], true],
  ["?", ["?", "!"], true],
  ["!", ["!"], true],
  ["", ["!", ""], false],
  ["Den Haag or The Hague", ["Den Haag", "The Hague"], false],
  [`${"a".repeat(1000)}b`, [`${"a".repeat(1000)}c`], false],
])("one_of grades %#", async (output, expected, pass) => {
  expect((await gradeOutput("one_of", output, { expected }))?.pass).toBe(pass);
});

test.each<[string, Json, number]>([
  ["The Eiffel Tower!", "eiffel tower", 1],
  ["tower of London", "the Eiffel Tower", 0.4],
  ["no no no", "no", 0.5],
  ["in 1867", { text: ["1867", "in the year 1867"], answer_start: [0, 0] }, 0.8],
  ["U.S. $1,000", "US 1000", 1],
  ["“théa”", "théa", 1],
  ["thé", "théa", 0],
  ["北京市。", "北京", 0.8],
  ["２０２４年", "2024 年", 1],
  ["", "Paris", 0],
  ["", "A", 0],
  ["a", "A", 1],
  ["", { text: [], answer_start: [] }, 1],
  ["Paris", [], 0],
])("the f1 of %j against %j is %d", async (output, expected, score) => {
  expect((await gradeOutput("f1", output, { expected }))?.score).toBe(score);
});

test("similarity takes the best answer, stays within 0 and 1, and needs no call for an empty or equal output", async () => {
  const grade = await prepare("similarity", { expected: ["late", "delayed"] });
  const scoreAt = async (...cosines: number[]) =>
    (await grade("slow", { compareEmbeddings: async () => ({ model: "m", cosines }) })).score;
  expect([await scoreAt(0.2, 0.7), await scoreAt(-0.3, -1), await scoreAt(1.0000001, 0)]).toEqual([
    0.7, 0, 1,
  ]);
  expect([(await grade(" \n")).score, (await grade("late\n")).score]).toEqual([0, 1]);
});

test.each([
  ["A", "B", 1],
  ["B", "A", 0],
  ["tie", "tie", 0.5],
  ["A", "A", 0.5],
  ["A", "tie", 0.5],
  ["A", null, undefined],
])(
  "pairwise scores the verdicts %s and %s as %s, and repeats nothing of the judge's",
  async (first, second, score) => {
    const grade = await prepare("pairwise", { expected: "frozen" });
    const check = await grade("new", {
      async askJudge(_, questions) {
        expect(Object.values(questions).map((question) => JSON.parse(question))).toEqual([
          { input: "q", output_a: "new", output_b: "frozen" },
          { input: "q", output_a: "frozen", output_b: "new" },
        ]);
        const reason = "It says frozen.";
        return {
          model: "m",
          judgements: { first: { verdict: first, reason }, second: { verdict: second, reason } },
        };
      },
    });
    expect([check.score, check.pass]).toEqual([score, score === undefined ? null : undefined]);
    expect(JSON.stringify(check)).not.toContain("frozen");
  },
);

test.each([
  [{}, { conversation: '[{"role":"user","content":"Hi"}]', output_a: "Bye", output_b: "So long" }],
  [
    { baseline: "b" },
    { output_a: '[{"role":"user","content":"Hi"},{"role":"assistant","content":"Bye"}]', output_b: "theirs" },
  ],
])(
  "pairwise with %j shows the judge the whole conversation, less the system prompt",
  async (settings, shown) => {
    const item = { id: "c", input: "q", fields: {}, expected: "So long", baselines: { b: "theirs" } };
    const [prepared] = await new RunGraders([graderSpec("pairwise", { settings, model: MODEL })]).prepare(
      item,
    );
    const messages: TranscriptMessage[] = [
      { role: "system", content: "Be new." },
      { role: "user", content: "Hi" },
      { role: "assistant", content: "Bye" },
    ];
    const attempt = attemptWith("Bye", { isConversation: true, readTranscript: async () => messages });
    const askJudge = vi.fn<GraderJobs["askJudge"]>(async () => ({ model: "m", judgements: {} }));
    await prepared!.grade(attempt, { askJudge } as unknown as GraderJobs);
    expect(JSON.parse(askJudge.mock.calls[0]![1]["first"]!)).toMatchObject(shown);
  },
);

test.each<[object, Case["fields"]]>([
  [{ rubric: ["__proto__"] }, {}],
  [{}, { rubric: "It is kind.\n__proto__" }],
])("refuses the statement __proto__, whose failure would be lost: %j, %j", async (settings, fields) => {
  await expect(prepare("rubric", { fields }, settings)).rejects.toThrow(/__proto__.*reserved/);
});

test("the keys that are set imply the check", () => {
  const tables = [
    MODEL,
    { ...MODEL, rubric: ["r"] },
    { ...MODEL, rubric: ["r"], baseline: "b" },
    { trajectory: {} },
  ];
  expect(tables.map((table) => defaultCheck(table, []))).toEqual([
    "rubric",
    "rubric",
    "pairwise",
    "trajectory",
  ]);
});

const CALLS: TranscriptMessage[] = [
  { name: "search", arguments: { query: "fees", filter: { year: 2024, tags: ["a"] } } },
  { name: "read", arguments: "not JSON" },
  { name: "search", arguments: {} },
].map((call) => ({ role: "assistant", content: "", tool_calls: [{ id: null, ...call } as ToolCall] }));
const search = (wanted: Json) => ({ name: "search", arguments: wanted });

test.each<[Json, RegExp | true]>([
  [["search", "read", "search"], true],
  ["['read', 'search']", true],
  [["read", "search", "search"], /did not call "search" after "search"/],
  [
    { called: ["read", search({ filter: { year: 2024 } })], not_called: ["pay", search({ query: "x" })] },
    true,
  ],
  ['{"called": ["pay"]}', /did not call "pay". Its calls: search, read, search/],
  [{ called: [search({ filter: { tags: [] } })] }, /did not call "search" with/],
  [{ called: [search({ filter: { year: "2024" } })] }, /did not call/],
  [{ not_called: [search({ query: "fees" })] }, /called "search" with {"query":"fees"}/],
])("trajectory holds the calls to %j", async (expected, verdict) => {
  const check = await (await prepare("trajectory", { expected }))("", {}, CALLS);
  expect(check).toEqual(
    verdict === true ? { pass: true } : { pass: false, reason: expect.stringMatching(verdict) },
  );
});

test("a case's rules add to the table's, and an answer for another grader is left alone", async () => {
  const passes = async (item: Partial<Case>) =>
    (await (await prepare("trajectory", item, { trajectory: { called: ["read"] } }))("", {}, CALLS)).pass;
  expect(await passes({ expected: ["Paris", "Lyon"] })).toBe(true);
  expect(await passes({ expected: { not_called: ["search"] } })).toBe(false);
  expect(await passes({ expected: "Paris", fields: { trajectory: '["pay"]' } })).toBe(false);
  await expect(passes({ expected: { called: [], not_caled: ["pay"] } })).rejects.toThrow(
    /only called, not_called/,
  );
});

test("a forbidden tool is not ruled out by a transcript that is missing or has a gap", async () => {
  const grade = await prepare("trajectory", { expected: { not_called: ["read"] } });
  const gap: TranscriptMessage = { role: "system", content: INCOMPLETE };
  const verdicts = await Promise.all([[], [gap], [...CALLS, gap]].map((messages) => grade("", {}, messages)));
  expect(verdicts.map(({ pass }) => pass)).toEqual([null, null, false]);
});
