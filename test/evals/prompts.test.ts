import { writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { prepareSubmission } from "../../apps/cli/src/submission/submission.ts";
import { evalfarm } from "../support/cli.ts";
import { evalFolder, jsonl } from "../support/eval-folder.ts";
import { mockProvider } from "../support/provider.ts";

const PNG = Buffer.from("89504e470d0a1a0a0000", "hex");
const PROMPT = 'model = "m", upstream = "openai"';

test.each<[string, object, string, string?]>([
  [`${PROMPT}, user = "p.md"`, { input: { b: 1 } }, 'Case "c" cannot be sent: p.md has {input.a}, which'],
  [`${PROMPT}, user = "none.md"`, {}, 'run.user names the file "none.md"'],
  [`${PROMPT}, user = "cases.jsonl"`, {}, "one of the eval's own files"],
  [`${PROMPT}, user = "Say {input}"`, {}, "`run.user` names a file"],
  [`${PROMPT}, sytem = "p.md"`, {}, "Did you mean `system`?"],
  [`${PROMPT}, effort = "{effort}"`, {}, "unknown placeholder {effort}. Give its values in [matrix]"],
  [`${PROMPT}, max_tokens = "{n}"`, {}, 'whole number above 0, in the variant "x"', 'matrix.n = [1, "x"]'],
  ['model = "m"', {}, "`run.upstream` is missing"],
  ['service = "https://staging"', {}, "must be the name of an upstream"],
  ['service = "s", body = { q = "{inptu}" }', {}, "unknown placeholder {inptu}"],
  ['service = "s", body = { q = "{input.q}" }', {}, "run.body has {input.q}, which the case's input lacks"],
  ['service = "s", path = "/a/{input}"', { input: ".." }, 'no URL can carry "." or ".."'],
  [`service = "s", body = '{"all": {messages}}'`, {}, "would not be valid JSON"],
  ['service = "s", path = "/{input.q}"', { input: { q: 1 }, turns: ["more"] }, "turns would not reach"],
  [PROMPT, {}, "workspace/app.py would never run", 'workspace = "workspace"'],
  ['service = "s", pth = "/a"', {}, "Did you mean `path`?"],
  [PROMPT, {}, "`collect` works only with a command", 'collect = ["*"]'],
  [PROMPT, { attachments: "p.md" }, 'attachment "p.md". A model takes only PNG'],
  [PROMPT, { attachments: "gone.png" }, "does not exist"],
  [PROMPT, { attachments: "../a.png" }, "not inside the eval's own folder"],
  [PROMPT, { attachments: "https://example.com/a.png" }, "downloads nothing"],
])("{ %s } with the case %j is refused before anything runs", async (run, item, message, more = "") => {
  const folder = evalFolder({
    "eval.toml": `cases = "cases.jsonl"\nrun = { ${run} }\n${more}`,
    "cases.jsonl": jsonl([{ id: "c", input: "x", expected: "x", ...item }]),
    "p.md": "{input.a}",
    "workspace/app.py": "",
  });
  await expect(prepareSubmission("sweep", folder.path("eval.toml"), {})).rejects.toThrow(message);
});

test.each<[string, object, string]>([
  [`${PROMPT}, system = "p.md"`, { city: "Oslo" }, "the model gets {city}, {{ input }} as written"],
  [PROMPT, { input: '[{"role": "user", "content": "x"}]' }, "sent as one message"],
  [PROMPT, { persona: "Rude." }, "No simulated user plays"],
  ['service = "s"', {}, "the same request for every case"],
])("{ %s } with the case %j gets a notice", async (run, item, notice) => {
  const folder = evalFolder({
    "eval.toml": `cases = "cases.jsonl"\nrun = { ${run} }`,
    "cases.jsonl": jsonl([{ input: "x", expected: "x", ...item }]),
    "p.md": '{city} {{ input }} {other} {"city": 1} {input} {{input}}',
  });
  const { spec } = await prepareSubmission("sweep", folder.path("eval.toml"), {});
  expect(spec.notices).toEqual([expect.stringContaining(notice)]);
});

test("a judge and a command see the attachments, and a regrade leaves out cases whose attachments or turns changed", async () => {
  const provider = await mockProvider(({ body, sent }) => {
    const verdict = sent.includes(PNG.toString("base64")) ? "pass" : "fail";
    return { text: body.model === "m" ? "A dot." : JSON.stringify({ reason: "I looked.", verdict }) };
  });
  const casesWith = (turn: string) =>
    jsonl([
      { id: "same", input: "Describe.", attachments: "a.png", turns: ["Go on."] },
      { id: "image", input: "Describe.", attachments: "b.png" },
      { id: "talk", input: "Describe.", turns: [turn] },
    ]);
  const folder = evalFolder({
    "eval.toml": `cases = "cases.jsonl"
repeats = 1
run = { ${PROMPT} }
[[graders]]\nname = "judge"\nrubric = ["It is true."]\nmodel = "claude-haiku-4-5"\nupstream = "anthropic"
[[graders]]\nname = "bytes"\ndir = "grader"\ncommand = ["{python}", "size.py"]\ngrade_twice = 0`,
    "grader/size.py": `import json, os, sys
print(json.dumps({"pass": True, "metrics": {"bytes": sum(map(os.path.getsize, json.load(sys.stdin).get("attachments", [])))}}))`,
    "cases.jsonl": casesWith("Briefly."),
    "a.png": PNG,
    "b.png": PNG,
  });
  await evalfarm(["sweep", "eval.toml", "--output", "out", "--driver", "bubblewrap"], {
    cwd: folder.root,
    env: provider.env,
  });
  const outcomes = folder
    .rows()
    .map(({ case_id, status, metrics }) => `${case_id} ${status} ${metrics.bytes}`);
  expect(outcomes.sort()).toEqual(["image passed 10", "same passed 10", "talk failed 0"]);

  writeFileSync(folder.path("cases.jsonl"), casesWith("At length."));
  writeFileSync(folder.path("b.png"), "GIF89a");
  const { cases } = await prepareSubmission("sweep", folder.path("eval.toml"), {
    regrade: folder.path("out"),
  });
  expect(cases?.map(({ id }) => id)).toEqual(["same"]);

  folder.replace("eval.toml", 'name = "judge"', 'name = "judge"\ncheck = "pairwise"\nbaseline = "out"');
  const compared = await prepareSubmission("sweep", folder.path("eval.toml"), { case: ["same"] });
  expect(compared.cases?.[0]?.baselines?.["out"]).toMatch(/Describe.*A dot.*Go on.*A dot/);
});

test("a regrade leaves out a command's case whose files changed", async () => {
  const folder = evalFolder({
    "eval.toml": 'cases = "cases.jsonl"\nworkspace = "workspace"\nrepeats = 1\nrun = ["cat", "data"]',
    "cases.jsonl": jsonl(["a", "b"].map((id) => ({ id, input: "Read it.", expected: id, files: id }))),
    "workspace/data": "",
    "a/data": "a",
    "b/data": "b",
  });
  await evalfarm(["sweep", "eval.toml", "--output", "out", "--driver", "bubblewrap"], { cwd: folder.root });
  folder.write("b/data", "c");
  const { cases, spec } = await prepareSubmission("sweep", folder.path("eval.toml"), {
    regrade: folder.path("out"),
  });
  expect([cases?.map(({ id }) => id), spec.notices.join()]).toEqual([
    ["a"],
    expect.stringContaining("other files (b)"),
  ]);
});

test("a spreadsheet and two prompt files are compared on two APIs, with no sandbox driver", async () => {
  const provider = await mockProvider();
  const folder = evalFolder({
    "eval.toml": `cases = "cases.csv"
repeats = 1
run = { model = "{model}", upstream = "{upstream}", user = "{file}", temperature = 0.5 }
variants = [
  { name = "a", model = "claude-haiku-4-5", upstream = "anthropic", file = "a.md" },
  { name = "b", model = "gpt-5-mini", upstream = "openai", file = "b.md" },
]`,
    "cases.csv": "id,Input.word,input.note,Attachments,expected\nplain,yes,n,,yes\nseen,yes,n,dot.png,yes\n",
    "copy-of-cases.csv": "id,input.word,input.note,Attachments,expected\nplain,yes,n,,yes\n",
    "a.md": "{input.word}\n",
    "b.md": "{input.note}\n",
    "dot.png": PNG,
  });
  const env = { ...provider.env, DOCKER_HOST: `unix://${folder.path("none.sock")}` };
  const args = ["sweep", "eval.toml", "--output", "out", "--driver", "docker"];
  const { code, stderr } = await evalfarm(args, { cwd: folder.root, env });

  expect(code, stderr).toBe(0);
  expect(stderr).toContain("gpt-5-mini: temperature is not supported");
  const outcomes = folder.rows().map(({ variant, case_id, status }) => `${variant} ${case_id} ${status}`);
  expect(outcomes.sort()).toEqual(["a plain passed", "a seen passed", "b plain failed", "b seen failed"]);
  const withImage = provider.calls.filter(({ sent }) => sent.includes(PNG.toString("base64")));
  expect(withImage.map(({ url }) => url).sort()).toEqual(["/v1/chat/completions", "/v1/messages"]);
  expect(folder.rows().every(({ cost_usd }) => cost_usd > 0)).toBe(true);
  expect(folder.rows("out/calls.jsonl").map(({ part }) => part)).toEqual(["app", "app", "app", "app"]);
});
