import { existsSync, readdirSync, rmSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { PATIENTLY, climb, evalfarm, launch, runArgs, verify } from "./support/cli.ts";
import { COLOUR_CASES, LEARN_ALL, colourClimb, decisionsOf, runPrintedCommand } from "./support/climbs.ts";
import { type EvalFolder, jsonl } from "./support/eval-folder.ts";

/** Six sealed cases, of which five must rise for a merge. */
const CASES = [
  ...COLOUR_CASES,
  ...COLOUR_CASES.filter(({ split }) => split === "sealed").map((item) => ({
    ...item,
    id: `${item.id}b`,
    input: `${item.input} again`,
  })),
];

function pairedClimb(steps: string[], config = "", files: Record<string, string> = {}) {
  return colourClimb(steps, `rules = "paired"\n${config}`, { "cases.jsonl": jsonl(CASES), ...files });
}

function attemptsByPass(folder: EvalFolder, name = "out") {
  const counts: Record<string, number> = {};
  for (const { version, measurement, split } of folder.rows(`${name}/attempts.jsonl`)) {
    const key = `${version} ${measurement} ${split === "sealed" ? "sealed" : "open"}`;
    counts[key] = (counts[key] ?? 0) + 1;
  }
  return counts;
}

test("a kept version is measured again, and the sealed cases give the verdict, through an interruption", async () => {
  const wait = "while [ -e /gate/shut ]; do sleep 0.1; done";
  const folder = pairedClimb(
    ["echo red >> prompt.md", "echo green >> prompt.md", `${wait}; echo blue >> prompt.md`],
    '[propose_sandbox]\nmounts = [{ source = "gate", target = "/gate" }]',
    { "gate/shut": "" },
  );
  folder.write("workspace/app.sh", `echo "$EVALFARM_SEED" >&2; ${folder.read("workspace/app.sh")}`);
  const running = launch(runArgs("hillclimb-run", []), { cwd: folder.root });
  await vi.waitFor(() => expect(decisionsOf(folder)).toEqual(["keep", "keep"]), PATIENTLY);
  running.signalGroup("SIGINT");
  expect((await running.ended).code).toBe(130);
  expect(await verify(folder)).toMatchObject({ code: 2, stderr: expect.stringContaining("--resume") });
  rmSync(folder.path("gate/shut"));

  const { code, stderr } = await climb(folder, ["--resume"]);

  expect(code).toBe(0);
  expect(attemptsByPass(folder)).toEqual({
    "00-baseline main open": 12,
    "01 main open": 12,
    "01 after-01 open": 12,
    "02 after-01 open": 12,
    "02 after-02 open": 12,
    "03 after-02 open": 12,
    "00-baseline final-03 sealed": 12,
    "03 final-03 sealed": 12,
  });
  const seeds = (measurement: string, version: string) =>
    folder
      .rows("out/traces/0001.jsonl")
      .flatMap((trace) =>
        trace.measurement === measurement && trace.version === version ? trace.stderr : [],
      );
  expect(seeds("after-01", "02")).toEqual(seeds("after-01", "01"));
  expect(seeds("final-03", "03")).toEqual(seeds("final-03", "00-baseline"));
  expect(new Set([...seeds("main", "01"), ...seeds("after-01", "01")]).size).toBe(24);

  expect(folder.read("out/summary.md")).toMatch(
    /^# Hill climb\n\nmerge: 100.0% \(.*\) on 6 sealed cases, on new attempts/,
  );
  expect(stderr).not.toMatch(/took part in choosing|already been used/);
  expect(folder.json("out/final/03.json").attempts).toHaveLength(12);
  expect((await verify(folder)).code).toBe(0);
  const results = readdirSync(folder.path("out/results")).map((name) => `out/results/${name}`);
  expect(
    await evalfarm(["hillclimb-review", ...results, "--held-out", "out/split.json"], { cwd: folder.root }),
  ).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("A review only reads the saved results"),
  });
});

test("a gain that does not show on the sealed cases is not merged", async () => {
  const cases = CASES.map((item) =>
    item.split === "sealed" ? { ...item, input: `purple ${item.input}`, expected: "purple" } : item,
  );
  const folder = pairedClimb([LEARN_ALL], "", { "cases.jsonl": jsonl(cases) });
  const { code, stdout, stderr } = await climb(folder);
  expect(code).toBe(1);
  expect(stdout).toContain("1. keep (tuning +100.0 pp, held out +100.0 pp)");
  expect(stderr).toMatch(/do_not_merge_within_noise: 0.0% .* takes about \d+ sealed cases/);
});

