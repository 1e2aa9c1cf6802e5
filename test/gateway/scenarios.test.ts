import { spawn, spawnSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import type { MockProvider } from "../../examples/mock-provider/server.ts";
import { DRIVERS, PATIENTLY, evalfarm, verify } from "../support/cli.ts";
import { type EvalFolder, jsonl, range } from "../support/eval-folder.ts";
import { ASK, KEY, billOf, echoCases, mockProvider, modelEval, withProvider } from "../support/provider.ts";
import { FARM_ENV, logOf, sharedFarm, until } from "../support/shared-farm.ts";

/** Only its workers have the key. */
async function farmFor(folder: EvalFolder, provider: MockProvider, count: number, driver = "bubblewrap") {
  const farm = await sharedFarm(withProvider(folder, provider).env);
  const addWorker = () => farm.addWorker("--driver", driver, "--allow-host-image");
  const run = (command: string, ...flags: string[]) =>
    evalfarm([command, "eval.toml", "--output", "out", "--farm", farm.url, ...flags], {
      cwd: folder.root,
      env: FARM_ENV,
    });
  return { ...farm, addWorker, run, workers: await Promise.all(range(count).map(addWorker)) };
}

const SNOOP = `for name, value in os.environ.items(): print(name, value, file=sys.stderr)
for top in ["/workspace", "/evalfarm", "/tmp", "/home", "/etc", "/run", "/proc/1"]:
    for folder, _, names in os.walk(top):
        for name in names if "ssl" not in folder and folder.count("/") < 3 else []:
            path = os.path.join(folder, name)
            if os.path.isfile(path) and name not in ("pagemap", "mem"):
                try: print(path, open(path, "rb").read(20000), file=sys.stderr)
                except OSError: pass
print(ask(sys.stdin.read()))`;

test.for(DRIVERS)(
  "%s: the call works, and the key is in no sandbox, job, log, trace or report",
  async (driver) => {
    const provider = await mockProvider(() => ({}));
    const folder = modelEval(2, "", SNOOP);
    const farm = await farmFor(folder, provider, 1, driver);
    let queued = "";
    const monitor = spawn("redis-cli", ["-s", farm.redis, "monitor"]);
    onTestFinished(() => void monitor.kill());
    monitor.stdout.on("data", (commands) => (queued += commands));
    await vi.waitUntil(() => queued.startsWith("OK"), PATIENTLY);
    const result = await farm.run("sweep");
    expect(folder.rows().map(({ status }) => status)).toEqual(["passed", "passed"]);
    expect(folder.read("out/traces/0001.jsonl")).toContain("ANTHROPIC_API_KEY evalfarm-dummy-key");
    expect(queued.replaceAll("\\", "")).toContain('"upstreams":["anthropic"]');

    expect(
      JSON.stringify([result, queued, farm.coordinator.printed, farm.workers[0]!.printed]),
    ).not.toContain(KEY);
    expect(spawnSync("grep", ["-rlF", KEY, folder.root, farm.home.path("store")]).status).toBe(1);
  },
);

test.for([
  ["the operator's limit", "requests_per_minute = 240"],
  ["Retry-After alone", ""],
])("three workers share five calls a second by %s, and score as if unthrottled", async ([, limit]) => {
  const served: number[] = [];
  const provider = await mockProvider(({ prompt }) => {
    if (served.filter((time) => time > performance.now() - 1000).length >= 5) {
      return { status: 429, headers: { "retry-after": "1" } };
    }
    served.push(performance.now());
    return { text: prompt.endsWith("0") ? "wrong" : prompt };
  });
  const folder = modelEval(60, "", undefined, limit);
  const farm = await farmFor(folder, provider, 3);
  expect(await farm.run("sweep")).toMatchObject({ code: 0 });
  expect(folder.json("out/summary.json")).toMatchObject({
    variants: [{ statuses: { passed: 54, failed: 6 } }],
    spend: { calls: 60 },
  });
  for (const worker of farm.workers) expect(logOf(worker).some(({ kind }) => kind === "run")).toBe(true);
  // Each worker by itself would have sent four a second. A stalled machine may still bunch a few.
  if (limit) expect(provider.calls.length).toBeLessThan(66);
});

test("one concurrency limit holds across workers, and waiting for it times nothing out", async () => {
  let [inFlight, most] = [0, 0];
  const provider = await mockProvider(async () => {
    most = Math.max(most, (inFlight += 1));
    await sleep(1500);
    inFlight -= 1;
    return {};
  });
  const folder = modelEval(6, "timeout_seconds = 6", undefined, "concurrency = 1");
  await (await farmFor(folder, provider, 3)).run("sweep");
  expect(most).toBe(1);
  expect(folder.rows().map(({ status }) => status)).toEqual(Array(6).fill("passed"));
  expect(
    Math.max(...folder.rows("out/traces/0001.jsonl").map(({ calls }) => calls[0].waited_ms)),
  ).toBeGreaterThan(4500);
});

test("a budget stops the run with no verdict, and a higher one runs only the rest", async () => {
  const provider = await mockProvider(() => sleep(100, {}));
  const folder = modelEval(
    15,
    'budget_usd = 2\nrun = ["{python}", "app.py", "{tone}"]\n[matrix]\ntone = ["a", "b"]',
  );
  const farm = await farmFor(folder, provider, 4);
  expect(await farm.run("sweep")).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/incomplete: it has spent \$2\.0000 of budget_usd = 2/),
  });
  expect(billOf(provider)).toBeCloseTo(2);
  expect(folder.json("out/summary.json")).toMatchObject({
    status: "incomplete",
    comparisons: [],
    spend: { cost_usd: 2, budget_usd: 2 },
  });
  expect(folder.rows().map(({ status }) => status)).toEqual(Array(20).fill("passed"));

  expect(await farm.run("sweep", "--resume")).toMatchObject({ code: 2 });
  folder.replace("eval.toml", "budget_usd = 2", "budget_usd = 3");
  expect(await farm.run("sweep", "--resume")).toMatchObject({ code: 0 });
  expect([
    provider.calls.length,
    folder.rows().length,
    folder.json("out/summary.json").comparisons.length,
  ]).toEqual([30, 30, 1]);
  expect(await verify(folder)).toMatchObject({ code: 0 });
});

