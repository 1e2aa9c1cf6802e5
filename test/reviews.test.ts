import { existsSync, renameSync } from "node:fs";
import { expect, test } from "vitest";
import { evalfarm, sweep, verify } from "./support/cli.ts";
import { type EvalFolder, evalFolder, range, shellEval } from "./support/eval-folder.ts";
import { inspectLog, splitOf } from "./support/inspect-logs.ts";

function run(folder: EvalFolder, line: string) {
  return evalfarm(line.split(" "), { cwd: folder.root });
}

/** `passes` of three epochs for each case, assigned from the first case on. */
function dealt(prefix: string, cases: number, passes: number, cost: number) {
  return range(cases).map((index) => ({
    id: `${prefix}${index}`,
    scores: "C".repeat(Math.max(0, Math.min(3, passes - 3 * index))).padEnd(3, "I"),
    cost,
  }));
}

test("a cost climb shaped like a published one merges, and its report leads with the held-out figure", async () => {
  const version = (tuningPasses: number, fixed: number, cost: number) => {
    // Nine held-out cases miss one epoch each, and five of them are fixed in turn.
    const heldOut = range(14).map((index) => ({
      id: `h${index}`,
      scores: index >= fixed && index < 9 ? "CCI" : "CCC",
      cost,
    }));
    return inspectLog([...dealt("t", 30, tuningPasses, cost), ...heldOut]);
  };
  const folder = evalFolder({
    "0.json": version(67, 0, 0.046),
    "1.json": version(79, 3, 0.019),
    "2.json": version(80, 3, 0.01),
    "3.json": version(89, 5, 0.0104),
    "split.json": splitOf("h*"),
  });

  const { code, stdout } = await run(
    folder,
    "hillclimb-review 0.json 1.json 2.json 3.json --held-out split.json --objective cost --output out --json",
  );

  expect(code).toBe(0);
  const review = JSON.parse(stdout);
  expect(review).toEqual(folder.json("out/hillclimb.json"));
  expect(
    review.steps.map((step: { decision: string; tuning: { pass_rate: number } }) => [
      step.decision,
      step.tuning.pass_rate.toFixed(3),
    ]),
  ).toEqual([
    ["keep", "0.878"],
    ["keep", "0.889"],
    ["keep", "0.989"],
  ]);
  expect(review).toMatchObject({
    recommendation: "merge_cost",
    final: {
      headline: {
        pass_rate: expect.closeTo(38 / 42),
        baseline: { pass_rate: expect.closeTo(33 / 42) },
        rose: 5,
      },
    },
  });
  const [, lead] = folder.read("out/summary.md").split("\n\n");
  expect(lead).toMatch(/^merge_cost: 90\.5% \(\d+\.\d% to \d+\.\d%\) on 14 held-out cases/);
  expect(lead).not.toContain("98.9");
  expect(folder.read("out/summary.md")).toContain("A review only reads the saved results");
  expect(folder.json("out/tuning-failures.json").failures).toMatchObject([
    { case_id: "t29", category: "variable" },
  ]);
  expect((await verify(folder)).code).toBe(0);
});

test("twelve fixed and two broken of 200 is +5 points at p = 0.013, however often each row is copied", async () => {
  const log = (passes: (index: number) => boolean, copies: number) =>
    inspectLog(
      range(200).map((index) => ({ id: `c${index}`, scores: (passes(index) ? "C" : "I").repeat(copies) })),
    );
  const diffs = [];
  for (const copies of [1, 5]) {
    const folder = evalFolder({
      "a.json": log((index) => index < 100, copies),
      "b.json": log((index) => index >= 2 && index < 112, copies),
    });
    const { code, stdout } = await run(folder, "diff a.json b.json --json");
    // Repeats that never disagree show that the two were really broken.
    expect(code).toBe(copies === 1 ? 0 : 1);
    diffs.push(JSON.parse(stdout));
    expect((await run(folder, "diff a.json b.json --rules strict")).code).toBe(1);
  }
  expect(diffs[0]).toMatchObject({
    counts: { improved: 12, regressed: 2, unchanged: 186 },
    comparison: { delta: expect.closeTo(0.05), p_value: expect.closeTo(0.0129, 4) },
  });
  expect(diffs[1].comparison).toEqual(diffs[0].comparison);
});

test("a truncated, empty or unrecognised result is exit 2 with its cause, and leaves no folder", async () => {
  const whole = inspectLog(dealt("t", 4, 6, 1));
  const folder = evalFolder({
    "whole.json": whole,
    "cut.json": whole.slice(0, whole.length / 2),
    "empty.xml": "",
    "other.json": '{"score": 1}',
    "stopped.json": inspectLog(dealt("t", 4, 6, 1), "cancelled"),
    "split.json": splitOf("t0"),
  });
  for (const [line, cause] of [
    ["diff whole.json cut.json", /cut\.json is not valid JSON.*cut off/],
    ["eval-health empty.xml", /empty\.xml is empty/],
    ["hillclimb-review whole.json other.json --held-out split.json", /other\.json is JSON, but neither/],
    ["diff whole.json stopped.json", /stopped\.json is from a run that stopped before its end/],
    ["hillclimb-review whole.json whole.json", /Add --held-out/],
    ["eval-health missing.eval", /missing\.eval does not exist/],
  ] as const) {
    expect(await run(folder, `${line} --output out --json`)).toEqual({
      code: 2,
      stdout: "",
      stderr: expect.stringMatching(cause),
    });
  }
  expect(existsSync(folder.path("out"))).toBe(false);
});

