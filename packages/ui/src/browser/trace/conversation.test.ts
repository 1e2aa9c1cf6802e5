import { REPEATED_IMAGE } from "@evalfarm/protocol";
import fc from "fast-check";
import { h } from "preact";
import { renderToString } from "preact-render-to-string";
import { expect, test } from "vitest";
import { ConversationView } from "./conversation-view.tsx";
import { type Turn, conversationsOf } from "./conversation.ts";

const DATA = `/9j/${"A".repeat(40)}`;
const URL = `data:image/jpeg;base64,${DATA}`;
const CODE = 'print("a")\nprint("b")';

function shown(turns: Turn[]) {
  return renderToString(h(ConversationView, { turns }))
    .replace(/<img src="([^"]*)"/g, (_, src) => ` IMAGE ${src === URL ? "ok" : src} <`)
    .replace(/(?:<[^>]*>|\s)+/g, " ")
    .replaceAll("&quot;", '"')
    .trim();
}

function read(calls: object[], transcript: unknown = null) {
  const all = calls.map((call) => ({ by: "app", error: null, ...call }));
  const { main, behind } = conversationsOf({ transcript, calls: all } as never);
  return [shown(main), shown(behind)];
}

/** Two calls, of which the second resends the first's messages, with the image as the gateway then keeps it. */
function twoCalls(
  request: (messages: object[]) => object,
  response: (reply: object) => object,
  said: (data: string) => object,
  first: object,
  result: object,
  last: object,
) {
  return [
    { request: request([said(DATA)]), response: response(first) },
    { request: request([said(REPEATED_IMAGE), first, result].flat()), response: response(last) },
  ];
}

const text = { type: "text", text: "Look" };
const user = (...content: object[]) => ({ role: "user", content });
const assistant = (...content: object[]) => ({ role: "assistant", content });
const urlOf = (data: string) => (data === DATA ? URL : data);
const APIS = {
  anthropic: twoCalls(
    (messages) => ({ system: "Be brief", messages }),
    (reply) => reply,
    (data) => user(text, { type: "image", source: { type: "base64", data } }),
    assistant(
      { type: "thinking", thinking: "Hm" },
      { type: "tool_use", id: "1", name: "run", input: { code: CODE } },
    ),
    user({ type: "tool_result", tool_use_id: "1", content: '{"n":1}' }),
    assistant({ type: "text", text: "Done" }),
  ),
  "openai chat": twoCalls(
    (messages) => ({ messages: [{ role: "developer", content: "Be brief" }, ...messages] }),
    (message) => ({ choices: [{ message }] }),
    (data) => user(text, { type: "image_url", image_url: { url: urlOf(data) } }),
    {
      role: "assistant",
      reasoning: "Hm",
      tool_calls: [{ id: "1", function: { name: "run", arguments: JSON.stringify({ code: CODE }) } }],
    },
    { role: "tool", tool_call_id: "1", content: '{"n":1}' },
    { role: "assistant", content: "Done" },
  ),
  "openai responses": twoCalls(
    (input) => ({ instructions: "Be brief", input }),
    (output) => ({ output }),
    (data) => user({ type: "input_text", text: "Look" }, { type: "input_image", image_url: urlOf(data) }),
    [
      { type: "reasoning", summary: [{ type: "summary_text", text: "Hm" }] },
      { type: "function_call", call_id: "1", name: "run", arguments: JSON.stringify({ code: CODE }) },
    ],
    { type: "function_call_output", call_id: "1", output: '{"n":1}' },
    [assistant({ type: "output_text", text: "Done" })],
  ),
  gemini: twoCalls(
    (contents) => ({ systemInstruction: { parts: [{ text: "Be brief" }] }, contents }),
    (content) => ({ candidates: [{ content }] }),
    (data) => ({ role: "user", parts: [{ text: "Look" }, { inlineData: { data } }] }),
    {
      role: "model",
      parts: [{ thought: true, text: "Hm" }, { functionCall: { name: "run", args: { code: CODE } } }],
    },
    { role: "user", parts: [{ functionResponse: { id: "its own", name: "run", response: { n: 1 } } }] },
    { role: "model", parts: [{ text: "Done" }] },
  ),
  bedrock: twoCalls(
    (messages) => ({ system: [{ text: "Be brief" }], messages }),
    (message) => ({ output: { message } }),
    (bytes) => user({ text: "Look" }, { image: { format: "jpeg", source: { bytes } } }),
    assistant(
      { reasoningContent: { reasoningText: { text: "Hm" } } },
      { toolUse: { toolUseId: "1", name: "run", input: { code: CODE } } },
    ),
    user({ toolResult: { toolUseId: "1", content: [{ json: { n: 1 } }] } }),
    assistant({ text: "Done" }),
  ),
};
const WHOLE =
  'system Be brief user Look IMAGE ok assistant reasoning Hm tool call: run code print("a") print("b") tool result n 1 assistant Done';

