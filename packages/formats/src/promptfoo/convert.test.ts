import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import fc from "fast-check";
import { parse } from "smol-toml";
import { expect, onTestFinished, test } from "vitest";
import { readCases } from "../cases/read-cases.ts";
import { readConfig } from "../config/read-config.ts";
import { fillText, inputValues } from "../prompts/template.ts";
import { convertPromptfoo } from "./convert.ts";
import { render, toTemplate } from "./nunjucks.ts";

const BASE = { prompts: ["{{q}}"], providers: ["openai:gpt-5"], tests: [{ vars: { q: "a" } }] };

/** Also checks that the result is a config and cases that evalfarm reads. */
async function convert(config: object | string, others: Record<string, string> = {}) {
  const root = mkdtempSync(join(tmpdir(), "promptfoo-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const write = (files: Record<string, string>) => {
    for (const [name, text] of Object.entries(files)) {
      mkdirSync(dirname(join(root, name)), { recursive: true });
      writeFileSync(join(root, name), text);
    }
  };
  write({
    "p.yaml": typeof config === "string" ? config : JSON.stringify({ ...BASE, ...config }),
    ...others,
  });
  const { files, notes } = await convertPromptfoo(join(root, "p.yaml"));
  write(files);
  await readConfig(join(root, "eval.toml"));
  return {
    files,
    config: parse(files["eval.toml"]!),
    cases: await readCases(join(root, "cases.jsonl"), {}),
    notes: notes.map(({ what, where }) => `${what}: ${where.join("; ")}`).join("\n"),
  };
}

test("a template sends what Nunjucks would, whatever braces its text has", () => {
  const pieces = [
    "{{q}}",
    "{{ o.k[0] }}",
    "{input}",
    "{input.q}",
    '{"a":',
    "} ",
    "{ ",
    "{# c #}",
    "{% raw %}{{input}}{{q}}{% endraw %}",
  ];
  const vars = { q: "{input.q}", o: { k: ["$&"] } };
  const check = fc.property(fc.array(fc.constantFrom(...pieces)), (chosen) => {
    const template = chosen.join("");
    expect(fillText(toTemplate(template), inputValues(vars))).toBe(render(template, vars));
  });
  fc.assert(check, { seed: 1 });
  expect(render('{"a":{{ o.k[0] }}}{# c #}{% raw %}{{q}}{% endraw %}', vars)).toBe('{"a":$&}{{q}}');
});

test("prompts and models that differ in one key each are a matrix", async () => {
  const { config, files } = await convert(
    { prompts: ["file://prompts/*.txt"], providers: ["openai:chat:a", "openai:b"] },
    { "prompts/p.txt": "One {{q}}\r\n---\r\nTwo {{q}}\r\n", "prompts/deep/no.txt": "No" },
  );
  expect(config).toMatchObject({
    run: { model: "{model}", upstream: "openai", user: "{user}" },
    matrix: { model: ["a", "b"], user: ["p.md", "p_2.md"] },
  });
  expect(files["workspace/p_2.md"]).toBe("Two {input.q}\n");
});

test("each provider keeps its settings, and no secret is copied or printed", async () => {
  const { config, notes, files } = await convert({
    providers: [
      { id: "google:gemini-3", config: { generationConfig: { maxOutputTokens: 9, topK: 2 } } },
      { "bedrock:us.a-v1:0": { config: { temperature: "0" } } },
      {
        id: "azure:chat:mine",
        label: "prod",
        config: { apiKey: "SECRET", apiHost: "h", reasoning_effort: "low" },
      },
      "ollama:chat:llama3:8b",
      "https://example.com/?key=SECRET",
      "openai:image:x",
    ],
  });
  expect(config["variants"]).toMatchObject([
    { upstream: "gemini", model: "gemini-3", max_tokens: 9, temperature: "" },
    { upstream: "bedrock", model: "us.a-v1:0", temperature: 0 },
    { upstream: "azure", model: "mine", name: "prod", effort: "low" },
    { upstream: "local", model: "llama3:8b" },
  ]);
  for (const word of ["`topK`", "`apiKey`: prod", "base_url", "--local-model", "provider 5", "provider 6"]) {
    expect(notes).toContain(word);
  }
  expect(JSON.stringify([notes, files])).not.toContain("SECRET");
});

test("earlier messages go into each case's input", async () => {
  const chat =
    "- { role: user, content: Hi }\n- { role: assistant, content: Ho }\n- { role: user, content: '{{q}}' }";
  const { cases } = await convert({ prompts: "file://chat.yaml" }, { "chat.yaml": chat });
  expect(cases[0]?.input).toMatchObject([{ content: "Hi" }, { role: "assistant" }, { content: "a" }]);
  const { notes } = await convert({ prompts: ["file://chat.yaml", "{{q}}"] }, { "chat.yaml": chat });
  expect(notes).toMatch(/Left out a prompt .*: chat/);
});

test("variables expand, load files and name each other, and metadata is kept", async () => {
  const { cases } = await convert(
    {
      defaultTest: "file://default.yaml",
      tests: [
        {
          description: "d",
          vars: { q: ["{{n}} {{x}}", "file://q.txt"], n: [1, 2] },
          metadata: { tags: ["t"] },
        },
      ],
    },
    { "q.txt": " b\n", "default.yaml": "vars: { q: unused, z: 0 }" },
  );
  expect(cases).toMatchObject([
    {
      id: "d",
      input: { q: "[1,2] {{x}}" },
      fields: { vars: { n: [1, 2], z: 0 }, tags: ["t"], metadata: { tags: ["t"] } },
    },
    { id: "d #2", input: { q: "b" } },
  ]);
});

test("a scenario runs each test with each setting, and an answer in a variable stays out of the input", async () => {
  const assert = [{ type: "equals", value: "{{answer}}" }];
  const { cases } = await convert(
    { prompts: ["{{q}} in {{to}}"], tests: undefined, scenarios: ["file://s/"] },
    {
      "s/one.json": JSON.stringify({
        config: [{ vars: { to: "fr", answer: "oui" } }, { vars: { to: "de", answer: "ja" } }],
        tests: [{ description: "two\nlines", vars: { q: "yes" }, assert }],
      }),
    },
  );
  expect(cases.map(({ id, input, fields }) => [id, input, fields["assert equals"]])).toEqual([
    ["two lines", { q: "yes", to: "fr" }, "oui"],
    ["two lines #2", { q: "yes", to: "de" }, "ja"],
  ]);
});

test("a table's prefix, suffix, metric and lists are carried over", async () => {
  const { cases, files, notes } = await convert(
    { tests: "file://t.csv" },
    {
      "t.csv":
        'q,__prefix,__suffix,__metric,__expected,__metadata:tags[]\na,Of {{q}}: ,,Right,b,"x\\,y,z"\n{{env.K}},,,,c,\n',
    },
  );
  expect(fillText(files["workspace/prompt-1.md"]!, inputValues(cases[0]!.input))).toBe("Of a: a\n");
  expect(cases[0]?.fields).toMatchObject({ "assert Right": "b", tags: ["x,y", "z"] });
  expect(notes).toMatch(/env.*: test-2/);
  expect(notes).not.toContain("Dropped");
});

test("files may list prompts and providers, and one that is left out costs no other", async () => {
  const tools = [{ type: "function", function: { name: "find" } }];
  const providers = [
    "echo",
    {
      id: "openai:responses",
      config: { model: "gpt-5", reasoning: { effort: "low" }, tools: "file://t.json" },
    },
    "vertex:claude-haiku-4-5",
    "openrouter:meta/llama:free",
  ];
  const { config, files, notes } = await convert(
    { prompts: "file://prompts.yaml", providers: "file://providers.json" },
    {
      "prompts.yaml": "- '[{{q}}] why?'\n- file://chat.json",
      "chat.json": '[{"role": "user", "content": {{ q | dump }}}]',
      "providers.json": JSON.stringify(providers),
      "t.json": JSON.stringify(tools),
    },
  );
  expect([files["workspace/prompt-1.md"], files["workspace/chat.md"]]).toEqual([
    "[{input.q}] why?\n",
    "{input.q}\n",
  ]);
  expect((config["variants"] as object[]).filter((_, at) => at % 2 === 0)).toMatchObject([
    { model: "gpt-5", effort: "low", tools: "tools.json" },
    { model: "claude-haiku-4-5", upstream: "anthropic", tools: "" },
    { model: "meta/llama:free", upstream: "openrouter" },
  ]);
  expect(notes).toMatch(/provider 1 of file:..providers.json[^]*upstreams.openrouter/);
  expect(notes).not.toContain("Dropped");
});

test("each assertion that a model grades by a text becomes a rubric", async () => {
  const assert = [
    { type: "g-eval", value: ["Short", "Kind"] },
    { type: "assert-set", metric: "Facts", assert: [{ type: "factuality", value: "It is {{q}}" }] },
  ];
  const { cases } = await convert({ defaultTest: { assert } });
  expect(cases[0]?.fields).toEqual({
    "assert g-eval": ["Short", "Kind"],
    "assert Facts": ["The output does not disagree with these facts: It is a"],
  });
});

test("assertions keep their weights, thresholds and metrics", async () => {
  const { config, cases } = await convert(
    {
      assertionTemplates: { short: { type: "not-contains", value: "x", weight: 2, metric: "Short" } },
      defaultTest: { assert: [{ $ref: "#/assertionTemplates/short" }] },
      tests: "file://t.csv",
    },
    { "t.csv": "Title\nq;__expected;__Expected2\na;similar: b;similar(0.9): c\n" },
  );
  expect(config["graders"]).toMatchObject([
    { name: "Short", check: "contains", negate: true, weight: 2, column: "assert Short" },
    { name: "similar", check: "similarity", threshold: 0.8 },
    { name: "similar #2", threshold: 0.9 },
  ]);
  expect(cases[0]?.fields).toEqual({ "assert Short": "x", "assert similar": "b", "assert similar #2": "c" });
});

test.each([
  [{ assert: [{ type: "javascript", value: "true" }] }, "`javascript`"],
  [{ assert: [{ type: "equals", value: "file://a.py" }] }, "a.py is code"],
  [{ assert: [{ type: "equals", value: "a", transform: "output" }] }, "`transform`"],
  [{ assert: [{ type: "contains", value: "{{ q | upper }}" }] }, "Nunjucks"],
  [{ assert: [{ type: "regex", value: "a(?=b)" }] }, "lookaround"],
  [{ assert: [{ type: "regex", value: String.raw`\p{L}` }] }, "RE2"],
  [{ assert: [{ type: "contains-any", value: [] }] }, "pattern is empty"],
  [{ assert: [{ type: "assert-set", threshold: 0.5, assert: [] }] }, "`assert-set`"],
  [{ options: { transform: "output" } }, "`options.transform`"],
  [{ threshold: 0.5 }, "only if all"],
])("a test that loses %j is named and tagged", async (lossy, word) => {
  const { cases, notes } = await convert({
    tests: [...BASE.tests, { description: "mine", vars: { q: "b" }, ...lossy }],
  });
  expect(notes.split("\n").find((line) => line.includes(word))).toMatch(/^Dropped .*: mine$/);
  expect(cases.map(({ fields }) => fields["tags"])).toEqual([undefined, ["incomplete"]]);
});

test.each([
  ["prompts: [", /not valid YAML/],
  ["- a", /not a promptfoo config/],
  [
    { prompts: ["{% if q %}a{% endif %}", "file://p.py:make"] },
    /no prompt .*\{% if q %\}.*p\.py:make is code/,
  ],
  [{ prompts: ["file://none.txt"] }, /none.txt does not exist/],
  [{ providers: ["echo"] }, /no provider .*echo/],
  [{ tests: "huggingface://datasets/a" }, /no test .*huggingface/],
  [{ tests: "file://t/*.yaml" }, /matches no file/],
  [{ tests: [{ assert: [{ value: 1 }] }] }, /an assertion of test-1: .*type/],
])("%j is refused", async (config, message) => {
  await expect(convert(config)).rejects.toThrow(message);
});
