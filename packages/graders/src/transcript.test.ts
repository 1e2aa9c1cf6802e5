import { HUNG_UP } from "@evalfarm/protocol";
import type { Json } from "@evalfarm/util";
import fc from "fast-check";
import { expect, test } from "vitest";
import { INCOMPLETE, transcriptOf } from "./transcript.ts";

const WHOLE = [
  { role: "system", content: "Be brief" },
  { role: "user", content: "Add" },
  {
    role: "assistant",
    content: "Adding",
    tool_calls: [{ id: "t1", name: "add", arguments: { a: 1, b: 2 } }],
  },
  { role: "tool", content: "3", tool_call_id: "t1" },
  { role: "assistant", content: "It is 3" },
];
const ARGUMENTS = '{"b": 2, "a": 1}';

const user = (content: Json) => ({ role: "user", content });
const said = (content: Json) => ({ role: "assistant", content });
const calling = (id: string, name: string, args = "{}") => ({
  role: "assistant",
  tool_calls: [{ id, type: "function", function: { name, arguments: args } }],
});
const result = (tool_call_id: string, content: string) => ({ role: "tool", tool_call_id, content });
const chat = (messages: Json[], message: Json) => ({
  request: { messages },
  response: { choices: [{ message }] },
});

function lines(calls: Parameters<typeof transcriptOf>[1]) {
  return transcriptOf(null, calls).map(({ role, content, tool_calls = [] }) =>
    [`${role}:`, content, ...tool_calls.map(({ name }) => `${name}()`)].filter(Boolean).join(" "),
  );
}

const thinking = { type: "thinking", thinking: "Hm" };
const text = (words: string) => ({ type: "text", text: words });
const use = { type: "tool_use", id: "t1", name: "add", input: { a: 1, b: 2 } };
const ANTHROPIC = [
  user("Add"),
  said([thinking, text("Adding"), use]),
  user([{ type: "tool_result", tool_use_id: "t1", content: [text("3")] }]),
];
const anthropic = (block: Json) => [
  {
    request: { system: "Be brief", messages: [user("Add")] },
    response: said([thinking, text("Adding"), block]),
  },
  { request: { system: [text("Be brief")], messages: ANTHROPIC }, response: said([text("It is 3")]) },
];
const { role: _, ...streamed } = { ...calling("t1", "add", ARGUMENTS), content: "Adding" };
const CHAT = [
  { role: "developer", content: "Be brief" },
  user("Add"),
  { role: "assistant", ...streamed },
  result("t1", "3"),
];
const OUTPUT: Json[] = [
  { type: "reasoning", summary: [] },
  { type: "message", ...said([{ type: "output_text", text: "Adding" }]) },
  { type: "function_call", id: "fc_1", call_id: "t1", name: "add", arguments: ARGUMENTS },
];
const TOOL_OUTPUT = { type: "function_call_output", call_id: "t1", output: "3" };
const responses = (second: object) => [
  { request: { instructions: "Be brief", input: "Add" }, response: { id: "r1", output: OUTPUT } },
  { request: { instructions: "Be brief", ...second }, response: { output: [said("It is 3")] } },
];

test.for(
  Object.entries({
    "Anthropic's messages": anthropic(use),
    "Anthropic's streams": anthropic({ ...use, input: {}, partial_json: ARGUMENTS }),
    "chat completions": [chat(CHAT.slice(0, 2), CHAT[2]!), chat(CHAT, said("It is 3"))],
    "streamed chat completions": [chat(CHAT.slice(0, 2), streamed), chat(CHAT, { content: "It is 3" })],
    responses: responses({ input: [user("Add"), ...OUTPUT, TOOL_OUTPUT] }),
    previous_response_id: responses({ previous_response_id: "r1", input: [TOOL_OUTPUT] }),
  }),
)("an agent's loop over %s gives each message once", ([, calls]) => {
  expect(transcriptOf(null, calls)).toEqual(WHOLE);
});

test.for(
  Object.entries<Json>({
    OpenAI: [...CHAT, said("It is 3")],
    Anthropic: { system: "Be brief", messages: [...ANTHROPIC, said("It is 3")] },
    Inspect: [
      ...CHAT.slice(0, 2),
      {
        ...said([{ type: "reasoning", reasoning: "Hm" }, text("Adding")]),
        tool_calls: [{ id: "t1", function: "add", arguments: { a: 1, b: 2 }, type: "function" }],
      },
      { ...result("t1", "3"), function: "add" },
      said("It is 3"),
    ],
  }),
)("a reported transcript in %s's shape is used in place of the calls", ([, reported]) => {
  expect(transcriptOf(reported, [chat([user("Other")], said("No"))])).toEqual(WHOLE);
});

test("independent calls follow each other, and a reply that repeats is kept", () => {
  const calls = [chat([user("a")], said("yes")), chat([user("b")], said("yes"))];
  expect(lines(calls)).toEqual(["user: a", "assistant: yes", "user: b", "assistant: yes"]);
});

test("a history that is cut to a window loses and repeats nothing, even if its turns are alike", () => {
  const calls = [
    chat([user("go")], calling("0", "step")),
    chat([user("go"), calling("0", "step"), result("0", "1")], calling("0", "step")),
    chat([calling("0", "step"), result("0", "2")], said("More?")),
    chat([said("More?"), user("go")], said("Done")),
  ];
  expect(lines(calls).join(", ")).toBe(
    "user: go, assistant: step(), tool: 1, assistant: step(), tool: 2, assistant: More?, user: go, assistant: Done",
  );
});

