import { existsSync, readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { DRIVERS, climb, evalfarm, verify } from "./support/cli.ts";
import { SIX_LINES, decisionsOf, triageExample } from "./support/climbs.ts";
import { BLIND_ENGINE, TEST_IMAGE } from "./support/engines.ts";
import type { EvalFolder } from "./support/eval-folder.ts";

/** Lets the proposer edit the app, with `steps[n]` as its shell in step n + 1. */
function withProposer(steps: string[], config = ""): EvalFolder {
  const folder = triageExample();
  folder.write(
    "workspace/propose.sh",
    `case $1 in\n${steps.map((step, index) => `${index + 1}) ${step} ;;`).join("\n")}\nesac\n`,
  );
  folder.write(
    "eval.toml",
    `workspace = "workspace"\nallow = ["rules.md", "*.py"]\nheld_out = "split.json"\nevaluate = ["{python}", "evaluate.py", "{output}"]
    propose = ["sh", "propose.sh", "{iteration}", "{failures}", "{history}", "{traces}"]\nmax_iterations = ${steps.length}\n${config}`,
  );
  return folder;
}

function heldOutInputs(folder: EvalFolder): string[] {
  return folder.rows("workspace/cases.jsonl").flatMap((item) => (item.id.startsWith("h") ? item.input : []));
}

const PLUMBER = "echo '- plumber: tap, drain, toilet, leak' >> rules.md";

test("the shipped example prints its six lines", async () => {
  const folder = triageExample();
  const rules = folder.read("workspace/rules.md");

  const args = [
    "hillclimb-run",
    "hillclimb.toml",
    "--output",
    "out",
    "--trust-local",
    "--driver",
    "bubblewrap",
  ];
  const { code, stdout, stderr } = await evalfarm(args, { cwd: folder.root });

  expect(stdout).toBe(SIX_LINES);
  expect(code).toBe(0);
  expect(stderr).toContain("Hidden from the proposer: cases.jsonl");
  expect(folder.json("out/loop.json")).toMatchObject({
    status: "complete",
    status_reason: "max_iterations",
    kept: "05.json",
    merge_recommended: true,
  });
  expect(folder.json("out/hillclimb.json").final.held_out.pass_rate).toBe(1);
  expect(folder.json("out/results/05.json").samples).toHaveLength(28);
  // Four versions, and the final test's two at twice the repeats.
  expect(folder.rows()).toHaveLength((4 + 2 * 2) * 28);
  expect(folder.read("out/original/rules.md")).toBe(rules);
  expect(folder.read("out/config.toml")).toBe(folder.read("hillclimb.toml"));
  expect(folder.read("workspace/rules.md")).toMatch(/plumber[^]*heating/);
  expect(folder.read("workspace/rules.md")).not.toContain("hums");
  expect(folder.read("out/index.html")).toContain("<td>rollback_overfit</td>");
});

test("it prints the same under the strict rules, and a review of its results agrees", async () => {
  const folder = triageExample();
  folder.write("eval.toml", `rules = "strict"\n${folder.read("eval.toml")}`);
  expect(await climb(folder)).toMatchObject({ code: 0, stdout: SIX_LINES });
  expect((await verify(folder)).code).toBe(0);

  const results = readdirSync(folder.path("out/results")).map((name) => `out/results/${name}`);
  for (const rules of ["strict", "paired"]) {
    const args = ["hillclimb-review", ...results, "--held-out", "out/split.json", "--rules", rules, "--json"];
    const { code, stdout } = await evalfarm(args, { cwd: folder.root });
    expect(code).toBe(0);
    expect(JSON.parse(stdout)).toMatchObject({
      kept: "05.json",
      steps: ["keep", "rollback_overfit", "keep"].map((decision) => ({ decision })),
    });
  }
});

test("a manifest makes regression cases, and excluded cases count nowhere", async () => {
  const folder = withProposer([PLUMBER], 'cases = "manifest.json"\nexclude_cases = ["t8", "h[56]"]');
  folder.write(
    "manifest.json",
    JSON.stringify({
      schema_version: "evalarc.case-manifest.v1",
      cases: [{ match: "t*", suite: "regression" }],
    }),
  );
  folder.write(
    "workspace/propose.sh",
    `${PLUMBER}; sed -i 's/case\\["target"\\]/& and case["id"] != "t1"/' evaluate.py`,
  );

  const { stderr } = await climb(folder);

  expect(stderr).toContain("Left out by exclude_cases: t8, h[56]");
  expect(folder.json("out/loop.json").steps).toMatchObject([
    {
      decision: "rollback_regression",
      reason: expect.stringMatching(/now fail: t1$/),
      tuning: { cases: 7 },
      held_out: { cases: 4 },
    },
  ]);
  expect((await verify(folder)).code).toBe(0);
});

test("the example also climbs in a named image, on an engine that cannot see our files", async () => {
  const folder = triageExample();
  folder.write("eval.toml", `${folder.read("eval.toml")}[sandbox]\nimage = "${TEST_IMAGE}"\n`);
  expect(await climb(folder, ["--driver", "docker"], { env: { DOCKER_HOST: BLIND_ENGINE } })).toMatchObject({
    code: 0,
    stdout: SIX_LINES,
  });
});

