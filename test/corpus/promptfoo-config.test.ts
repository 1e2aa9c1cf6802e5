import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { embeddingModel } from "../../examples/mock-provider/embeddings.ts";
import type { MockCall } from "../../examples/mock-provider/server.ts";
import { evalfarm, sweep } from "../support/cli.ts";
import { evalFolder, jsonl } from "../support/eval-folder.ts";
import { PROMPTFOO, promptfooEnv } from "../support/promptfoo.ts";
import { mockProvider } from "../support/provider.ts";

/** Each assertion is tried as it is and with `not-`, on an output that meets it and on a near miss. */
const ASSERTIONS: [assertion: { type: string; [key: string]: unknown }, meets: string, misses: string][] = [
  [{ type: "equals", value: "Paris" }, "Paris", "Paris."],
  [{ type: "equals", value: 4 }, "4", "4.0"],
  [{ type: "equals", value: { 1: [2] } }, '{"1": [2.0]}', '{"1": [3]}'],
  [{ type: "equals", value: "{{ city }}!" }, "Oslo!", "{city}!"],
  [{ type: "contains", value: "Par", weight: 3 }, "in Paris", "in paris"],
  [{ type: "contains", value: " no " }, "a no b", "a not b"],
  [{ type: "icontains", value: "é.T" }, "É.t", "Éxt"],
  [{ type: "contains-any", value: ["a|b", 7] }, "x7", "a"],
  [{ type: "icontains-any", value: '"x, y", z' }, "X, Y", "x y"],
  [{ type: "contains-all", value: ["12", "23"] }, "123", "12"],
  [{ type: "icontains-all", value: ["a", "b"] }, "B A", "A"],
  [{ type: "starts-with", value: "(a" }, "(ab", "b\n(a"],
  [{ type: "regex", value: String.raw`^\d{2}.x$` }, "12-x", "12\nx"],
  [{ type: "is-json" }, "[1]", "[1"],
  [{ type: "is-json", value: "file://schema.json" }, '{"1": [2, "x"]}', '{"1": ["x"]}'],
  [{ type: "llm-rubric", value: "It is polite in {{city}}" }, "yes, thanks", "go away"],
  [
    { type: "similar", value: "1 2 3 4", threshold: 0.8, provider: "openai:embedding:e" },
    "1 2 3 4 5",
    "1 2 3 9",
  ],
];

const FILES = {
  "promptfooconfig.yaml": `
prompts:
  - '{"literal": {input}} in {{ city }} <<{{say}}>>'
  - file://chat.json
providers:
  - id: openai:chat:echo
    config: { temperature: 0.5, max_tokens: 50 }
  - id: anthropic:messages:shout
    config: { temperature: 0, max_tokens: 60 }
defaultTest:
  vars: { city: Oslo }
  options: { provider: "openai:chat:judge" }
  assert: [{ type: not-contains, value: sorry }]
tests:
  - file://tests/*.jsonl
  - file://tests.csv
  - description: several
    vars: { say: [a b, a b sorry, a, "file://say.txt"] }
    assert:
      - { type: contains, value: a }
      - { type: assert-set, assert: [{ type: contains, value: b }] }
`,
  "chat.json": JSON.stringify([
    { role: "system", content: 'Reply as {"city": "{{city}}"}' },
    { role: "user", content: "<<{{say}}>>" },
  ]),
  "say.txt": 'b "a"\n',
  "schema.json": JSON.stringify({ required: ["1"], properties: { 1: { items: [{ type: "number" }] } } }),
  "tests.csv": `say,__expected1,__expected2,__description
Rome,Rome,,bare
a c,"contains-all: a, c",not-icontains: B,two cells
a c b,"contains-all: a, c",not-icontains: B,second cell fails
`,
  "tests/each.jsonl": jsonl(
    ASSERTIONS.flatMap(([assertion, ...outputs], index) =>
      [assertion.type, `not-${assertion.type}`].flatMap((type) =>
        outputs.map((say) => ({
          description: `${index} ${type} ${say}`,
          vars: { say },
          assert: [{ ...assertion, type }],
        })),
      ),
    ),
  ),
};

function reply(call: MockCall) {
  if (call.body["model"] === "judge") {
    const pass = /thanks/i.test(call.prompt) && call.prompt.includes("polite in Oslo");
    return { text: JSON.stringify({ reason: "as it reads", pass, verdict: pass ? "pass" : "fail" }) };
  }
  const said = /<<(.*)>>/s.exec(call.prompt)?.[1] ?? "";
  return embeddingModel(call) ?? { text: call.body["model"] === "shout" ? said.toUpperCase() : said };
}

/** What the models under test were asked, whichever way a client spells it. */
function requestsIn(calls: MockCall[]) {
  const textOf = (content: unknown) =>
    Array.isArray(content) ? content.map(({ text }) => text).join("") : content;
  return calls
    .map(({ sent }) => JSON.parse(sent))
    .filter(({ model }) => model === "echo" || model === "shout")
    .map(({ model, temperature, max_tokens, max_completion_tokens, system, messages }) =>
      JSON.stringify([
        [model, temperature, max_tokens ?? max_completion_tokens, textOf(system)],
        messages.map(({ role, content }: Record<string, unknown>) => [role, textOf(content)]),
      ]),
    )
    .sort();
}

test("a converted config sends the requests that promptfoo sends, and passes the same tests", async () => {
  expect(existsSync(PROMPTFOO), "promptfoo is missing. `npm run test:full` installs it.").toBe(true);
  const [folder, provider] = [evalFolder(FILES), await mockProvider(reply)];
  const env = {
    PATH: process.env["PATH"],
    ...provider.env,
    ...promptfooEnv(folder.path("home"), provider.url),
  };
  const args = [PROMPTFOO, "eval", "--no-cache", "--no-table", "--no-write", "--output", "theirs.json"];
  const printed = await new Promise((resolve) =>
    execFile(process.execPath, args, { cwd: folder.root, env }, (_, stdout, stderr) =>
      resolve(stdout + stderr),
    ),
  );
  expect(existsSync(folder.path("theirs.json")), String(printed)).toBe(true);
  const theirRequests = requestsIn(provider.calls.splice(0));
  const theirs = [...folder.json("theirs.json").results.results].map((row) => {
    const variant = `${row.provider.id.split(":").at(-1)}, ${row.prompt.label.includes("chat.json") ? "chat" : "prompt-1"}`;
    return `${variant}: ${row.testCase.description}: ${["passed", "failed", "error"][row.failureReason]}: ${row.response?.output}`;
  });

  const init = await evalfarm(["eval-init", "e", "--from", "promptfooconfig.yaml"], { cwd: folder.root });
  expect(init.code, init.stderr).toBe(0);
  expect(folder.read("e/import-notes.txt")).not.toMatch(/Dropped|Left out/);
  const run = await sweep(folder, [], { cwd: folder.path("e"), env: provider.env });
  expect(run.code, run.stderr).toBe(0);
  const ours = folder
    .rows("e/out/attempts.jsonl")
    .map((row) => `${row.variant}: ${row.case_id.replace(/ #\d$/, "")}: ${row.status}: ${row.output}`);

  expect(ours.toSorted()).toEqual(theirs.toSorted());
  expect(requestsIn(provider.calls)).toEqual(theirRequests);
  expect(ours).toHaveLength(4 * (4 * ASSERTIONS.length + 7));
  expect(ours.filter((row) => /^echo, chat: \d.*: passed:/s.test(row))).toHaveLength(2 * ASSERTIONS.length);
});
