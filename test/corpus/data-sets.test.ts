import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { rateOf, tallyCase } from "@evalfarm/decision";
import { expect, test } from "vitest";
import { CHECKOUT, evalfarm } from "../support/cli.ts";
import { evalFolder } from "../support/eval-folder.ts";
import { askOracles } from "./oracles.ts";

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

const TASKS = process.env.EVALFARM_TEST_FULL ? 164 : 16;

test.for([
  { solution: "reference", statuses: { passed: TASKS } },
  { solution: "empty", statuses: { failed: TASKS } },
])("HumanEval's $solution solutions give $statuses", async ({ solution, statuses }) => {
  const folder = prepared("humaneval", "HumanEval.jsonl");
  folder.replace("sweep.toml", '"empty", "reference"', `"${solution}"`);
  await evalfarm(["sweep", "sweep.toml", "--limit", `${TASKS}`, ...QUICK], { cwd: folder.root });
  expect(folder.json("out/summary.json").variants[0].statuses).toEqual(statuses);
});

/** Makes the starter app crash on some inputs, name no label for others, and report a skewed metric. */
const WITH_MISHAPS = `import json

def answer(label):
    if len(text) % 19 == 0:
        sys.exit(1)
    output = "I cannot tell" if len(text) % 11 == 0 else label
    with open(sys.argv[2], "w") as file:
        json.dump({"output": output, "metrics": {"characters": len(text)}}, file)

model, text =`;

/** The share of the right label's words that the chosen one has. */
function overlap(expected: string, chosen: string | null) {
  const words = expected.split("_");
  return words.filter((word) => chosen?.split("_").includes(word)).length / words.length;
}

test("BANKING77's CSV comes to a baseline in three commands, with the figures of scikit-learn and SciPy", async () => {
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
  folder.replace("bank/eval.toml", '"{model}"]', '"{model}", "{output}"]');
  folder.replace("bank/workspace/app.py", "model, text =", WITH_MISHAPS);
  folder.replace("bank/workspace/app.py", "print(max(", "answer(max(");
  expect((await run("sweep", "bank/eval.toml", "--limit", "385", ...QUICK)).stdout).toMatch(
    /none +[\d.]+% \([\d.]+% to [\d.]+%\) +385/,
  );
  const rows = readdirSync(folder.path("out/traces")).flatMap((file) => folder.rows(`out/traces/${file}`));
  expect(rows).toHaveLength(385);
  expect(new Set(rows.map((row) => row.case_id)).size).toBe(385);
  expect(new Set(rows.map((row) => row.status))).toEqual(new Set(["passed", "failed", "crashed"]));

  // From the outputs themselves, so that the grader's own record of the labels is checked too.
  const expected = rows.map((row) => row.expected);
  const chosen = rows.map(({ status, output }) =>
    status === "crashed" || output === "I cannot tell" ? null : output,
  );
  expect(rows.filter(({ output }) => output === "I cannot tell").length).toBeGreaterThan(10);
  const scores = rows.map((_, at) => overlap(expected[at], chosen[at]));
  const metric = rows.flatMap(({ status, input }) => (status === "crashed" ? [] : [...input].length));
  const { exact, near } = askOracles({ expected, chosen, scores, metric });

  const [variant] = folder.json("out/summary.json").variants;
  expect(variant.labels).toHaveLength(77);
  expect(variant).toMatchObject({
    labels: near.labels,
    pass_rate: near.pass_rate,
    interval_95: near.interval_95,
    metrics: [{ name: "characters", mean: near.metric.mean, interval_95: near.metric.interval }],
  });
  const cells = variant.confusion.map((cell: Record<string, unknown>) => [
    cell["expected"],
    cell["chosen"],
    cell["attempts"],
  ]);
  expect(cells.sort()).toEqual(exact.confusion.sort());

  const scored = rateOf(
    rows.map((row, at) =>
      tallyCase({ id: row.case_id }, [
        { ...row, status: "failed", checks: { overlap: { pass: false, score: scores[at] } } },
      ]),
    ),
  );
  expect(scored).toMatchObject({ score: near.score.mean, score_interval_95: near.score.interval });

  // With this many cases, neither interval is far from the plain t interval.
  const shifts = (ours: number[], t: [number, number]) =>
    t.map((end, at) => (ours[at]! - end) / (t[1] - t[0]));
  for (const shift of shifts(scored.score_interval_95!, exact.score.t)) {
    expect(Math.abs(shift)).toBeLessThan(0.05);
  }
  const [below, above] = shifts(variant.metrics[0].interval_95, exact.metric.t);
  expect(below).toSatisfy((shift) => shift < 0 && shift > -0.05);
  expect(above).toSatisfy((shift) => shift > 0 && shift < 0.2);
});

test("a climb on a third of BANKING77's first ten intents keeps learnt keywords and ends in a merge", async () => {
  const folder = prepared("banking77", "test.csv");
  const lines = folder.read("first-intents.csv").split("\r\n");
  folder.write("first-intents.csv", lines.filter((_, at) => at % 3 === 0).join("\r\n"));
  const { code, stdout } = await evalfarm(["hillclimb-run", "climb.toml", ...QUICK], { cwd: folder.root });
  expect(stdout).toMatch(/^1\. keep [^]*Recommendation: merge\n$/);
  expect(code).toBe(0);
  const { final } = folder.json("out/hillclimb.json");
  expect(final.tuning.cases + final.held_out.cases + final.sealed.cases).toBe(133);
  expect(final.sealed.pass_rate).toBeGreaterThan(0.4);
  expect(folder.read("workspace/rules.txt")).toContain("card_arrival");
});
