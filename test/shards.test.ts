import { readdirSync, rmSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { PATIENTLY, climb, launch, runArgs, sweep, verify } from "./support/cli.ts";
import { type EvalFolder, evalFolder } from "./support/eval-folder.ts";
import { splitOf } from "./support/inspect-logs.ts";

/** Divides eight tests among the shards. A test passes where `known` has its name. */
const SUITE = `. ./hook.sh
index=0
{
  echo '<testsuite>'
  for name in t1 t2 t3 t4 h1 h2 h3 h4; do
    if [ $((index % $3 + 1)) = "$2" ] || [ "$name" = "$EVERYWHERE" ]; then
      grep -qw "$name" known && failure= || failure='<failure message="unknown"/>'
      echo "<testcase name='$name'>$failure</testcase>"
    fi
    index=$((index + 1))
  done
  echo '</testsuite>'
} > "$1"
`;

function shardedSuite(config: string, files: Record<string, string> = {}): EvalFolder {
  return evalFolder({
    "eval.toml": `workspace = "workspace"\nevaluate = ["sh", "suite.sh", "{output}", "{shard}", "{shards}"]\nresult_suffix = ".xml"\nshards = 2\n${config}`,
    "workspace/suite.sh": SUITE,
    "workspace/hook.sh": "",
    "workspace/known": "t1 t2 h1 h2\n",
    ...files,
  });
}

test("shards add cases and repeats add attempts, and a resume runs only the shards that are missing", async () => {
  const hook = `cat /proc/sys/kernel/random/uuid; while [ "$EVALFARM_REPEAT $2" = "2 2" ] && [ -e /gate/shut ]; do sleep 0.1; done`;
  const folder = shardedSuite('repeats = 2\n[sandbox]\nmounts = [{ source = "gate", target = "/gate" }]', {
    "workspace/hook.sh": hook,
    "gate/shut": "",
  });
  const running = launch(runArgs("sweep", []), { cwd: folder.root });
  await vi.waitFor(() => expect(running.printed.stderr).toContain("3/4"), PATIENTLY);
  running.signalGroup("SIGINT");
  expect((await running.ended).code).toBe(130);
  expect(folder.json("out/summary.json").variants).toMatchObject([{ cases: 8, attempts: 8 }]);
  const log = "out/suite/00-baseline-variant1-repeat2-shard1.stdout.log";
  const printedBefore = folder.read(log);
  rmSync(folder.path("gate/shut"));

  expect((await sweep(folder, ["--resume"])).code).toBe(0);

  expect(folder.json("out/summary.json").variants).toMatchObject([
    { cases: 8, attempts: 16, pass_rate: 0.5 },
  ]);
  expect(folder.read(log)).toBe(printedBefore);
  expect(readdirSync(folder.path("out/suite")).filter((name) => name.endsWith(".xml"))).toHaveLength(4);
  expect((await sweep(folder, ["--dry-run", "--output", "other"])).stdout).toContain(
    "2 shards × 2 repeats × 1 variant = 4 suite runs",
  );
});

test("shards that overlap end the run, and are named", async () => {
  const folder = shardedSuite("", { "workspace/hook.sh": "EVERYWHERE=t1" });
  expect(await sweep(folder)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(
      'The shards of evaluate (default) overlap in 1 case: "t1" is in shards 1 and 2',
    ),
  });
});

test("a climb judges all shards together, and an edit that breaks one fails that shard's cases alone", async () => {
  const folder = shardedSuite(
    'allow = ["known", "hook.sh"]\nheld_out = "split.json"\nrules = "strict"\nmax_iterations = 2\npropose = ["sh", "propose.sh", "{iteration}"]',
    {
      "split.json": splitOf("h*"),
      "workspace/propose.sh": `[ $1 = 1 ] && echo '[ $2 = 1 ] || exit 3' > hook.sh || echo t3 t4 h3 h4 >> known`,
    },
  );
  const { stdout } = await climb(folder);
  expect(stdout).toContain(
    "1. rollback_regression (tuning -25.0 pp, held out -25.0 pp)\n2. keep (tuning +50.0 pp, held out +50.0 pp)",
  );
  expect(
    folder
      .rows()
      .filter(({ status }) => status === "crashed")
      .map(({ case_id }) => case_id),
  ).toEqual(["t2", "t4", "h2", "h4"]);
  expect(folder.json("out/results/02.json").attempts).toHaveLength(8);
  expect((await verify(folder)).code).toBe(0);
});
