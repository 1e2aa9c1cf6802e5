import { askJudge } from "@evalfarm/graders";
import { connectModel } from "@evalfarm/providers";
import { expect, test } from "vitest";
import type { MockCall, MockReply } from "../examples/mock-provider/server.ts";
import type { Brief } from "../packages/proposer/src/brief.ts";
import { propose } from "../packages/proposer/src/propose.ts";
import { rig } from "./gateway/rig.ts";

const EDIT = JSON.stringify({
  hypothesis: "h",
  edits: [{ path: "prompt.md", old: "Be brief.", new: "Be kind." }],
});
const sentence = (index: number) => `my card number ${index} has not come, and I have waited for weeks. `;

const BRIEF: Brief = {
  objective: "quality",
  guardrails: [],
  stalled: false,
  paste_min_chars: null,
  steps: Array.from({ length: 12 }, (_, index) => ({
    decision: `step-${index}`,
    patch: "+ a line\n".repeat(300),
  })),
  failures: Array.from({ length: 300 }, (_, index) => ({
    case_id: `c${index}`,
    category: "never_passes",
    input: sentence(index).repeat(5),
    expected: "card_arrival",
    outputs: ["unknown"],
    checks: {},
    fields: {},
    files: [],
  })),
  ranked: false,
  failing_cases: 300,
  passing: [],
  allow: ["prompt.md"],
  files: ["prompt.md"],
  spending: { attempts: 0, totals: {}, calls: {}, sample: null },
};

let models = 0;

async function connected(script: (call: MockCall) => MockReply, maxTokens?: number, api = "openai") {
  const { provider, port } = await rig(script);
  const base = `http://127.0.0.1:${port}`;
  const model = connectModel(
    { model: `model-${models++}`, upstream: api, max_tokens: maxTokens },
    {
      ANTHROPIC_BASE_URL: `${base}/anthropic`,
      OPENAI_BASE_URL: `${base}/openai/v1`,
      EVALFARM_UPSTREAM_ANTHROPIC_URL: `${base}/anthropic`,
      EVALFARM_UPSTREAM_OPENAI_URL: `${base}/openai/v1`,
    },
  );
  return { model, calls: provider.calls };
}

async function proposeWith(script: (call: MockCall) => MockReply, maxTokens?: number, api?: string) {
  const { model, calls } = await connected(script, maxTokens, api);
  const task = {
    brief: BRIEF,
    editable: new Map([["prompt.md", "Name the intent.\n\nBe brief.\n"]]),
    reference: new Map([["app.py", "pass\n".repeat(4000)]]),
    guidance: undefined,
    maxTokens,
  };
  return { text: (await propose(task, model)).files.get("prompt.md"), calls };
}

const errorReply = (status: number, error: object): MockReply => ({
  status,
  body: JSON.stringify({ error }),
});

test.for<[string, MockReply]>([
  [
    "llama.cpp",
    errorReply(400, { type: "exceed_context_size_error", message: "request (9 tokens) exceeds it" }),
  ],
  ["OpenAI", errorReply(400, { code: "context_length_exceeded", message: "Reduce the length." })],
  ["Anthropic", errorReply(400, { message: "prompt is too long: 9 tokens > 8 maximum" })],
  ["a proxy", { status: 413 }],
  ["a router, inside a 200", errorReply(200, { code: 400, message: "The maximum context length is 8." })],
  ["Ollama, which silently truncates it", { text: EDIT.replace("kind", "wrong"), usage: { input: 1024 } }],
])(
  "a brief that is too long for %s is shortened, and keeps the file, a step and failures",
  async ([, tooLong]) => {
    const { text, calls } = await proposeWith(({ sent }) => (sent.length > 7000 ? tooLong : { text: EDIT }));
    expect(text).toBe("Name the intent.\n\nBe kind.\n");
    expect(calls.at(-1)!.prompt).toMatch(/Name the intent.*Be brief.*step-11.*has not come/s);
    expect(calls.at(-1)!.sent.length).toBeGreaterThan(4000);
  },
);

test("a brief that fits, but leaves the reply no room, is shortened at once and costs no try", async () => {
  const { text, calls } = await proposeWith(({ sent }) => {
    const input = Math.ceil(sent.length / 4);
    if (input > 3000) return errorReply(400, { code: "context_length_exceeded" });
    const isTruncated = input + 900 > 3000;
    return {
      text: isTruncated ? "{" : EDIT,
      isTruncated,
      usage: { input, output: Math.min(900, 3000 - input) },
    };
  }, 1000);
  expect(text).toContain("Be kind.");
  expect(calls.at(-1)!.body["messages"]).toHaveLength(2);
  expect(calls.at(-2)!.sent.length / 4).toBeLessThanOrEqual(3000);
});

test("if even the shortest brief overflows the context, the error is the server's message", async () => {
  await expect(proposeWith(() => errorReply(400, { message: "over the context size" }))).rejects.toThrow(
    "over the context size",
  );
});

test("after a truncated reply, the schema allows only one short edit of an existing line", async () => {
  const { text, calls } = await proposeWith(({ index }) =>
    index === 0 ? { text: "x".repeat(1000), isTruncated: true } : { text: EDIT },
  );
  expect(text).toContain("Be kind.");
  expect(calls[0]!.sent).toMatch(/"json_schema".*"old":\{"type":"string"\}/);
  expect(calls[1]!.sent).toContain('"enum":["","Name the intent.","Be brief."]');
  expect(calls[1]!.sent).toContain('"maxLength":200');
});

test("an answer that llama.cpp cannot parse is asked for again, shorter", async () => {
  const { text, calls } = await proposeWith(({ index }) =>
    index === 0 ? errorReply(500, { message: "Failed to parse input at pos 12" }) : { text: EDIT },
  );
  expect([text, calls[1]!.prompt]).toEqual([
    expect.stringContaining("Be kind."),
    expect.stringContaining("shorter"),
  ]);
});

test("a judge that exceeds its token limit gets a lower limit on its reason, until its verdict fits", async () => {
  const { model, calls } = await connected(({ sent }) => {
    const reason = "1".repeat(Number(/"maxLength":(\d+)/.exec(sent)![1]));
    return { text: JSON.stringify({ reason, verdict: "fail" }), usage: { output: reason.length + 20 } };
  }, 120);
  const question = { system: "Judge.", question: "{}", allowed: ["pass", "fail"], maxTokens: 120 };
  expect([(await askJudge(model, question)).verdict, calls.length]).toEqual(["fail", 2]);
});

test.for([
  [400, "unknown field"],
  [404, "No endpoints found that can handle the requested parameters"],
  [500, "Input should be 'text' or 'json_object'"],
] as const)(
  "a server that rejects a schema with %i is asked without one from then on",
  async ([status, message]) => {
    const { text, calls } = await proposeWith(({ body, index }) =>
      body["response_format"] ? errorReply(status, { message }) : { text: index < 2 ? "No." : EDIT },
    );
    expect(text).toContain("Be kind.");
    expect(calls.map(({ body }) => "response_format" in body)).toEqual([true, false, false]);
  },
);

test("Anthropic's API gets the schema without the bounds that it rejects", async () => {
  const { calls } = await proposeWith(() => ({ text: EDIT }), 400, "anthropic");
  expect(calls[0]!.body).toMatchObject({
    output_config: { format: { type: "json_schema", schema: { additionalProperties: false } } },
  });
  expect(calls[0]!.sent).not.toMatch(/maxLength|minLength|maxItems|\$schema/);
});
