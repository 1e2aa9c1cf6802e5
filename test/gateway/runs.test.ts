import { setTimeout as sleep } from "node:timers/promises";
import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { climb, evalfarm, sweep } from "../support/cli.ts";
import type { EvalFolder } from "../support/eval-folder.ts";
import { ASK, mockProvider, modelEval, withProvider } from "../support/provider.ts";

const FORGIVING = "try: print(ask(sys.stdin.read()))\nexcept Exception: print('a guess')";
const STREAMING = `body = {"model": "dime", "max_tokens": 5, "stream": True, "messages": [{"role": "user", "content": sys.stdin.read()}]}
try: print("".join(json.loads(line[5:])["delta"]["text"] for line in post(body) if b"text_delta" in line))
except Exception: print("a guess")`;

function findingsOf(folder: EvalFolder): Record<string, string> {
  const findings: { id: string; message: string }[] = folder.json("out/summary.json").findings;
  const ofModels = findings.filter(({ id }) =>
    /truncated_outputs|model_mismatch|config_not_applied/.test(id),
  );
  return Object.fromEntries(ofModels.map(({ id, message }) => [id, message]));
}

test("a provider failure that outlasts the retries is an error, however the app handles it, and a resume reruns it", async () => {
  let isDown = true;
  const provider = await mockProvider(({ prompt }) =>
    isDown && prompt === "word1" ? { status: 529, body: "Overloaded" } : {},
  );
  const folder = modelEval(2, "", FORGIVING, "retries = 1");
  expect(await sweep(folder, [], withProvider(folder, provider))).toMatchObject({ code: 2 });
  expect(folder.rows()).toMatchObject([
    { status: "passed" },
    { status: "error", passed: null, message: 'the upstream "anthropic" answered 529: Overloaded (2 tries)' },
  ]);
  expect((await evalfarm(["trace", "out", "c1"], { cwd: folder.root })).stdout).toMatch(
    /--- call 1\napp to anthropic\/messages.*529.*\n> .*word1/,
  );

  isDown = false;
  expect(await sweep(folder, ["--resume"], withProvider(folder, provider))).toMatchObject({ code: 0 });
  expect(provider.billed).toHaveLength(2);
});

test("an attempt whose stream was cut runs again, and the cut call is a retry's estimate", async () => {
  const provider = await mockProvider(({ index }) => ({ beforeEvent: (event) => index > 0 || event < 2 }));
  const folder = modelEval(1, "", STREAMING);
  const { stderr } = await sweep(folder, [], withProvider(folder, provider));
  expect(folder.rows()).toMatchObject([{ status: "passed", cost_usd: 0.1 }]);
  expect(stderr).toMatch(/retries .*\(1 call estimated\)/);
});

test("a timeout counts where the model was slow or the app slept, and is retried where the provider hung", async () => {
  let hangs = 1;
  const provider = await mockProvider(({ prompt }) => {
    if (prompt === "word0" && hangs-- > 0) return new Promise(() => {});
    return sleep(prompt === "word1" ? 6000 : 0, {});
  });
  const app = 'import time\nword = ask(sys.stdin.read())\ntime.sleep(600 * (word == "word2"))\nprint(word)';
  const folder = modelEval(3, "timeout_seconds = 4", app);
  await sweep(folder, [], withProvider(folder, provider));
  expect(folder.rows()).toMatchObject([
    { status: "passed" },
    { status: "timed_out", cost_usd: 0.1 },
    { status: "timed_out" },
  ]);
  expect(provider.calls).toHaveLength(4);
});

test("an app's self-reported cost is ignored, and an unknown price is not zero", async () => {
  const provider = await mockProvider();
  const app =
    'json.dump({"output": ask(sys.stdin.read(), sys.argv[1]), "cost_usd": 0.001}, open(sys.argv[2], "w"))';
  const folder = modelEval(
    1,
    'run = ["{python}", "app.py", "{model}", "{output}"]\n[matrix]\nmodel = ["dime", "home-made"]',
    app,
  );
  const { stdout, stderr } = await sweep(folder, [], withProvider(folder, provider));
  expect(folder.rows().map(({ cost_usd }) => cost_usd)).toEqual([0.1, null]);
  expect(folder.json("out/summary.json").spend).toMatchObject({ cost_usd: null, unpriced_calls: 1 });
  expect(stdout).toMatch(/home-made .* unknown$/m);
  expect(stderr).toContain("unknown (no price for 1 call)");
});

