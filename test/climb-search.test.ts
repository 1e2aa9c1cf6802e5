import { readdirSync, rmSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { PATIENTLY, climb, evalfarm, launch, runArgs, verify } from "./support/cli.ts";
import { type EvalFolder, evalFolder, jsonl, range, shellEval } from "./support/eval-folder.ts";
import { DIME_PRICES, mockProvider, withProvider } from "./support/provider.ts";

const COLOURS = ["red", "green", "blue", "amber"];
const CASES = COLOURS.flatMap((colour) =>
  range(6).map((index) => ({
    id: `${colour}-${index}`,
    input: `${colour} parcel with the number ${index}`,
    expected: colour,
    split: ["tuning", "tuning", "held_out", "held_out", "sealed", "sealed"][index],
  })),
);
const APP = 'read -r colour _; if grep -qx "$colour" prompt.md; then echo "$colour"; else echo unknown; fi';
/** Learns the colour of the first failure that it is given. */
const LEARN = `grep -m1 -o '"expected": "[a-z]*' "$1" | cut -d'"' -f4 >> prompt.md`;

function searchClimb(config: string, propose = LEARN, app = APP, files = {}) {
  const editing =
    'allow = ["prompt.md"]\npropose = ["sh", "propose.sh", "{failures}", "{iteration}", "{candidate}"]';
  const workspace = { "workspace/prompt.md": "Known colours:\n", "workspace/propose.sh": propose };
  return shellEval(app, CASES, `${editing}\n${config}`, { ...workspace, ...files });
}

const storyOf = (folder: EvalFolder): string[] =>
  folder
    .json("out/loop.json")
    .steps.map(({ iteration, candidate, decision, combines, variant }: Record<string, string>) =>
      [`${iteration}.${candidate}`, decision, combines ?? variant ?? []].flat().join(" "),
    );

test("candidates each mend another cluster and are combined, with the same verdict in any order and through a resume", async () => {
  const config =
    'candidates = 3\nmax_iterations = 2\n[sandbox]\nmounts = [{ source = "gate", target = "/gate" }]';
  const plain = searchClimb(config, LEARN, APP, { "gate/open": "" });
  const { code, stdout } = await climb(plain);

  expect(code).toBe(0);
  expect(storyOf(plain)).toEqual([
    "1.1 keep",
    "1.2 rollback_outranked",
    "1.3 rollback_outranked",
    "1.4 keep 01-2",
    "1.5 keep 01-3",
    "2.1 keep",
    "2.2 no_change",
    "2.3 no_change",
  ]);
  expect(stdout).toContain("1-4. keep (tuning +25.0 pp, held out +25.0 pp) — with the edit of 1-2");
  expect(plain.read("workspace/prompt.md").split("\n").slice(1, -1).sort()).toEqual(COLOURS.toSorted());
  const aimed = ["01", "01-2", "01-3"].flatMap((step) =>
    plain
      .json(`out/steps/${step}/tuning-failures.json`)
      .failures.map(({ case_id }: { case_id: string }) => case_id),
  );
  expect(aimed).toHaveLength(8);
  expect(new Set(aimed)).toEqual(new Set(CASES.flatMap(({ id, split }) => (split === "tuning" ? id : []))));
  expect(plain.json("out/loop.json").attempts).toBe(plain.rows("out/attempts.jsonl").length);
  expect((await verify(plain)).code).toBe(0);

  // Here the first candidate is held back while the others race, and the climb is interrupted there.
  const first = plain.read("workspace/prompt.md").split("\n")[1];
  const wait = `if grep -qx ${first} prompt.md; then while [ -e /gate/shut ]; do sleep 0.1; done; fi`;
  const disturbed = searchClimb(config, LEARN, `${wait}; ${APP}`, { "gate/shut": "" });
  const running = launch(runArgs("hillclimb-run", ["--concurrency", "24"]), { cwd: disturbed.root });
  await vi.waitFor(() => expect(disturbed.read("out/steps/01-3/patch.diff")).toContain("+"), PATIENTLY);
  running.signalGroup("SIGINT");
  await running.ended;
  rmSync(disturbed.path("gate/shut"));
  expect((await climb(disturbed, ["--resume"])).code).toBe(0);
  const verdictOf = (folder: EvalFolder) => {
    const { steps, final } = folder.json("out/hillclimb.json");
    return { steps, final };
  };
  expect(verdictOf(disturbed)).toEqual(verdictOf(plain));
});

test("candidates that make the same leaking edit are all refused, and no history has it", async () => {
  const propose = 'echo "red parcel with the number $(expr 9 - 4)" >> prompt.md';
  const folder = searchClimb("candidates = 2\nmax_iterations = 1", propose);
  await climb(folder);

  expect(storyOf(folder)).toEqual(["1.1 rollback_leakage", "1.2 rollback_leakage"]);
  expect(folder.read("out/handover.json")).not.toContain("number 5");
});

test("max_attempts paces a climb of many proposals, and includes the final test", async () => {
  const propose = `if [ $(($2 % 4)) = 0 ]; then ${LEARN}; else echo "note $2" >> prompt.md; fi`;
  const folder = searchClimb("repeats = 2\nmax_attempts = 240", propose);
  const { code } = await climb(folder);

  const { steps, attempts, status_reason } = folder.json("out/loop.json");
  expect([code, status_reason]).toEqual([0, "max_attempts"]);
  expect(attempts).toBe(folder.rows("out/attempts.jsonl").length);
  expect(attempts).toBeLessThanOrEqual(240);
  expect(steps.length).toBeGreaterThan(11);
  for (const { iteration, ...step } of steps) {
    expect(step).toMatchObject(
      iteration % 4 ? { decision: "rollback_no_gain", attempts: 4, held_out: null } : { decision: "keep" },
    );
  }
  expect((await verify(folder)).code).toBe(0);
  const results = readdirSync(folder.path("out/results")).map((name) => `out/results/${name}`);
  const review = await evalfarm(["hillclimb-review", ...results, "--held-out", "out/split.json", "--json"], {
    cwd: folder.root,
  });
  const decisionsIn = (list: { decision: string }[]) => list.map(({ decision }) => decision);
  expect(decisionsIn(JSON.parse(review.stdout).steps)).toEqual(decisionsIn(steps));

  folder.replace("eval.toml", "240", "100");
  expect((await climb(folder, ["--resume"])).stderr).toContain(`the climb has already made ${attempts}.`);
  expect(folder.json("out/loop.json").status).toBe("complete");

  folder.replace("eval.toml", "= 100", "= 60");
  expect(await climb(folder, ["--dry-run"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(
      "max_attempts = 60 is too few. The baseline, one step and the final test take 96.",
    ),
  });
});

test("a cost climb steps down its variants, and its proposer closes the gap of one that falls short", async () => {
  // A model knows the colours in its name, and those in the prompt. The cheapest reads no prompt.
  const app = `read -r colour _
case $1 in *$colour*) ;; *-*) grep -qx "$colour" prompt.md || colour=unknown ;; *) colour=unknown ;; esac
printf '{"output": "%s", "cost_usd": %s}' $colour $2 > "$3"`;
  const variants = Object.entries({
    none: 1,
    "red-green": 2,
    "red-green-blue-amber-": 5,
    "red-green-blue-amber": 8,
  }).map(([name, cost]) => `[[variants]]\nname = "${name}"\nknows = "${name}"\ncost = ${cost}`);
  const folder = searchClimb(
    `objective = "cost"\nmax_quality_drop = 0.22\nmax_iterations = 2\n${variants.join("\n")}`,
    LEARN,
    app,
  );
  folder.write(
    "eval.toml",
    folder.read("eval.toml").replace('"app.sh"', '"app.sh", "{knows}", "{cost}", "{output}"'),
  );
  const { code, stdout } = await climb(folder);

  expect(code).toBe(0);
  expect(storyOf(folder)).toEqual([
    "0.1 keep red-green-blue-amber-",
    "0.2 rollback_regression red-green",
    "0.3 rollback_regression none",
    "1.1 narrows_gap",
    "2.1 keep",
    "2.2 rollback_regression none",
  ]);
  const { kept_variant, frontier } = folder.json("out/loop.json");
  expect(kept_variant).toBe("red-green");
  expect(stdout).toContain("Kept: 02.json on red-green");
  expect(frontier.filter(({ on_frontier }: { on_frontier: boolean }) => on_frontier)).toMatchObject([
    { variant: "none", score: 0 },
    { variant: "red-green", version: "02", score: 1, cost: 2 },
  ]);
  expect(folder.json("out/hillclimb.json").final).toMatchObject({
    recommendation: "merge_cost",
    cost: { ratio: 0.25, ratio_interval_95: [0.25, 0.25] },
  });
  expect(folder.json("out/steps/01/history.json").objective).toBe("quality");
  expect((await verify(folder)).code).toBe(0);
  expect(folder.rows()[0].version).toBe("00-baseline");
  const next = await evalfarm(["hillclimb-run", "eval.toml", "--from", "out", "--dry-run"], {
    cwd: folder.root,
  });
  expect(next.stdout).toMatch(/^Variants: .*, red-green$/m);
});

test("a staircase that its budget cuts short says so, and a higher one tries the rest", async () => {
  const provider = await mockProvider(({ prompt }) => ({ text: prompt.split(" ")[0] }));
  const folder = evalFolder({
    "eval.toml": `workspace = "workspace"\ncases = "cases.jsonl"\nrepeats = 1\nobjective = "cost"\nmax_quality_drop = 0.22\nbudget_usd = 10.8
run = { model = "{model}", upstream = "anthropic", system = "prompt.md", max_tokens = 5 }
matrix = { model = ["tiny", "small", "half", "dime"] }`,
    "cases.jsonl": jsonl(CASES),
    "workspace/prompt.md": "Name the colour.",
    "operator.toml": `${DIME_PRICES}half = { input = 4000, output = 8000 }
small = { input = 500, output = 1000 }\ntiny = { input = 50, output = 100 }`,
  });
  const outcome = async (flags: string[]) => {
    const { code } = await climb(folder, flags, withProvider(folder, provider));
    const { status_reason, kept_variant } = folder.json("out/loop.json");
    return [code, status_reason, kept_variant];
  };
  expect(await outcome([])).toEqual([0, "budget_usd", "half"]);
  folder.replace("eval.toml", "10.8", "30");
  expect(await outcome(["--resume"])).toEqual([0, "variants_tried", "tiny"]);

  const results = readdirSync(folder.path("out/results"))
    .sort()
    .map((name) => `out/results/${name}`);
  const flags = ["--held-out", "out/split.json", "--objective", "cost", "--json"];
  const review = await evalfarm(["hillclimb-review", ...results, ...flags], { cwd: folder.root });
  expect(JSON.parse(review.stdout).steps[0]).toMatchObject({
    decision: "keep",
    cost: { ratio: expect.closeTo(0.1) },
  });
});
