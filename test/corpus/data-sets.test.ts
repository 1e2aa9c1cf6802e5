import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { CHECKOUT, evalfarm } from "../support/cli.ts";
import { evalFolder } from "../support/eval-folder.ts";

function prepared(example: string, data: string) {
  const folder = evalFolder();
  execFileSync("python3", [
    join(CHECKOUT, "examples", example, "prepare.py"),
    join(CHECKOUT, "../shared/data", example, data),
    folder.root,
  ]);
  return folder;
}

const QUICK = ["--output", "out", "--driver", "bubblewrap"];

test("HumanEval's reference solutions pass 164 of 164, and an empty body none", async () => {
  const folder = prepared("humaneval", "HumanEval.jsonl");
  expect((await evalfarm(["sweep", "sweep.toml", ...QUICK], { cwd: folder.root })).code).toBe(0);
  expect(
    folder
      .json("out/summary.json")
      .variants.map((variant: { name: string; statuses: object }) => [variant.name, variant.statuses])
      .sort(([a]: string[], [b]: string[]) => a!.localeCompare(b!)),
  ).toEqual([
    ["empty", { failed: 164 }],
    ["reference", { passed: 164 }],
  ]);
});

test("BANKING77's CSV comes to a baseline with an interval in three commands, and its one duplicate is found", async () => {
  const folder = evalFolder();
  const run = (...args: string[]) => evalfarm(args, { cwd: folder.root });
  await run(
    "eval-init",
    "bank",
    "--kind",
    "classification",
    "--cases",
    join(CHECKOUT, "../shared/data/banking77/test.csv"),
  );
  const { stdout } = await run("review-inputs", "bank/eval.toml", "--output", "inputs");
  expect(stdout).toMatch(/^3,080 cases[^]*duplicate_inputs \(info\): 2 cases share 1 input/);
  expect(stdout).toMatch(
    /near_duplicate_inputs \(warning\): 6 cases share 3 inputs.*For 1 input, the expected/,
  );
  expect((await run("sweep", "bank/eval.toml", "--limit", "385", ...QUICK)).stdout).toMatch(
    /none +[\d.]+% \([\d.]+% to [\d.]+%\) +385/,
  );
  const rows = folder.rows();
  expect(rows).toHaveLength(385);
  expect(new Set(rows.map((row) => row.case_id)).size).toBe(385);
  expect(new Set(rows.map((row) => row.status))).toEqual(new Set(["passed", "failed"]));
});

test("a climb on BANKING77's first ten intents keeps learnt keywords and ends in a merge", async () => {
  const folder = prepared("banking77", "test.csv");
  const { code, stdout } = await evalfarm(["hillclimb-run", "climb.toml", ...QUICK], { cwd: folder.root });
  expect(stdout).toMatch(/^1\. keep [^]*Recommendation: merge\n$/);
  expect(code).toBe(0);
  const { final } = folder.json("out/hillclimb.json");
  expect([final.tuning.cases, final.held_out.cases, final.sealed.cases]).toEqual([207, 96, 97]);
  expect(final.sealed.interval_95[0]).toBeGreaterThan(0.5);
  expect(folder.read("workspace/rules.txt")).toContain("card_arrival");
});