test.for<[string, (folder: EvalFolder) => Record<string, string> | void, RegExp]>([
  ["no key", () => ({ ANTHROPIC_API_KEY: "" }), /ANTHROPIC_API_KEY is not set/],
  [
    "an upstream that is not defined",
    (folder) => folder.replace("eval.toml", '["anthropic"]', '["vllm"]'),
    /no upstream "vllm". Choose one of anthropic, openai/,
  ],
  [
    "a key in the operator's file",
    (folder) => folder.write("operator.toml", '[upstreams.anthropic]\napi_key = "x"'),
    /name that in `key_env`/,
  ],
  [
    "a base URL that is none",
    () => ({ ANTHROPIC_BASE_URL: "localhost:1" }),
    /ANTHROPIC_BASE_URL must be an http/,
  ],
])("%s is refused before anything runs", async ([, change, message]) => {
  const provider = await mockProvider();
  const folder = modelEval(1);
  const result = await sweep(folder, [], withProvider(folder, provider, change(folder) ?? {}));
  expect(result).toMatchObject({ code: 2, stderr: expect.stringMatching(message) });
  expect(existsSync(folder.path("out"))).toBe(false);
});

test("a wrong key stops the run at once and scores nothing", async () => {
  const provider = await mockProvider();
  const folder = modelEval(100, "", FORGIVING);
  const result = await sweep(
    folder,
    ["--concurrency", "2"],
    withProvider(folder, provider, { ANTHROPIC_API_KEY: "another" }),
  );
  expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining("Check ANTHROPIC_API_KEY") });
  expect(folder.rows()).toEqual([]);
  expect(provider.calls.length).toBeLessThan(20);
});

test("an operator's own upstream takes its API's usual variables", async () => {
  const provider = await mockProvider();
  const folder = modelEval(
    1,
    "",
    'assert os.environ["EVALFARM_UPSTREAM_LAB_URL"] == os.environ["ANTHROPIC_BASE_URL"]\nprint(ask(sys.stdin.read()))',
  );
  folder.replace("eval.toml", '["anthropic"]', '["lab"]');
  folder.write(
    "operator.toml",
    `[upstreams.lab]\napi = "anthropic"\nbase_url = "${provider.url}/v1/"\nkey_env = "LAB_KEY"\nkey_header = "Authorization"`,
  );
  await sweep(folder, ["--operator-config", "operator.toml"], {
    env: { LAB_KEY: `${provider.env.ANTHROPIC_API_KEY}\r\n` },
  });
  expect(folder.rows()).toMatchObject([{ status: "passed" }]);
});

test("--dry-run scales the cost of an earlier, smaller run", async () => {
  const provider = await mockProvider();
  const folder = modelEval(10, "budget_usd = 1");
  const dryRun = (...flags: string[]) =>
    sweep(folder, ["--dry-run", "--output", "next", "--repeats", "3", ...flags]);
  expect((await dryRun()).stdout).toContain("Cost: unknown for variant default");
  await sweep(folder, ["--limit", "2"], withProvider(folder, provider));
  expect((await dryRun()).stdout).toMatch(
    /Cost: about \$3\.0000; over budget_usd = 1\nTime: about .*\nEstimated from out/,
  );
  expect(JSON.parse((await dryRun("--json")).stdout).estimate).toMatchObject({
    cost_usd: 3,
    from: ["out"],
    unknown: [],
  });
  folder.replace("eval.toml", '"app.py"', '"app.py", "--other"');
  expect(JSON.parse((await dryRun("--json")).stdout).estimate).toMatchObject({
    cost_usd: null,
    seconds: null,
  });
  expect(provider.calls).toHaveLength(2);
});

const EFFORTS = 'run = ["{python}", "app.py", "{effort}"]\n[matrix]\neffort = ["low", "high"]';
const twoCalls = (effort: string) =>
  `ask("plan", thinking={"type": "adaptive"}, output_config={"effort": ${effort}})\nprint(ask(sys.stdin.read()))`;

