import { execFileSync } from "node:child_process";
import { existsSync, readdirSync } from "node:fs";
import { describe, expect, onTestFinished, test } from "vitest";
import { DRIVERS, evalfarm, sweep } from "./support/cli.ts";
import { BLIND_ENGINE, TEST_IMAGE } from "./support/engines.ts";
import { evalFolder, jsonl, range, shellEval } from "./support/eval-folder.ts";
import { triageExample } from "./support/climbs.ts";

const GRADER = '[grader]\ndir = "graders"\ncommand = ["{python}", "grade.py"]';

test("runs every case, repeat and variant once, and reports rates by case", async () => {
  const cases = range(4).map((index) => ({ id: `c${index}`, input: String(index), expected: "right" }));
  const app =
    'read -r n; echo "$EVALFARM_SEED $EVALFARM_REPEAT $2" >&2; [ "$1" = large -o "$n" = 0 ] && echo right || echo wrong';
  const folder = shellEval(app, cases, 'repeats = 3\n[matrix]\nmodel = ["small", "large"]');
  folder.replace("eval.toml", '"app.sh"', '"app.sh", "{model}", "{repeat}"');

  const { code, stdout, stderr } = await sweep(folder, ["--json"]);

  expect(code).toBe(0);
  expect(JSON.parse(stdout)).toEqual(folder.json("out/summary.json"));
  expect(stderr).toMatch(/small +25\.0% \(/);
  const [small, large] = folder.json("out/summary.json").variants;
  expect(small).toMatchObject({
    name: "small",
    cases: 4,
    attempts: 12,
    passed: 3,
    failed: 9,
    unassessed: 0,
    pass_rate: 0.25,
    cost_usd: null,
  });
  expect(large).toMatchObject({ name: "large", passed: 12, pass_rate: 1, statuses: { passed: 12 } });
  // Wilson's bound for 4 of 4 with t(3), not for 12 of 12.
  expect(large.interval_95).toEqual([expect.closeTo(0.2831, 3), 1]);

  const traces = folder.rows("out/traces/0001.jsonl");
  expect(new Set(traces.map((trace) => `${trace.variant} ${trace.case_id} ${trace.repeat}`)).size).toBe(24);
  const seedsOf = (variant: string) =>
    traces.filter((trace) => trace.variant === variant).map((trace) => trace.stderr.split(" ")[0]);
  expect(seedsOf("small")).toEqual(seedsOf("large"));
  expect(new Set(seedsOf("small")).size).toBe(12);
  for (const trace of traces) expect(trace.stderr).toMatch(new RegExp(` ${trace.repeat} ${trace.repeat}\n$`));

  const trace = await evalfarm(["trace", "out", "c2", "--variant", "large", "--repeat", "3", "--json"], {
    cwd: folder.root,
  });
  expect(JSON.parse(trace.stdout)).toMatchObject({
    case_id: "c2",
    variant: "large",
    repeat: 3,
    input: "2",
    output: "right\n",
  });
});

test.each(
  Object.entries({
    "cases.jsonl": '{"q": "a, b", "expected": "a, b"}\n{"q": "c", "expected": "d"}\n',
    "cases.json": '[{"q": "a, b", "expected": "a, b"}, {"q": "c", "expected": "d"}]',
    "cases.csv": '\uFEFFq,expected\r\n"a, b","a, b"\r\nc,d\r\n',
    "cases.tsv": "q\texpected\na, b\ta, b\nc\td\n",
    "cases.yaml": "- q: a, b\n  expected: a, b\n- q: c\n  expected: d\n",
  }),
)("reads %s", async (name, content) => {
  const folder = shellEval("cat", [], '[columns]\ninput = "q"', { [name]: content });
  folder.replace("eval.toml", "cases.jsonl", name);
  expect((await sweep(folder)).code).toBe(0);
  expect(folder.rows().map((row) => [row.output, row.status])).toEqual([
    ["a, b", "passed"],
    ["c", "failed"],
  ]);
});

test("a case's own check wins over the config's, and structured input arrives as JSON", async () => {
  const folder = shellEval(
    "cat",
    [
      { input: "the sky is blue", expected: "blue" },
      { input: "the sea is blue", expected: "blue", check: "exact" },
      { input: { b: [1, 2], a: "é" }, expected: { a: "é", b: [1, 2] }, check: "exact" },
    ],
    '[grader]\ncheck = "contains"',
  );
  await sweep(folder);
  expect(folder.rows().map((row) => row.checks)).toMatchObject([
    { contains: { pass: true } },
    { exact: { pass: false } },
    { exact: { pass: true } },
  ]);
});

test("the app's own crashes and timeouts are failures, shown separately, and never retried", async () => {
  const app = `read -r what; case $what in
    crash) echo "no such model" >&2; exit 3 ;; hang) sleep 60 ;; write) echo x > note.txt || exit 1 ;;
    greedy) exec python3 -c 'x = b"x" * 300_000_000' ;; esac; echo ok`;
  const cases = ["crash", "hang", "write", "greedy", "fine"].map((input) => ({
    id: input,
    input,
    expected: "ok",
    timeout_seconds: input === "hang" ? 0.5 : 60,
  }));
  const folder = shellEval(app, cases, '[sandbox]\nmemory = "128m"');

  const { code, stderr } = await sweep(folder);

  expect(code).toBe(0);
  expect(folder.rows().map((row) => row.status)).toEqual([
    "crashed",
    "timed_out",
    "crashed",
    "out_of_memory",
    "passed",
  ]);
  expect(folder.json("out/summary.json").variants[0]).toMatchObject({
    passed: 1,
    failed: 4,
    unassessed: 0,
    pass_rate: 0.2,
  });
  expect(stderr).toContain("exited with code 3: no such model");
  expect(folder.rows()[2].message).toContain("writable = true");
  expect(folder.read("out/.evalfarm/log.jsonl")).not.toContain("job failed");
});

describe.each([
  ...DRIVERS.map((driver) => ({ name: driver, driver, image: "host", env: {} })),
  {
    name: "an engine that cannot see our files",
    driver: "docker",
    image: TEST_IMAGE,
    env: { DOCKER_HOST: BLIND_ENGINE },
  },
])("on $name", ({ driver, image, env }) => {
  test("a grader gets the case, the output and the collected files, in a sandbox of its own", async () => {
    const app = `mkdir made; cat > made/copy.txt; echo x > stray.txt; ln -s /etc/passwd made/link; echo x > /tmp/left
      echo '{"output": "done", "usage": {"input_tokens": 7, "details": {}}, "cost_usd": 0.25}' > "$1"`;
    const grader = `import json, os, pathlib, sys
request = json.load(sys.stdin)
folder = pathlib.Path(os.environ["EVALFARM_ARTIFACTS"])
seen = {"request": request, "here": os.listdir("."), "tmp": os.listdir("/tmp"), "files": {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if not p.is_dir()}}
print("a line of log")
print(json.dumps({"checks": {"seen": {"pass": True, "reason": json.dumps(seen)}, "strict": {"pass": False}}}))`;
    const config = `collect = ["made/*"]\n${GRADER}\n[sandbox]\nimage = "${image}"`;
    const folder = shellEval(
      app,
      [{ id: "only", input: "question", expected: 4, note: "for the grader" }],
      config,
      { "graders/grade.py": grader },
    );
    folder.replace("eval.toml", '"app.sh"', '"app.sh", "{output}"');

    expect((await sweep(folder, ["--driver", driver], { env })).code).toBe(0);

    const [row] = folder.rows();
    expect(row).toMatchObject({
      status: "failed",
      output: "done",
      usage: { input_tokens: 7 },
      cost_usd: 0.25,
    });
    expect(JSON.parse(row.checks.seen.reason)).toEqual({
      request: {
        input: "question",
        output: "done",
        expected: 4,
        case: { id: "only", input: "question", expected: 4, note: "for the grader" },
        transcript: [],
        usage: { input_tokens: 7 },
      },
      here: ["grade.py"],
      tmp: [],
      files: { "made/copy.txt": "question" },
    });
    expect(folder.json("out/summary.json").variants[0]).toMatchObject({ pass_rate: 0.5, cost_usd: 0.25 });
    expect(readdirSync(folder.path("workspace"))).toEqual(["app.sh"]);
  });
});

test("a grader that gives no verdict is an error, and is retried without the app", async () => {
  const grader =
    'import json, sys\nprint("hm" if json.load(sys.stdin)["input"] == "0" else json.dumps({"pass": True}))';
  const folder = shellEval(
    "cat /proc/sys/kernel/random/uuid",
    range(12).map((index) => ({ input: String(index) })),
    GRADER,
    { "graders/grade.py": grader },
  );

  const first = await sweep(folder);
  const before = folder.rows();
  expect(first.code).toBe(0);
  expect(before[0]).toMatchObject({
    status: "error",
    passed: null,
    message: expect.stringContaining("last line"),
  });
  expect(folder.json("out/summary.json").variants[0]).toMatchObject({
    passed: 11,
    failed: 0,
    unassessed: 1,
    pass_rate: 1,
  });

  await sweep(folder, ["--resume"]);
  expect(folder.read("out/.evalfarm/log.jsonl").match(/"kind":"grade".*job ended in error/g)).toHaveLength(2);
  expect(folder.rows().map((row) => row.output)).toEqual(before.map((row) => row.output));
});

test("--dry-run prints the size, needs no engine and writes nothing", async () => {
  const cases = range(30).map((index) => ({
    id: `${index % 2 ? "odd" : "even"}/${index}`,
    input: "x",
    expected: "x",
  }));
  const folder = shellEval("cat", cases, '[matrix]\nmodel = ["a", "b"]\neffort = [1, 2]');
  const flags = ["--dry-run", "--driver", "docker", "--case", "odd*", "--limit", "10", "--repeats", "5"];

  const { code, stdout, stderr } = await sweep(folder, flags, {
    env: { DOCKER_HOST: `unix://${folder.path("none.sock")}` },
  });

  expect(code).toBe(0);
  expect(stdout).toContain("10 cases × 5 repeats × 4 variants = 200 attempts");
  expect(stderr).toContain("No command has {effort}");
  expect(existsSync(folder.path("out"))).toBe(false);
});

test("a terminal gets a progress bar with the rate and the time left", async () => {
  const folder = shellEval(
    "sleep 0.2; cat",
    range(12).map((index) => ({ input: `${index}`, expected: `${index}` })),
  );
  const inTerminal = [
    "python3",
    "-c",
    "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))",
  ];
  const { code, stdout } = await sweep(folder, ["--concurrency", "1"], {
    through: inTerminal,
    env: { TERM: "xterm" },
  });
  expect(code).toBe(0);
  expect(stdout).toMatch(/\r.\[Ksweep \[#+-+\] \d+\/12, [\d.]+\/(s|min), \d+s left/);
});

test("auto takes Docker for a case's own image, and else says why it did not", async () => {
  const withImage = shellEval("cat", [{ input: "a", expected: "a", image: TEST_IMAGE }]);
  expect((await sweep(withImage, ["--driver", "auto"])).stderr).toMatch(/^Driver: docker \(Docker [^)]*\)\n/);
  const { stderr } = await sweep(withImage, ["--driver", "auto", "--output", "again"], {
    env: { DOCKER_HOST: `unix://${withImage.path("none.sock")}` },
  });
  expect(stderr).toMatch(/^Driver: bubblewrap .*not docker: /);
  // Only root is sure of the cgroups with which bubblewrap enforces as much as Docker.
  const plain = await sweep(shellEval("cat", [{ input: "a", expected: "a" }]), ["--driver", "auto"]);
  expect(plain.stderr).toMatch(process.getuid!() === 0 ? /^Driver: bubblewrap/ : /^Driver: .*bubblewrap/);
});

test("mounts and env reach the app, and a mount does not show the eval's own files", async () => {
  const config = '[sandbox]\nmounts = [{ source = "data", target = "/data" }]\nenv = { GREETING = "hello" }';
  const folder = evalFolder({
    "eval.toml": `workspace = "workspace"\ncases = "data/cases.jsonl"\nrun = ["sh", "app.sh"]\n${config}`,
    "workspace/app.sh": 'echo "$GREETING" $(cat /data/* 2>/dev/null)',
    "data/name.txt": "world",
    "data/cases.jsonl": jsonl([{ input: "", expected: "hello world" }]),
  });
  await sweep(folder, ["--repeats", "1"]);
  expect(folder.rows()).toMatchObject([{ output: "hello world\n" }]);
});

test("a suite can be swept, and its repeats add attempts to the same cases", async () => {
  const folder = triageExample();
  expect((await sweep(folder, ["--repeats", "2"])).code).toBe(0);
  expect(folder.json("out/summary.json").variants).toMatchObject([{ cases: 14, attempts: 56, passed: 12 }]);
  expect(
    folder
      .rows()
      .slice(0, 4)
      .map((row) => row.repeat),
  ).toEqual([1, 2, 3, 4]);
});

test("where the engine cannot see the host's interpreters, the run says so and takes the default image", async () => {
  const docker = (...args: string[]) => execFileSync("docker", ["--host", BLIND_ENGINE, ...args]);
  docker("tag", TEST_IMAGE, "node:22-bookworm");
  onTestFinished(() => void docker("rmi", "node:22-bookworm"));
  const folder = shellEval("cat", [{ input: "a", expected: "a" }]);
  execFileSync("/usr/bin/python3", ["-m", "venv", "--without-pip", folder.path("venv")]);
  const env = { DOCKER_HOST: BLIND_ENGINE, PATH: `${folder.path("venv/bin")}:${process.env.PATH}` };

  const { stderr } = await sweep(folder, ["--driver", "docker"], { env });

  expect(stderr).toMatch(/Taking the image node:22-bookworm, since .*venv/);
  expect(folder.json("out/summary.json")).toMatchObject({
    image: { name: "node:22-bookworm" },
    variants: [{ passed: 1 }],
  });
});

test("a suite that crashes in one run loses no other run's results, and only that run is repeated", async () => {
  const folder = triageExample();
  folder.write(
    "workspace/suite.sh",
    '[ "$2$3" = a2 ] && { echo "no such model" >&2; exit 1; }; exec "$4" evaluate.py "$1"',
  );
  folder.write(
    "eval.toml",
    'workspace = "workspace"\nevaluate = ["sh", "suite.sh", "{output}", "{model}", "{repeat}", "{python}"]\nrepeats = 2\n[matrix]\nmodel = ["a", "b"]',
  );
  const env = { EVALFARM_LOG: "debug" };

  const { code, stderr } = await sweep(folder, [], { env });

  expect(code).toBe(2);
  expect(stderr).toMatch(/evaluate \(a, repeat 2\).*no such model.*suite\//);
  expect(folder.json("out/summary.json").variants).toMatchObject([{ attempts: 28 }, { attempts: 56 }]);
  await sweep(folder, ["--resume"], { env });
  expect(folder.rows("out/.evalfarm/log.jsonl").filter((entry) => entry.kind === "evaluate")).toHaveLength(5);
});