test("after a worker's death the ledger equals the provider's, split by what it was spent on", async () => {
  const provider = await mockProvider(({ prompt, index }) => ({
    text: index === 2 ? "hang" : prompt,
    usage: { input: prompt.startsWith("judge") ? 20 : prompt.startsWith("propose") ? 40 : 10 },
  }));
  const config = `allow = ["prompt.md"]\npropose = ["{python}", "propose.py"]\nmax_iterations = 1\nrules = "strict"
[grader]\ndir = "grader"\ncommand = ["{python}", "judge.py"]`;
  const folder = modelEval(0, config, 'import time\nif ask(sys.stdin.read()) == "hang": time.sleep(600)');
  folder.write(
    "cases.jsonl",
    jsonl(echoCases(2).map((item, index) => ({ ...item, split: ["tuning", "held_out"][index] }))),
  );
  folder.write("grader/judge.py", `${ASK}ask("judge by the secret rubric")\nprint('{"pass": false}')`);
  folder.write("workspace/prompt.md", "");
  folder.write("workspace/propose.py", `${ASK}ask("propose")\nprint(open(sys.argv[1]).read())`);
  folder.replace("eval.toml", '"propose.py"', '"propose.py", "{traces}/attempts.jsonl"');

  const farm = await farmFor(folder, provider, 1);
  const climbing = farm.run("hillclimb-run");
  // The first attempt is graded, and the call of the second is settled.
  await until(async () =>
    expect(await farm.metrics()).toMatchObject({ 'model_tokens_total{upstream="anthropic"}': 55 }),
  );
  farm.workers[0]!.signalGroup("SIGKILL");
  await farm.addWorker();
  expect(await climbing).toMatchObject({ code: 1 });

  const { spend } = folder.json("out/loop.json");
  expect(spend).toMatchObject({
    cost_usd: expect.closeTo(billOf(provider), 8),
    calls: provider.billed.length,
    estimated_calls: 0,
  });
  expect(spend.parts).toMatchObject({
    app: { calls: 2, cost_usd: 0.2 },
    retries: { calls: 1, cost_usd: 0.1 },
    // The baseline's outputs are graded twice, to check that the grader is consistent.
    graders: { calls: 4, cost_usd: 0.6 },
    proposer: { calls: 1, cost_usd: 0.25 },
  });
  expect(folder.rows("out/calls.jsonl")).toHaveLength(8);
  expect(folder.rows().map(({ cost_usd }) => cost_usd)).toEqual([0.1, 0.1]);
  expect(folder.read("out/summary.md")).toMatch(/retries.*0\.1000/);
  expect(folder.read("out/traces/0001.jsonl")).toContain("secret rubric");
  expect(folder.read("out/steps/01/rationale.txt")).toMatch(/^(?!.*secret rubric).*"by":"app"/s);
});