test.for(Object.entries(APIS))("calls to %s read as one conversation", ([, calls]) => {
  expect(read(calls)).toEqual([WHOLE, ""]);
});

test("the calls stand for a reported transcript only if they have all that it says", () => {
  const told = (content: string) => [
    { role: "user", content: "Look" },
    { role: "assistant", content },
  ];
  expect(read(APIS.gemini, told("Done"))).toEqual([WHOLE, ""]);
  expect(read(APIS.gemini, told("Edited"))).toEqual(["user Look assistant Edited", WHOLE]);
});

test("a judge's and a simulated user's calls are no part of the conversation", () => {
  const others = ["grader", "simulator"].map((by) => ({
    by,
    request: { input: by },
    response: { output: [] },
  }));
  expect(read([...APIS.bedrock, ...others])).toEqual([WHOLE, ""]);
});

test("results go under their calls whatever their order, with their images", () => {
  const use = (id: string) => ({ type: "tool_use", id, name: id, input: {} });
  const result = (id: string, content: unknown) => ({
    type: "tool_result",
    tool_use_id: id,
    content,
    is_error: id === "b",
  });
  const image = [{ type: "image", source: { data: DATA } }];
  expect(
    read(
      [],
      [assistant(use("a"), use("b")), user(result("b", "no"), result("a", image), result("c", "stray"))],
    )[0],
  ).toBe(
    "assistant tool call: a tool result [image] IMAGE ok tool call: b tool error no tool tool result stray",
  );
});

test("an address, an SVG and an SVG that claims to be a PNG are not shown as images", () => {
  const svg = btoa('<svg xmlns="http://www.w3.org/2000/svg"><script>1</script></svg>');
  const urls = [
    `https://example.com${DATA}`,
    `data:image/svg+xml;base64,${svg}`,
    `data:image/png;base64,${svg}`,
  ];
  const [main] = read([], [user(...urls.map((url) => ({ type: "image_url", image_url: { url } })))]);
  expect(main).not.toMatch(/IMAGE|PHN2/);
  expect(main).toMatch(/example\.com.*\[file of \d+ bytes\]/);
});

test("a transcript of any other shape is shown as JSON, and a speaker keeps its name", () => {
  expect(read([], [{ step: 1 }, { role: "critic", content: "No" }])[0]).toBe(
    'assistant { "step": 1 } critic No',
  );
});

test("any request, response and transcript can be rendered", () => {
  const key = fc.constantFrom(
    ..."role type text content function name tool_calls choices message messages output system error".split(
      " ",
    ),
  );
  const word = fc.constantFrom("user", "tool_use", "tool_result", "function_call", "thinking", "", 1, null);
  const { json } = fc.letrec((tie) => ({
    json: fc.oneof(
      { maxDepth: 5 },
      word,
      fc.array(tie("json"), { maxLength: 2 }),
      fc.dictionary(key, tie("json"), { maxKeys: 5 }),
    ),
  }));
  const property = fc.property(json, json, json, (request, response, transcript) => {
    expect(read([{ request, response }], transcript).join()).not.toMatch(/undefined|\[object/);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