test("an edited reply, shortened arguments and a cleared result are not new", () => {
  const start = [user("go"), said("Plan"), user("ok")];
  const calls = [
    chat([user("go")], said("<think>Hm</think>Plan")),
    chat(start, calling("1", "write", '{"text": "long"}')),
    chat([...start, calling("1", "write", '{"text": "long"}'), result("1", "saved")], calling("2", "test")),
    chat(
      [user("Summary"), calling("1", "write"), result("1", "…"), calling("2", "test"), result("2", "ok")],
      said("Done"),
    ),
  ];
  expect(lines(calls).slice(2).join(", ")).toBe(
    "user: ok, assistant: write(), tool: saved, assistant: test(), user: Summary, tool: ok, assistant: Done",
  );
});

test("failed, retried and embeddings calls add only what the app sent in its conversation", () => {
  const asked = chat([user("go")], calling("1", "pay"));
  const calls = [
    { path: "/embeddings", request: { input: "go" }, response: '{"data": … [cut]' },
    { path: "/messages/count_tokens", request: { messages: [user("draft")] }, response: { input_tokens: 1 } },
    { ...asked, error: "the stream broke off" },
    { ...asked, error: HUNG_UP },
    asked,
    {
      request: { messages: [user("go"), calling("1", "pay"), result("1", "paid")] },
      response: null,
      error: "400",
    },
  ];
  expect(lines(calls)).toEqual(["user: go", "assistant: pay()", "tool: paid"]);
});

test("a dropped body is made up for by a later request, and otherwise marked", () => {
  const lost = { request: { messages: [user("go")] }, response: '{"choices… [cut]' };
  const next = chat([user("go"), calling("1", "pay"), result("1", "paid")], said("Done"));
  expect(lines([lost, next])).toEqual(["user: go", "assistant: pay()", "tool: paid", "assistant: Done"]);
  expect(lines([lost])).toEqual(["user: go", `system: ${INCOMPLETE}`]);
  expect(lines([{ ...next, request: '{"messages… [cut]' }])).toEqual(["assistant: Done"]);
});

test("any JSON gives a transcript that reads back as itself", () => {
  const keys =
    "role type text content function name tool_calls arguments id tool_call_id messages choices message error";
  const words = [
    "user",
    "assistant",
    "tool",
    "tool_use",
    "tool_result",
    "function_call",
    "{}",
    '"{}"',
    "",
    1,
    null,
  ];
  const { json } = fc.letrec((tie) => ({
    json: fc.oneof(
      { maxDepth: 5 },
      fc.constantFrom(...words),
      fc.array(tie("json"), { maxLength: 3 }),
      fc.dictionary(fc.constantFrom(...keys.split(" ")), tie("json"), { maxKeys: 6 }),
    ),
  })) as { json: fc.Arbitrary<Json> };
  const property = fc.property(json, json, (request, response) => {
    for (const once of [
      transcriptOf(request, [{ request, response }]),
      transcriptOf(null, [chat([request], response)]),
    ]) {
      expect(transcriptOf(once, [])).toEqual(once);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 500, examples: [[WHOLE as Json, null]] });
});

const GEMINI = [
  { role: "user", parts: [{ text: "Add" }] },
  {
    role: "model",
    parts: [
      { text: "Hm", thought: true },
      { text: "Adding" },
      { functionCall: { id: "t1", name: "add", args: { a: 1, b: 2 } }, thoughtSignature: "c2ln" },
    ],
  },
  { role: "user", parts: [{ function_response: { id: "t1", name: "add", response: { sum: 3 } } }] },
  { role: "model", parts: [{ text: "It is 3" }] },
];
const CONVERSE = [
  user([{ text: "Add" }, { cachePoint: { type: "default" } }]),
  said([
    { reasoningContent: { reasoningText: { text: "Hm" } } },
    { text: "Adding" },
    { toolUse: { toolUseId: "t1", name: "add", input: { a: 1, b: 2 } } },
  ]),
  user([{ toolResult: { toolUseId: "t1", content: [{ json: { sum: 3 } }] } }]),
  said([{ text: "It is 3" }]),
];

test.for<[string, (turns: number) => object]>([
  [
    "Gemini",
    (turns) => ({
      request: { systemInstruction: { parts: [{ text: "Be brief" }] }, contents: GEMINI.slice(0, turns) },
      response: { candidates: [{ content: GEMINI[turns] }] },
    }),
  ],
  [
    "Bedrock",
    (turns) => ({
      request: { system: [{ text: "Be brief" }], messages: CONVERSE.slice(0, turns) },
      response: { output: { message: CONVERSE[turns] } },
    }),
  ],
])("%s's calls give the same transcript, to which a service's add nothing", ([, callAfter]) => {
  const toService = { method: "POST", ...chat([user("Look up")], said("Found")) };
  const calls = [callAfter(1), toService, callAfter(3)] as Parameters<typeof transcriptOf>[1];
  expect(transcriptOf(null, calls)).toEqual(
    WHOLE.with(3, { role: "tool", content: '{"sum":3}', tool_call_id: "t1" }),
  );
});