test("a latency climb keeps the faster version and not the slower", async () => {
  const app = 'read -r colour _; sleep "$(cat prompt.md)"; echo "$colour"';
  const folder = pairedClimb(
    ["echo 0 > prompt.md", "echo 1 > prompt.md"],
    'objective = "latency"\nmax_quality_drop = 0.25',
    {
      "workspace/app.sh": app,
      "workspace/prompt.md": "1\n",
    },
  );
  const { code, stdout } = await climb(folder, ["--concurrency", "8"]);
  expect(stdout).toContain("Kept: 01.json | Recommendation: merge_latency");
  expect(code).toBe(0);
  expect(folder.json("out/hillclimb.json").final).toMatchObject({
    headline: { cases: 12 },
    cost: { metric: "duration" },
  });
  expect((await verify(folder)).code).toBe(0);
});

test("--from continues from the kept version, with its split and history", async () => {
  const cases = CASES.map(({ split: _, ...item }) => item);
  const folder = colourClimb(["echo red >> prompt.md; rm old.md"], "", {
    "cases.jsonl": jsonl(cases),
    "workspace/old.md": "old",
  });
  folder.replace("eval.toml", '"prompt.md"', '"*.md"');
  await climb(folder);
  const { held_out } = folder.json("out/split.json");
  expect(folder.json("out/loop.json").kept).toBe("01.json");

  // The user discards the change, picks another seed, and leaves out a case.
  expect(folder.read("workspace/prompt.md")).toBe("Known colours:\n");
  folder.write("workspace/propose.sh", `cat "$4"; ls; printf 'green\\nblue\\n' >> prompt.md`);
  folder.write("eval.toml", `seed = 7\nexclude_cases = ["${held_out[0]}"]\n${folder.read("eval.toml")}`);
  const { stderr } = await climb(folder, ["--output", "next", "--from", "out"]);

  expect(stderr).toContain(`Left out by exclude_cases, 1 of 18: ${held_out[0]}`);
  expect(folder.json("next/split.json").held_out).toEqual(held_out.slice(1));
  expect(folder.read("next/original/prompt.md")).toBe("Known colours:\nred\n");
  expect(folder.json("next/steps/01/history.json").steps).toMatchObject([
    { iteration: 1, decision: "keep", earlier_climb: true, patch: expect.stringContaining("+red") },
  ]);
  expect(folder.read("next/steps/01/rationale.txt")).not.toMatch(/^old\.md$/m);
  runPrintedCommand(stderr);
  expect(folder.read("workspace/prompt.md")).toBe("Known colours:\nred\ngreen\nblue\n");
  expect(existsSync(folder.path("workspace/old.md"))).toBe(false);
  expect((await climb(folder, ["--output", "next", "--resume"])).stdout).toContain("Kept: 01.json");

  folder.write("workspace/prompt.md", "my own edit\n");
  const third = await climb(folder, ["--output", "third", "--from", "out"]);
  expect(third.stderr).toContain("Your own changes to prompt.md are not part of this climb");
  expect(folder.read("third/kept/prompt.md")).toBe("Known colours:\nred\ngreen\nblue\n");
  expect(folder.read("workspace/prompt.md")).toBe("my own edit\n");

  expect(await climb(folder, ["--output", "fourth", "--from", "workspace"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("has no handover.json"),
  });
});

test("a second verdict on the same sealed cases says so", async () => {
  const folder = pairedClimb(["echo red >> prompt.md"]);
  await climb(folder);
  folder.write("workspace/propose.sh", LEARN_ALL);
  const { stderr } = await climb(folder, ["--output", "next", "--from", "out"]);
  expect(stderr).toContain("The sealed cases have already been used for 1 verdict.");
});

test("a useless edit loses its race, and stays dropped in a resume, verify and a review", async () => {
  const steps = ["echo purple >> prompt.md", "echo red >> prompt.md"];
  const cases = COLOUR_CASES.filter(({ id }) => /(red|green)-[02]$/.test(id));
  const folder = pairedClimb(steps, "repeats = 3\nmax_iterations = 1", { "cases.jsonl": jsonl(cases) });
  const dropped = "1. rollback_no_gain (tuning +0.0 pp on 2 cases) — dropped after 2 attempts\n";
  expect((await climb(folder)).stdout).toContain(dropped);

  folder.replace("eval.toml", "max_iterations = 1", "max_iterations = 2");
  const { stdout } = await climb(folder, ["--resume"]);

  expect(stdout).toContain(`${dropped}2. keep (tuning +50.0 pp, held out +50.0 pp)\n`);
  expect(attemptsByPass(folder)).toMatchObject({
    "00-baseline main open": 12,
    "01 race-01 open": 2,
    "02 main open": 12,
  });
  expect(folder.json("out/loop.json").steps).toMatchObject([
    { repeats: 3, dropped_after: 1 },
    { dropped_after: null },
  ]);
  expect((await verify(folder)).code).toBe(0);
  const review = ["hillclimb-review", "out/results/00-baseline.json", "out/results/01.json"];
  expect((await evalfarm(review, { cwd: folder.root })).stdout).toContain(
    "1. rollback_no_gain (tuning +0.0 pp on 2 cases) — dropped after 1 repeat\n",
  );
});