test.each(DRIVERS)(
  "on %s, a proposer that reads all it can finds no held-out case, even one that its edit copied into an output",
  async (driver) => {
    const smuggle = `${PLUMBER}; sed -i 's/"completion": answer/"completion": open("cases.jsonl").read()/' evaluate.py`;
    const search =
      'find / -path /proc -prune -o -path /sys -prune -o -path /usr -prune -o -name "*cases*.jsonl" -print; find . "$2" "$3" "$4" -type f -exec cat {} +';
    const folder = withProposer([smuggle, search]);

    await climb(folder, ["--driver", driver]);

    const seen = folder.read("out/steps/02/rationale.txt");
    expect(decisionsOf(folder)).toEqual(["keep", "no_change"]);
    expect(folder.read("out/results/01.json")).toContain(heldOutInputs(folder)[0]);
    expect(seen).toContain("[redacted");
    expect(seen).toContain('"case_id": "t5"');
    expect(seen).not.toMatch(/^\/.*cases\.jsonl$|"h\d"/m);
    for (const input of heldOutInputs(folder)) expect(seen).not.toContain(input);
  },
);

test("an edit that breaks the suite, or keeps it from grading, is rolled back", async () => {
  const dodge = `${PLUMBER}; sed -i 's/else "I"/else None/' evaluate.py`;
  const folder = withProposer(["echo 'syntax error here' >> app.py", dodge]);

  const { code, stderr } = await climb(folder);

  expect(code).toBe(1);
  expect(stderr).toContain("SyntaxError");
  const [broken, dodged] = folder.json("out/loop.json").steps;
  expect(broken).toMatchObject({ decision: "rollback_regression", tuning_delta: -0.25 });
  // The edit's failing cases went ungraded, and still count as failures.
  expect(dodged).toMatchObject({
    tuning: { cases: 8, pass_rate: 0.5 },
    held_out: { cases: 6, pass_rate: 0.5 },
  });
});

test("an edit that drops cases from the suite is rolled back, and the climb goes on", async () => {
  const folder = withProposer(["sed -i 's/for line in lines/for line in lines[:-1]/' evaluate.py", PLUMBER]);
  const { stderr } = await climb(folder);
  expect(decisionsOf(folder), stderr).toEqual(["rollback_fault", "keep"]);
  expect(stderr).toContain("another set of cases than the first result (h6 is missing)");
  expect(await verify(folder)).toMatchObject({ code: 0 });
});

test("a proposer may not write over a file that is hidden from it", async () => {
  const folder = withProposer(["echo '{}' > cases.jsonl"]);
  folder.replace("eval.toml", '"*.py"', '"*.jsonl"');
  expect(await climb(folder)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("cases.jsonl (hidden from the proposer)"),
  });
});

test("sealed results are withheld from a climb that has not reached its verdict", async () => {
  const folder = withProposer([PLUMBER, "touch stray"], "");
  folder.write(
    "split.json",
    '{"schema_version": "evalarc.case-split.v1", "held_out": ["h[1-5]"], "sealed": ["h6"]}',
  );

  expect((await climb(folder)).code).toBe(2);

  expect(folder.rows().filter((row) => row.version === "01")).toHaveLength(26);
  expect(folder.read("out/results/01.json")).not.toContain('"h6"');
  expect(existsSync(folder.path("out/suite"))).toBe(false);
});

test("held-out text in an allowed file blocks a merge", async () => {
  const folder = triageExample();
  folder.write(
    "workspace/rules.md",
    `For example: ${heldOutInputs(folder)[0]}\n${folder.read("workspace/rules.md")}`,
  );
  const { code, stdout } = await climb(folder);
  expect(code).toBe(1);
  expect(stdout).toBe(SIX_LINES.replace("Recommendation: merge", "Recommendation: do_not_merge_leakage"));
});

test("a result file counts whatever the exit code, and no file at the baseline is an error", async () => {
  const folder = withProposer(["true"]);
  folder.replace(
    "workspace/evaluate.py",
    "main(Path(sys.argv[1]))",
    'main(Path(sys.argv[1]) / "2026-log.json"); sys.exit(1)',
  );
  folder.replace("eval.toml", "{output}", "{output_dir}");
  expect(await climb(folder)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("Baseline, tuning: 25.0%"),
  });

  folder.write("workspace/evaluate.py", "import no_such_module");
  const { code, stderr } = await climb(folder, ["--output", "again"]);
  expect(code).toBe(2);
  expect(stderr).toMatch(/evaluate \(00-baseline\) wrote no result file.*no_such_module/);
  expect(folder.read("again/suite/00-baseline-main-repeat1.stderr.log")).toContain("Traceback");
});

test("a data file is hidden although the suite records its cases inside a prompt template", async () => {
  const folder = withProposer(["ls"]);
  folder.replace(
    "workspace/evaluate.py",
    '"epoch": epoch,',
    '"epoch": epoch, "input": f"Which trade is needed? {case[\'input\']} Say one word.",',
  );
  expect((await climb(folder)).stderr).toContain("Hidden from the proposer: cases.jsonl\n");
  expect(folder.read("out/steps/01/rationale.txt")).toBe(
    "app.py\nevaluate.py\npropose.py\npropose.sh\nrules.md\n",
  );
});

test("an edit that leaves the suite's log unfinished is rolled back, and the climb goes on", async () => {
  const folder = withProposer(["sed -i 's/success/error/' evaluate.py", PLUMBER]);
  await climb(folder);
  expect(decisionsOf(folder)).toEqual(["rollback_regression", "keep"]);
  expect((await verify(folder)).code).toBe(0);
});
