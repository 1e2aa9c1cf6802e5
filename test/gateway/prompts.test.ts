import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { LANGUAGE_MODELS } from "../../apps/worker/src/jobs/prompt/language-models.ts";
import { runDirect } from "../support/direct-jobs.ts";
import { mockProvider } from "../support/provider.ts";

const CLAUDE = { model: "claude-sonnet-5-5", upstream: "anthropic" };
const GPT = { model: "gpt-5-mini", upstream: "openai" };
const PDF = { "0000/bill.pdf": Buffer.from("%PDF-1.4") };
const CLOSED = {
  type: "object",
  properties: { a: { type: "string" } },
  required: ["a"],
  additionalProperties: false,
};
const refusal = (status: number, message: string) => ({
  status,
  body: JSON.stringify({ error: { message } }),
});

test("a prompt's settings reach each API under its own names", async () => {
  const { env, calls } = await mockProvider();
  const settings = { system: "p.md", schema: "s.json", effort: "low", max_tokens: 99 };
  const files = { "p.md": "Be brief.", "s.json": JSON.stringify(CLOSED), "open.json": '{"type": "object"}' };
  for (const model of [CLAUDE, GPT]) {
    const { output, spend } = await runDirect({ ...model, ...settings }, { env, files, attachments: PDF });
    expect([output, spend.usage?.total_tokens]).toEqual(["hello", 15]);
  }
  await runDirect({ ...GPT, schema: "open.json" }, { env, files });

  expect(calls.map(({ body }) => body)).toMatchObject([
    {
      max_tokens: 99,
      system: [{ text: "Be brief." }],
      output_config: { effort: "low", format: { schema: CLOSED } },
      messages: [{ content: [{ type: "document", source: { data: btoa("%PDF-1.4") } }, { text: "hello" }] }],
    },
    {
      max_completion_tokens: 99,
      reasoning_effort: "low",
      response_format: { json_schema: { schema: CLOSED, strict: true } },
      messages: [
        { content: "Be brief." },
        { content: [{ file: { filename: "bill.pdf" } }, { text: "hello" }] },
      ],
    },
    { response_format: { json_schema: { strict: false } } },
  ]);
});

const MODELS: Record<string, string> = {
  anthropic: CLAUDE.model,
  openai: GPT.model,
  azure: "my-deployment",
  gemini: "gemini-3-flash-preview",
  bedrock: "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
};

test.each(Object.keys(LANGUAGE_MODELS))(
  "%s is sent a prompt's every part, and its reply is metered",
  async (upstream) => {
    const { env, calls } = await mockProvider(() => ({ text: "{}" }));
    const files = { "p.md": "Be brief.", "s.json": JSON.stringify(CLOSED), "t.json": '[{"name": "find"}]' };
    const settings = { system: "p.md", schema: "s.json", tools: "t.json", effort: "low", max_tokens: 987 };
    const input = ["one", "two", "three"].map((content, index) => ({
      role: index === 1 ? "assistant" : "user",
      content,
    }));
    const attachments = { ...PDF, "0001/a.gif": Buffer.from("GIF89a") };
    const app = { model: MODELS[upstream], upstream, ...settings };
    const { output, failure, spend } = await runDirect(app, { env, files, input, attachments });

    expect([output, failure, spend.usage?.total_tokens]).toEqual(["{}", null, 15]);
    const parts = [
      "Be brief.",
      '"two"',
      '"find"',
      '"required"',
      '"low"',
      "987",
      btoa("%PDF-1.4"),
      btoa("GIF89a"),
    ];
    expect(parts.filter((part) => !calls[0]!.sent.includes(part))).toEqual([]);
  },
);

test("Gemini 2 is sent its effort as a number of tokens", async () => {
  const { env, calls } = await mockProvider();
  await runDirect({ model: "gemini-2.5-flash", upstream: "gemini", effort: "medium" }, { env });
  expect(calls[0]!.sent).toContain('"thinkingConfig":{"thinkingBudget":8192}');
});

test("a tool's result goes back to the model, and a call of a tool without one is the output", async () => {
  const { env, calls } = await mockProvider(({ index }) => ({
    text: "",
    call: { id: `t${index}`, name: index === 0 ? "find" : "refund", input: { order: 7 } },
  }));
  const files = { "t.json": '[{"name": "find", "result": {"of": "{input}"}}, {"name": "refund"}]' };
  const { output, messages } = await runDirect({ ...CLAUDE, tools: "t.json" }, { env, files });

  expect(output).toBe('[{"name":"refund","arguments":{"order":7}}]');
  expect(messages.map(({ role }: { role: string }) => role)).toEqual([
    "user",
    "assistant",
    "tool",
    "assistant",
  ]);
  expect(calls[1]!.body.messages).toMatchObject([
    {},
    { content: [{ type: "tool_use", id: "t0" }] },
    { content: [{ type: "tool_result", tool_use_id: "t0", content: '{"of":"hello"}' }] },
  ]);
});

test("a model that loops on its tools is stopped by the limits", async () => {
  const { env, calls } = await mockProvider(() => ({ call: { id: "t", name: "find", input: {} } }));
  const setup = {
    env,
    files: { "t.json": '[{"name": "find", "result": 1}]' },
    job: { limits: { calls: 3 } },
  };
  const { failure } = await runDirect({ ...CLAUDE, tools: "t.json" }, setup);
  expect([failure?.status, calls.length]).toEqual(["over_limit", 3]);
});

test("a refused attachment is named, and nothing but the gateway retries", async () => {
  const replies = [refusal(400, "no files here"), refusal(500, "cannot decode it")];
  const { env, calls } = await mockProvider(({ index }) => replies[index]!);
  const setup = { env, attachments: PDF, upstreams: { openai: { retries: 0 } } };
  const hint = "Check that the model takes the case's attachments: bill.pdf";

  expect((await runDirect(GPT, setup)).failure).toEqual({
    status: "crashed",
    message: `the call to gpt-5-mini was refused with 400: no files here. ${hint}`,
  });
  await expect(runDirect(GPT, setup)).rejects.toMatchObject({
    outcome: "error",
    message: expect.stringContaining(hint),
  });
  expect(calls).toHaveLength(2);
});

test.each([
  [{ user: "p.md" }, "p.md has {input.gone}"],
  [{ effort: "great" }, 'its API has no effort "great"'],
])("a prompt with %j fails without a call", async (settings, message) => {
  const { env, calls } = await mockProvider();
  const { failure } = await runDirect({ ...GPT, ...settings }, { env, files: { "p.md": "{input.gone}" } });
  expect([failure?.message, calls]).toEqual([expect.stringContaining(message), []]);
});

test("a reply that copies the API loosely is still read", async () => {
  const body = JSON.stringify({ choices: [{ message: { content: [{ type: "text", text: "hi" }] } }] });
  const { env } = await mockProvider(() => ({ status: 200, body }));
  expect(await runDirect(GPT, { env })).toMatchObject({ output: "hi", failure: null });
});

test("a slow model times out, and its call is still paid for", async () => {
  const { env } = await mockProvider(() => sleep(1500, {}));
  const { failure, log } = await runDirect(GPT, { env, job: { timeout_seconds: 0.5 } });
  expect(failure?.status).toBe("timed_out");
  expect(log?.calls[0]?.cost_usd).toBeGreaterThan(0);
});