test("held-out text in the harness blocks a merge, and stays out of the tuning failures", async () => {
  const unseen = "The whole text of ticket h3, as it came in";
  const folder = evalFolder({
    "0.json": inspectLog([...dealt("t", 8, 0, 1), ...dealt("h", 8, 0, 1)]),
    "1.json": inspectLog([
      ...dealt("t", 7, 21, 1),
      { id: "t7", scores: "III", output: unseen },
      ...dealt("h", 8, 24, 1),
    ]),
    "split.json": splitOf("h*"),
    "app/prompts/system.md": `Example: ${unseen.toUpperCase()}`,
  });
  const line = "hillclimb-review 0.json 1.json --held-out split.json";
  expect((await run(folder, line)).code).toBe(0);
  const { code, stdout } = await run(folder, `${line} --output out --harness app`);
  expect(code).toBe(1);
  expect(stdout).toMatch(
    /do_not_merge_leakage[^]*app\/prompts\/system.md holds the input text of held_out case "h3"/,
  );
  expect(folder.json("out/tuning-failures.json").failures).toMatchObject([
    { case_id: "t7", outputs: [expect.stringContaining("redacted")] },
  ]);
  expect((await verify(folder)).code).toBe(0);
});

test("eval-health gates only where asked, and keeps users' text as text", async () => {
  const name = "<b>[x](y)|.json";
  const folder = evalFolder({
    [name]: inspectLog(dealt("t", 30, 90, 1)),
    "weaker.json": inspectLog(dealt("t", 30, 45, 1)),
  });
  const { code, stdout } = await run(
    folder,
    `eval-health ${name} weaker.json --ordered --json --markdown step.md`,
  );
  expect(code).toBe(0);
  expect(JSON.parse(stdout)).toMatchObject({
    healthy: false,
    runs: [
      {
        format: "inspect",
        cases: 30,
        attempts: 90,
        checks: { passed: 90, failed: 0, unassessed: 0 },
        pass_rate: 1,
      },
      { pass_rate: 0.5 },
    ],
    findings: [{ id: "saturated", severity: "warning" }, { id: "capability_inversion" }],
  });
  expect(folder.read("step.md")).toContain(String.raw`| \<b\>\[x\](y)\|.json |`);
  expect((await run(folder, `eval-health ${name} --require-healthy`)).code).toBe(1);
  expect(
    (
      await run(
        folder,
        "eval-health weaker.json weaker.json --require-healthy --exclude-cases t1[5-9] --exclude-cases t2? --saturation 1",
      )
    ).stdout,
  ).toContain("Left out by exclude_cases, 15 of 30");
});

test("a sweep compares its variants and checks its health, and its folder is a result", async () => {
  const cases = range(8).map((index) => ({ id: `c${index}`, input: `${index}`, expected: "yes" }));
  const app = 'if [ "$1" = small ] || [ "$(cat)" = 0 ]; then echo yes; else echo no; fi';
  const folder = shellEval(app, cases, '[matrix]\nmodel = ["small", "large#2"]');
  folder.replace("eval.toml", '"app.sh"', '"app.sh", "{model}"');

  const { stdout, stderr } = await sweep(folder);

  const { variants, comparisons, findings } = folder.json("out/summary.json");
  const [small, large] = variants.map((variant: { name: string }) => variant.name);
  expect(comparisons).toMatchObject([
    { baseline_variant: small, variant: large, delta: -7 / 8, fell: 7, p_value: 1 / 64, verdict: "worse" },
  ]);
  expect(findings.map((finding: { id: string }) => finding.id)).toEqual(
    expect.arrayContaining(["capability_inversion", "few_cases"]),
  );
  expect(stdout).toMatch(/-87\.5 pp.*worse \(p = 0\.016\)/);
  expect(stderr).toContain("capability_inversion (warning)");

  const diff = await run(folder, `diff out#${small} out#${large} --output diff --json`);
  expect([diff.code, JSON.parse(diff.stdout).comparison.delta_interval_95]).toEqual([
    1,
    comparisons[0].delta_interval_95,
  ]);
  expect(JSON.parse((await run(folder, "eval-health out --json")).stdout).runs).toMatchObject([
    { pass_rate: 1 },
    { pass_rate: 1 / 8 },
  ]);

  // The two variants change places and scores, which a comparison by position would pass.
  renameSync(folder.path("out"), folder.path("earlier"));
  folder.replace("eval.toml", '["small", "large#2"]', '["large#2", "small"]');
  folder.replace("workspace/app.sh", "= small", "!= small");
  await sweep(folder);
  const both = await run(folder, "diff earlier out --output both --json");
  expect([both.code, JSON.parse(both.stdout)]).toMatchObject([
    1,
    {
      variant: small,
      comparison: { delta: -7 / 8 },
      variants: [
        { name: large, gate_passed: true },
        { name: small, gate_passed: false },
      ],
    },
  ]);
  expect((await run(folder, `diff earlier out#${large}`)).code).toBe(0);
  for (const name of ["out", "diff", "both"]) expect((await verify(folder, name)).code).toBe(0);
});
