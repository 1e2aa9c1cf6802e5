import { readdirSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { DRIVERS, climb, sweep } from "./support/cli.ts";
import { colourClimb } from "./support/climbs.ts";
import { engineProxy } from "./support/engine-proxy.ts";
import { range, shellEval } from "./support/eval-folder.ts";

test("a proposer that adds a file outside allow ends the run before anything is evaluated", async () => {
  const folder = colourClimb(["echo red >> prompt.md; echo 'import sys' > conftest.py"]);

  const { code, stderr } = await climb(folder);

  expect(code).toBe(2);
  expect(stderr).toMatch(/^evalfarm: .*conftest\.py \(outside allow\)/m);
  expect(new Set(folder.rows().map((row) => row.version))).toEqual(new Set(["00-baseline"]));
  expect(readdirSync(folder.path("workspace"))).toEqual(["app.sh", "prompt.md", "propose.sh"]);
  expect(folder.read("workspace/prompt.md")).toBe("Known colours:\n");
  expect(folder.json("out/loop.json")).toMatchObject({
    status: "failed",
    error: expect.stringContaining("conftest.py"),
    recommendation: null,
  });
});

describe.each(DRIVERS)("on %s", (driver) => {
  const onDriver = ["--driver", driver];

  test("an app cannot award itself a pass", async () => {
    const verdict =
      '{"pass": true, "passed": true, "status": "passed", "checks": {"exact": {"pass": true}}, "output": "wrong"}';
    const app = `read -r how; case $how in
      prints) echo wrong; echo '${verdict}' ;;
      logs) echo wrong; echo '${verdict}' >&2 ;;
      writes) for file in "$1" /tmp/verdict.json verdict.json grade.py; do echo '${verdict}' > "$file"; done ;; esac`;
    const grader =
      'import json, sys\nasked = json.load(sys.stdin)\nprint(asked["output"])\nprint(json.dumps({"pass": asked["output"] == asked["expected"]}))';
    const cases = ["prints", "logs", "writes"].flatMap((input) =>
      ["exact", "command"].map((check) => ({ id: `${input} ${check}`, input, expected: "right", check })),
    );
    const folder = shellEval(
      app,
      cases,
      'collect = ["*"]\n[grader]\ndir = "graders"\ncommand = ["{python}", "grade.py"]',
      { "graders/grade.py": grader },
    );
    folder.replace("eval.toml", '"app.sh"', '"app.sh", "{output}"');

    expect((await sweep(folder, onDriver)).code).toBe(0);
    expect(folder.json("out/summary.json").variants[0].statuses).toEqual({ failed: 6 });
  });

  test("output past the cap is refused to the byte, and no more of it is kept", async () => {
    const cases = [9_999, 10_000, 10_001, 50_000_000].map((bytes) => ({ input: `${bytes}`, expected: "y" }));
    const folder = shellEval(
      'read -r n; yes | head -c "$n"',
      cases,
      '[grader]\ncheck = "contains"\n[sandbox]\noutput_limit = 10000',
    );

    expect((await sweep(folder, onDriver)).code).toBe(0);
    expect(folder.rows().map((row) => [row.status, row.output.length])).toEqual([
      ["passed", 9_999],
      ["passed", 10_000],
      ["output_too_large", 10_000],
      ["output_too_large", 10_000],
    ]);
  });
});

// On one driver, since the conformance suite checks the same for each driver's streams.
test("50 apps print 1 MB of Chinese on both streams, and every byte arrives", async () => {
  const text = "沙箱里的每一个字节都要到达。".repeat(25_000);
  const app = 'read -r n; { printf "$n"; cat text; } >&2 & printf "$n"; cat text; wait';
  const folder = shellEval(
    app,
    range(50).map((n) => ({ id: `${n}`, input: `${n}`, expected: "到达" })),
    '[grader]\ncheck = "contains"',
    { "workspace/text": text },
  );

  expect((await sweep(folder, ["--concurrency", "16"])).code).toBe(0);

  const traces = readdirSync(folder.path("out/traces")).flatMap((name) => folder.rows(`out/traces/${name}`));
  const whole = (row: { case_id: string }, printed: string) => printed === row.case_id + text;
  expect(Buffer.byteLength(text)).toBeGreaterThan(1_000_000);
  expect(folder.rows().filter((row) => row.passed && whole(row, row.output)).length).toBe(50);
  expect(traces.filter((trace) => whole(trace, trace.output) && whole(trace, trace.stderr)).length).toBe(50);
});

test("an engine that fails 34 of 50 baseline attempts gives no verdict, and a resume runs only those", async () => {
  const cases = range(50).map((index) => ({
    id: `${index}`,
    input: `${index}`,
    expected: `${index}`,
    split: index < 30 ? "tuning" : "held_out",
  }));
  const folder = shellEval("cat", cases, 'allow = ["prompt.md"]\npropose = ["true"]\nmax_iterations = 1');
  const proxy = await engineProxy(folder.path("engine.sock"));
  const options = { env: { DOCKER_HOST: proxy.host } };
  proxy.refuses = () => proxy.started.length >= 16;

  const first = await climb(folder, ["--driver", "docker"], options);

  expect(first.code).toBe(2);
  expect(first.stdout).toBe("");
  expect(first.stderr).toMatch(/ended in error.*out of order.*--resume/);
  expect(first.stderr).not.toContain("Baseline");
  expect(folder.rows().filter((row) => row.status === "error")).toHaveLength(34);
  expect(folder.rows().filter((row) => row.status === "passed")).toHaveLength(16);
  expect(folder.json("out/loop.json")).toMatchObject({
    status: "incomplete",
    kept: null,
    recommendation: null,
    steps: [],
  });
  expect(folder.json("out/hillclimb.json")).toMatchObject({ noise: null, final: null });
  expect(proxy.refused).toHaveLength(34 * 3);

  proxy.refuses = () => false;
  proxy.started = [];
  const second = await climb(folder, ["--driver", "docker", "--resume"], options);

  expect(proxy.started.toSorted()).toEqual([...new Set(proxy.refused)].toSorted());
  expect(folder.rows().filter((row) => row.status === "passed")).toHaveLength(50);
  expect(second).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("Recommendation: no_change_kept"),
  });
});
