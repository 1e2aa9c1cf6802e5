import { expect, test } from "vitest";
import { loadPrompt } from "./prompt-template.ts";

function load(files: Record<string, string | undefined>) {
  const named = Object.fromEntries(Object.keys(files).map((key) => [key, key]));
  const read = async (path: string) => (files[path] === undefined ? undefined : Buffer.from(files[path]));
  return loadPrompt({ model: "m", upstream: "u", ...named }, read);
}

test.each([
  ["Q: {input}\n", "why", "Q: why"],
  ["Q:\r\n{input}\r\n", "a\r\nb", "Q:\na\r\nb"],
  ["{input}", { a: 1 }, '{"a":1}'],
  ["{input.a.0.b} {input.first name}", { a: [{ b: null }], "first name": "Ana" }, "null Ana"],
  ["{input.a}", '{"a": "from a cell"}', "from a cell"],
  [
    '{"q":{"r":{input}}} {other} {{other}} {{input}} {{input.x}}',
    1,
    '{"q":{"r":1}} {other} {{other}} {input} {input.x}',
  ],
  ["{input.a} {input.b}", { a: "{input.b} $& $1", b: "x" }, "{input.b} $& $1 x"],
])("%j is filled once from %j, and other braces stay", async (user, input, content) => {
  expect((await load({ user })).render(input).messages).toEqual([{ role: "user", content }]);
});

test.each([
  [{ name: "Ana" }, "system has {input.constructor}, which the case's input lacks. Its fields are: name"],
  ["plain", 'which the case\'s input lacks. It is "plain"'],
  [[{ role: "bot", content: "x" }], 'message 1 of the input has the role "bot"'],
  [[{ role: "user", content: [{ type: "image_url", image_url: { url: "x" } }] }], "`attachments`"],
  [[{ role: "assistant", content: "x" }], "none from the user"],
])("the input %j is refused with its cause", async (input, message) => {
  const template = await load({ system: "{input.constructor}" });
  expect(() => template.render(input)).toThrow(message);
});

test("earlier messages are kept, and the user's template wraps the last", async () => {
  const earlier = [
    { role: "user", content: "one" },
    { role: "assistant", content: "two" },
  ];
  const template = await load({ system: "Be brief.", user: "<{input}>" });
  expect(template.render([...earlier, { role: "user", content: "three" }]).messages).toEqual([
    { role: "system", content: "Be brief." },
    ...earlier,
    { role: "user", content: "<three>" },
  ]);
});

test("tools are read in each API's form, and a value keeps its type in JSON", async () => {
  const parameters = { type: "object" };
  const tools = [
    { type: "function", function: { name: "a", parameters } },
    { name: "b", input_schema: parameters, result: "for {input.who}" },
  ];
  const template = await load({ tools: JSON.stringify(tools), schema: '{"enum": "{input.options}"}' });
  expect(template.render({ who: 'a "b"', options: [1, 2] })).toMatchObject({
    tools: [
      { name: "a", parameters },
      { name: "b", parameters, result: 'for a "b"' },
    ],
    schema: { enum: [1, 2] },
  });
});

test.each([
  [{ system: undefined }, 'run.system names the file "system", which the workspace lacks'],
  [{ tools: "[{" }, "tools is not valid JSON"],
  [{ tools: '[{"type": "web_search_20250305", "name": "web_search"}]' }, "unknown key `type`"],
  [{ schema: "[]" }, "schema: the content must be a table"],
])("the files %j are refused with their cause", async (files, message) => {
  await expect(load(files)).rejects.toThrow(message);
});
