import type { CallBodies } from "@evalfarm/protocol";
import fc from "fast-check";
import { expect, test } from "vitest";
import { type TraceMessage, exchangeOf, messagesOf } from "./conversation.ts";

function lines(messages: TraceMessage[]) {
  return messages.flatMap(({ role, parts }) =>
    parts.map(({ label, text }) => [role, label, text].filter(Boolean).join(" | ")),
  );
}

const EXCHANGES: Record<string, CallBodies> = {
  messages: {
    request: { system: [{ type: "text", text: "Be brief" }], messages: [{ role: "user", content: "Add" }] },
    response: { role: "assistant", content: [{ type: "tool_use", name: "add", input: "1+1" }] },
  },
  "chat completions": {
    request: {
      messages: [
        { role: "system", content: "Be brief" },
        { role: "user", content: [{ type: "text", text: "Add" }] },
      ],
    },
    response: {
      choices: [
        {
          message: {
            role: "assistant",
            content: null,
            tool_calls: [{ function: { name: "add", arguments: "1+1" } }],
          },
        },
      ],
    },
  },
  responses: {
    request: { instructions: "Be brief", input: "Add" },
    response: { output: [{ type: "function_call", name: "add", arguments: "1+1" }] },
  },
};

test.for(Object.entries(EXCHANGES))("a call to the %s API reads as a conversation", ([, bodies]) => {
  expect(lines(exchangeOf(bodies))).toEqual([
    "system | Be brief",
    "user | Add",
    "assistant | tool call: add | 1+1",
  ]);
});

test("Inspect's reasoning and tool calls are labelled separately from its text", () => {
  const content = [
    { type: "reasoning", reasoning: "Hm" },
    { type: "text", text: "Adding" },
  ];
  expect(
    lines(messagesOf([{ role: "assistant", content, tool_calls: [{ function: "add", arguments: "1+1" }] }])),
  ).toEqual(["assistant | reasoning | Hm", "assistant | Adding", "assistant | tool call: add | 1+1"]);
});

test("a transcript of any other shape is shown as JSON", () => {
  expect(lines(messagesOf([{ step: 1 }, 7]))).toEqual(['transcript | {\n  "step": 1\n}', "transcript | 7"]);
});

test("any request and response body is rendered as text", () => {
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
  const property = fc.property(json, json, (request, response) => {
    const messages = exchangeOf({ request, response } as CallBodies);
    const shown = messages.flatMap(({ role, parts }) => [
      role,
      ...parts.flatMap(({ label, text }) => [label ?? "", text]),
    ]);
    expect(shown.filter((each) => typeof each !== "string")).toEqual([]);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test("an image in a request is shown as one, in each API's form, and no address is", () => {
  const data = "/9j/4AAQ+w==";
  const content = [
    { type: "image_url", image_url: { url: `data:image/jpeg;base64,${data}` } },
    { type: "image", source: { type: "base64", data } },
    { image: { format: "jpeg", source: { bytes: data } } },
    { type: "image_url", image_url: { url: "https://example.com/9j/a" } },
  ];
  const requests = [
    { messages: [{ role: "user", content }] },
    { contents: [{ parts: [{ inlineData: { data } }] }] },
  ];
  const parts = requests.flatMap((request) => exchangeOf({ request, response: null })[0]!.parts);
  const url = `data:image/png;base64,${data}`;
  expect(parts.map(({ image }) => image)).toEqual([url, url, url, undefined, url]);
});
