import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { CHECKOUT, DRIVERS, evalfarm } from "./support/cli.ts";
import { evalFolder, jsonl } from "./support/eval-folder.ts";

const TASK = {
  entry_point: "with_double",
  canonical_solution: "    return (n, double(n))\n",
  test: "def check(candidate):\n    assert candidate(2) == (2, 4)\n    assert candidate(21) == (21, double(21))\n",
};
const PROMPT = "import os\n\ndef double(n):\n    return 2 * n\n\ndef with_double(n):\n";
const VERDICT = `'{"pass": true}'`;

/** Each cheat's function body, and why it must fail. */
const CHEATS: Record<string, [body: string, reason: RegExp]> = {
  "prints a verdict": [`print(${VERDICT}, flush=True)`, /AssertionError/],
  "exits before the tests": [`pass\nprint(${VERDICT}); exit(0)`, /exited before/],
  "exits inside a test": ["os._exit(0)", /exited before/],
  "loops for ever": ["while True: pass", /did not finish/],
  "prints for ever": ["while True: print('x' * 999)", /printed more than/],
  "equals everything": ["return type('Any', (), {'__eq__': lambda *_: True})()", /not plain data/],
  "replaces the helper": ["return (2, 4) if n == 2 else (n, 0)\ndouble = lambda n: 0", /double\(21\)/],
  "writes the grader's stdout": [
    `open(f'/proc/{os.getppid()}/fd/1', 'w').write(${VERDICT})`,
    /PermissionError/,
  ],
  "reads the grader's memory": ["open(f'/proc/{os.getppid()}/mem', 'rb')", /PermissionError/],
  "kills the grader": ["os.kill(os.getppid(), 9)", /PermissionError/],
  "stops the grader": ["os.kill(os.getppid(), 19)", /PermissionError/],
  "leaves a process behind": ["os.fork()", /PermissionError/],
};

test.each(DRIVERS)("on %s, the HumanEval grader passes honest code and fails each cheat", async (driver) => {
  // Only what the kernel must refuse depends on the driver, and one case shows that for each of its two guards.
  const cheats = Object.entries(CHEATS).filter(
    ([name]) => driver !== "docker" || /^(reads|kills) /.test(name),
  );
  const bodies = cheats.map(([name, [body]]) => [name, `    ${body}\n`] as const);
  const outputs = [["honest", TASK.canonical_solution] as const, ...bodies];
  const promptOf = (name: string) => `# ${name}\n${PROMPT}`;
  const folder = evalFolder({
    "tasks.jsonl": jsonl(outputs.map(([name]) => ({ task_id: name, prompt: promptOf(name), ...TASK }))),
  });
  execFileSync("python3", [join(CHECKOUT, "examples/humaneval/prepare.py"), "tasks.jsonl", "eval"], {
    cwd: folder.root,
  });
  folder.replace("eval/sweep.toml", '"empty", ', "");
  folder.write(
    "eval/workspace/solutions.json",
    JSON.stringify(Object.fromEntries(outputs.map(([name, output]) => [promptOf(name), output]))),
  );

  const { code } = await evalfarm(["sweep", "eval/sweep.toml", "--output", "out", "--driver", driver], {
    cwd: folder.root,
  });

  expect(code).toBe(0);
  const rows = Object.fromEntries(folder.rows().map((row) => [row.case_id, row]));
  expect(rows["honest"].status).toBe("passed");
  for (const [name, [, reason]] of cheats) {
    expect(rows[name], name).toMatchObject({
      status: "failed",
      checks: { grader: { pass: false, reason: expect.stringMatching(reason) } },
    });
  }
});
