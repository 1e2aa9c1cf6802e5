import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { UserError } from "@evalfarm/util";
import fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import {
  MANIFEST_FILE,
  SPLIT_FILE,
  parseResults,
  readCases,
  readConfig,
  readJudgeConfig,
  readOperatorConfig,
} from "./index.ts";

const folder = mkdtempSync(join(tmpdir(), "eval-damaged-"));
afterAll(() => rmSync(folder, { recursive: true }));

const CASES = [
  { id: "a", input: { q: [1.5, "é"] }, expected: "x", tags: ["t"], split: "tuning", timeout_seconds: 2 },
  { id: 7, input: "b", held_out: true, group: "g", suite: "regression" },
];
const INSPECT = {
  status: "success",
  eval: { model: "m", scorers: [{ name: "match" }], config: { epochs: 1 } },
  samples: [
    {
      id: 1,
      epoch: 1,
      input: [{ role: "user", content: [{ type: "text", text: "q" }] }],
      target: ["x"],
      output: { completion: "x", choices: [{ stop_reason: "stop" }] },
      scores: { match: { value: { a: "C", b: 0.5 }, explanation: "e" } },
      model_usage: { m: { input_tokens: 1, total_tokens: 2, total_cost: 0.1 } },
    },
  ],
};
const PROMPTFOO = {
  results: {
    results: [
      {
        testIdx: 0,
        promptIdx: 0,
        success: true,
        failureReason: 0,
        cost: 0.1,
        provider: { id: "m" },
        prompt: { raw: '[{"role":"user","content":"q"}]', label: "p" },
        testCase: { vars: { q: "q" }, assert: [{ type: "equals", value: "x" }] },
        response: { output: "x", tokenUsage: { total: 2 } },
        gradingResult: { pass: true, componentResults: [{ pass: true, assertion: { type: "equals" } }] },
      },
    ],
  },
};
const JUNIT = `<?xml version="1.0"?><testsuites><testsuite name="s" tests="3"><testcase classname="c" name="a" time="0.1"/>
<testcase name="b"><failure message="m &amp; &#27;[0m"><![CDATA[trace]]></failure></testcase><testcase name="c"><skipped/></testcase></testsuite></testsuites>`;
const CONFIG = `workspace = "w"\ncases = "c.csv"\nrun = ["app", "{model}"]\nrepeats = 2\nbudget_usd = 1.50
[grader]\ncheck = "label"\nlabels = ["a"]\n[sandbox]\nmemory = "1g"\nenv = { A = "b" }\n[matrix]\nmodel = [3.10, "b"]\n`;
const OPERATOR = `[ceilings]\nmemory = "8g"\n[upstreams.lab]\napi = "openai"\nbase_url = "http://lab.test/v1"\nprices = { m = { input = 0.2, output = 0.6 } }\n`;

const cases = (path: string) => readCases(path, {});
const results = async (name: string, content: Buffer) =>
  parseResults(content, { name, threshold: 1, format: "auto" });

const PIECES = [
  ..."\"'\\,;:=#&*!|<>[]{}.-\t\r\n\0\u2028\ufeff".split(""),
  ...'null true 0 -1 1e999 NaN 0.10 1979-05-27 "" [] {} __proto__ constructor toString &#x110000; <a/> 😀'.split(
    " ",
  ),
];
const damage = fc.array(fc.tuple(fc.nat(), fc.nat(2), fc.oneof(fc.constantFrom("", ...PIECES), fc.nat())), {
  minLength: 1,
  maxLength: 3,
});

test.each<[string, string, (path: string, content: Buffer) => Promise<unknown>]>([
  [
    "cases.csv",
    'id,input,expected,tags,split\r\na,"x, ""y""\nz",1.10,t;u,tuning\r\nb,é,,,held_out\r\n',
    cases,
  ],
  ["cases.tsv", 'input\texpected\na "b"\tc\nd\te\n', cases],
  ["cases.jsonl", CASES.map((item) => JSON.stringify(item)).join("\n"), cases],
  ["cases.json", JSON.stringify({ cases: CASES }), cases],
  ["cases.yaml", "- &a {id: 1, input: [1.10, x]}\n- <<: *a\n  id: b\n  expected: |\n    text\n", cases],
  ["eval.toml", CONFIG, (path) => readConfig(path)],
  ["operator.toml", OPERATOR, (path) => readOperatorConfig(path)],
  [
    "judge.toml",
    'command = ["judge", "{config_dir}"]\nmodel = "m"\n[sandbox]\nmemory = "1g"\n',
    readJudgeConfig,
  ],
  [
    "split.json",
    '{"schema_version": "evalarc.case-split.v1", "held_out": ["a*"]}',
    (path) => SPLIT_FILE.read(path),
  ],
  [
    "manifest.json",
    '{"schema_version": "evalarc.case-manifest.v1", "cases": [{"match": "a", "suite": "regression"}]}',
    (path) => MANIFEST_FILE.read(path),
  ],
  ["inspect.json", JSON.stringify(INSPECT), results],
  ["promptfoo.json", JSON.stringify(PROMPTFOO), results],
  ["junit.xml", JUNIT, results],
])("however %s is damaged, it is read or refused by name", async (name, whole, read) => {
  const path = join(folder, name);
  const readText = (text: string) => {
    writeFileSync(path, text);
    return read(path, Buffer.from(text));
  };
  await readText(whole);

  const tokens = whole.match(/"\w*"|[\w.]+|[^]/g)!;
  let refusals = 0;
  const property = fc.asyncProperty(damage, async (edits) => {
    const damaged = [...tokens];
    for (const [at, removed, piece] of edits) {
      damaged.splice(
        at % damaged.length,
        removed,
        typeof piece === "string" ? piece : tokens[piece % tokens.length]!,
      );
    }
    const refusal: unknown = await readText(damaged.join("")).then(
      () => null,
      (error: unknown) => error,
    );
    if (refusal === null) return;
    if (!(refusal instanceof UserError)) throw refusal;
    expect(refusal.message).toContain(name);
    refusals += 1;
  });
  await fc.assert(property, { seed: 1, numRuns: Number(process.env.FUZZ_RUNS ?? 400) });
  expect(refusals).toBeGreaterThan(0);
});