test("findings use every metered call, not just an attempt's last", async () => {
  const provider = await mockProvider(({ prompt }) =>
    prompt === "plan" ? { model: "penny", isTruncated: true } : {},
  );
  const folder = modelEval(2, EFFORTS, twoCalls("sys.argv[1]"));
  await sweep(folder, [], withProvider(folder, provider));
  expect(findingsOf(folder)).toEqual({
    truncated_outputs: expect.stringMatching(/^4 attempts .* ran out of output tokens/),
    model_mismatch: expect.stringContaining("dime was asked, and penny answered"),
    config_not_applied: expect.stringContaining("Reasoning was asked for"),
  });
  const health = await evalfarm(["eval-health", "out", "--json"], { cwd: folder.root });
  expect(JSON.parse(health.stdout).findings.map(({ id }: { id: string }) => id)).toEqual(
    expect.arrayContaining(Object.keys(findingsOf(folder))),
  );
});

test.for([
  ["sys.argv[1]", {}],
  ['"low"', { config_not_applied: expect.stringContaining("low and high") }],
] as const)("an app that sends the effort %s", async ([effort, findings]) => {
  const provider = await mockProvider(() => ({ model: "dime-20260101", usage: { reasoning: 2 } }));
  const folder = modelEval(1, EFFORTS, twoCalls(effort));
  await sweep(folder, [], withProvider(folder, provider));
  expect(findingsOf(folder)).toEqual(findings);
});

test("a suite's calls are in the ledger, beside its logs and in the findings", async () => {
  const provider = await mockProvider(() => ({ isTruncated: true }));
  const folder = modelEval(0);
  folder.write(
    "eval.toml",
    'workspace = "workspace"\nevaluate = ["{python}", "app.py", "{output}"]\nresult_suffix = ".xml"\n[sandbox]\nupstreams = ["anthropic"]',
  );
  folder.write(
    "workspace/app.py",
    `${ASK}open(sys.argv[1], "w").write(f'<testsuite><testcase name="{ask("a")}"/><testcase name="{ask("b")}"/></testsuite>')`,
  );
  expect(await sweep(folder, [], withProvider(folder, provider))).toMatchObject({ code: 0 });
  expect(folder.json("out/summary.json").spend.parts.app).toMatchObject({ calls: 2, cost_usd: 0.2 });
  expect(folder.rows("out/suite/00-baseline-variant1-repeat1.calls.jsonl")).toHaveLength(2);
  expect(findingsOf(folder)).toEqual({
    truncated_outputs: expect.stringMatching(/^2 calls in default ran out/),
  });
});

test("calls that an app swallows are a finding, and the operator's config stays out of its workspace", async () => {
  const provider = await mockProvider(() => ({
    status: 404,
    body: '{"error": {"message": "no such model"}}',
  }));
  // One case, since with more the first would stop the run.
  const folder = modelEval(1, "", "try: ask('x')\nexcept Exception: print(os.listdir())");
  folder.write("workspace/operator.toml", folder.read("operator.toml"));
  const { code, stderr } = await sweep(
    folder,
    ["--operator-config", "workspace/operator.toml"],
    withProvider(folder, provider),
  );
  expect([code, stderr]).toEqual([
    0,
    expect.stringMatching(/failed_calls.*1 model call.*no such model.*\/v1\/messages/),
  ]);
  expect(folder.rows()[0].output).toBe("['app.py']\n");
});

test("a proposer whose model does not exist stops the climb, and a dry run catches a misspelt upstream", async () => {
  const provider = await mockProvider(() => ({
    status: 404,
    body: '{"error": {"message": "no such model"}}',
  }));
  const folder = modelEval(
    5,
    'allow = ["app.py"]\npropose = { model = "dime", upstream = "anthropic" }',
    "print('no')",
  );
  expect(await climb(folder, [], withProvider(folder, provider))).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/No model call of the proposer succeeded in step 1.*no such model/),
  });
  folder.replace("eval.toml", '"anthropic" }', '"antropic" }');
  expect(await climb(folder, ["--dry-run"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('no upstream "antropic"'),
  });
});
