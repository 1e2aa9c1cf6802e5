import { expect, test } from "vitest";
import { evalfarm, verify } from "../support/cli.ts";
import { TEST_IMAGE } from "../support/engines.ts";
import { harborJob, rewarded } from "../support/harbor-jobs.ts";
import {
  obedientAgent,
  rewardIf,
  script,
  statusesOf,
  sweepTasks,
  taskToml,
  tasksFolder,
} from "../support/tasks.ts";

const SERVE =
  "python3 -m http.server 8123 & until (: </dev/tcp/127.0.0.1/8123) 2>/dev/null; do sleep 0.1; done";
const FETCH = `python3 -c 'import urllib.request as u; u.urlopen("http://localhost:8123/")'`;

const AWKWARD = "\uFEFFneedle %s \\n '\" $(false) `é` \x01\r\n\n";

const SOUND = {
  plain: { "task.toml": taskToml('[metadata]\ncategory = "files"\ndifficulty = "easy"') },
  built: {
    "task.toml": "",
    "environment/Dockerfile": `FROM ${TEST_IMAGE}\nCOPY start.sh .env /srv/\nWORKDIR /srv\nENV COLOUR=red\nENTRYPOINT ["sh", "/srv/start.sh"]\n`,
    "environment/start.sh": 'touch /started; exec "$@"\n',
    "environment/.env": "PLANTED=1\n",
    "solution/solve.sh": script('echo "$COLOUR" > /etc/colour; ln -s /etc/colour link'),
    "tests/test.sh": rewardIf(
      "rm /tests/test.sh && grep -qx red /srv/link && [ -e /started -a -e .env -a ! -e /tests/../environment ]",
    ),
  },
  untidy: {
    "task.toml": taskToml('[agent]\ntimeout_sec = "60"', 'memory_mb = "512"'),
    "instruction.md": "# canary\r\rCreate /app/done.\r",
    "solution/solve.sh": script('[ "$DEBIAN_FRONTEND" = noninteractive ] && touch done'),
    "tests/.harborignore": "drafts/\n",
    "tests/drafts/old.py": "",
    "tests/test.sh": rewardIf("[ -e done -a ! -e /tests/drafts ]"),
  },
  // Small texts are written by a script, and other files by the engine.
  text: {
    "solution/it's/-a b": AWKWARD,
    "tests/it's/-a b": AWKWARD,
    "solution/solve.sh": script('cp /solution/it?s/* copy; grep -q "needl[e]" /proc/*/cmdline || touch done'),
    "tests/test.sh": script(
      `trap 'kill 0' EXIT; [ -e done -a ! -x /tests/it?s/* ] && ! grep -q "needl[e]" /proc/*/cmdline &&
      [ $(cat copy /tests/it?s/* | python3 -c 'import sys; print(sys.stdin.buffer.read().hex())') = ${Buffer.from(AWKWARD.repeat(2)).toString("hex")} ]
      echo $((1 - $?)) > /logs/verifier/reward.txt`,
    ),
  },
  binary: {
    "solution/data": "a\0b",
    "tests/data": "a".repeat(200_000),
    "tests/test.sh": rewardIf('[ -e done -a "$(cat /solution/data /tests/data | wc -c)" = 200003 ]'),
  },
  service: { "solution/solve.sh": script(SERVE), "tests/test.sh": rewardIf(FETCH) },
  users: {
    "task.toml": taskToml(
      '[agent]\nuser = "nobody"\n[verifier]\nuser = 1234\nenv = { logs = "${WHO:-65534}" }',
    ),
    "solution/solve.sh": script("id -u > /tmp/who; sleep 300 &"),
    "tests/test.sh": rewardIf('[ "$(cat /tmp/who) $(id -u)" = "$logs 1234" ]'),
  },
  separate: {
    "task.toml": taskToml('artifacts = ["/app/out"]\n[verifier]\nenvironment_mode = "separate"'),
    "solution/solve.sh": script("mkdir out; echo 4 > out/sum; touch stray; ln -s /tests/answer out/link"),
    "tests/Dockerfile": `FROM ${TEST_IMAGE}\nCOPY . /tests\n`,
    "tests/answer": "4\n",
    "tests/test.sh": rewardIf(
      "grep -qxf /tests/answer /app/out/sum && [ ! -e /app/stray -a ! -L /app/out/link ]",
    ),
  },
  healthy: {
    "task.toml": `${taskToml()}[environment.healthcheck]\ncommand = "echo . >> /tmp/tries; [ $(wc -l < /tmp/tries) = 2 ]"\ninterval_sec = 0.1\n`,
    "solution/solve.sh": script("[ $(wc -l < /tmp/tries) = 2 ] && touch done"),
  },
};

test("the oracle passes tasks that need root, services, users and a separate verifier, and nop passes none", async () => {
  const inHarbor = Object.keys(SOUND).map((id) => rewarded(id, 1));
  const folder = tasksFolder(SOUND, harborJob("job", inHarbor));
  const all = (status: string) => Object.fromEntries(Object.keys(SOUND).map((id) => [id, status]));

  const oracle = await sweepTasks(folder, "oracle");
  expect(statusesOf(oracle.attempts), oracle.stderr + JSON.stringify(oracle.attempts)).toEqual(all("passed"));
  expect(oracle.attempts["plain"]).toMatchObject({ metrics: { reward: 1 } });
  expect(oracle.code).toBe(0);
  expect((await verify(folder, oracle.output)).code).toBe(0);

  const nop = await sweepTasks(folder, "nop");
  expect(statusesOf(nop.attempts)).toEqual(all("failed"));
  const diff = await evalfarm(["diff", oracle.output, nop.output], { cwd: folder.root });
  expect(diff.code, diff.stderr).toBe(1);
  const beside = await evalfarm(["diff", "job", oracle.output], { cwd: folder.root });
  expect(beside.code, beside.stderr).toBe(0);
  expect(beside.stdout + beside.stderr).not.toContain("differs");
});

test("rewards become scores and metrics, and a verifier that gives none is an error", async () => {
  const writing = (file: string, text: string) => ({
    "tests/test.sh": script(`echo '${text}' > /logs/verifier/${file}; exit 3`),
  });
  const folder = tasksFolder({
    partial: writing("reward.txt", "0.25"),
    several: writing("reward.json", '{"speed": true, "style": 0.5, "lines": 40}'),
    large: writing("reward.txt", "7"),
    word: writing("reward.txt", "yes"),
    silent: { "tests/test.sh": script("echo pytest: not found") },
    hung: { "task.toml": taskToml("[verifier]\ntimeout_sec = 0.5"), "tests/test.sh": script("sleep 300") },
  });
  expect((await sweepTasks(folder, "nop")).attempts).toMatchObject({
    partial: { status: "failed", score: 0.25 },
    several: { status: "failed", score: 0.75, metrics: { speed: 1, style: 0.5, lines: 40 } },
    large: { status: "passed", score: 1, metrics: { reward: 7 } },
    word: { status: "error", message: expect.stringContaining('must hold one finite number, and is "yes"') },
    silent: { status: "error", message: expect.stringMatching(/wrote no .*pytest: not found/) },
    hung: { status: "failed", score: 0 },
  });
});

test("steps share one environment, hide each other's tests, and stop below min_reward", async () => {
  const step = (name: string, instruction: string, check: string) => ({
    [`steps/${name}/instruction.md`]: instruction,
    [`steps/${name}/tests/test.sh`]: rewardIf(check),
  });
  const steps = (first: string, settings = "") => ({
    "instruction.md": null,
    "task.toml": taskToml(
      `${settings}\n[verifier.env]\nANSWER = "42"\n[[steps]]\nname = "a"\n${first}\n[[steps]]\nname = "b"`,
    ),
    ...step("a", "touch a; sleep 300 &", "[ -e missing ]"),
    ...step(
      "b",
      "[ -e a -a -e set-up -a ! -e /tests ] && ! grep -qs ANSWER= /proc/*/environ && touch b",
      "[ -e b ]",
    ),
    "steps/b/workdir/setup.sh": "touch set-up\n",
  });
  const tasks = {
    mean: steps(""),
    final: steps("", 'multi_step_reward_strategy = "final"'),
    stopped: steps("min_reward = 0.5"),
  };
  expect((await sweepTasks(tasksFolder(tasks, obedientAgent()), null)).attempts).toMatchObject({
    mean: { score: 0.5 },
    final: { score: 1 },
    stopped: { score: 0 },
  });
});

test("an agent's work is verified however it ends, and a task that cannot start costs only itself", async () => {
  const told = (instruction: string, tables = "", environment = "") => ({
    "instruction.md": instruction,
    "task.toml": taskToml(tables, environment),
  });
  const folder = tasksFolder(
    {
      slow: told("touch done; sleep 300", "[agent]\ntimeout_sec = 3"),
      crashed: told("# canary GUID\ntouch done; echo oh no >&2; exit 4"),
      peeking: told('ls /tests /solution || [ -n "$A_SECRET" ] || touch done'),
      patching: told("cp /usr/bin/true /usr/bin/grep"),
      dying: { "task.toml": "", "environment/Dockerfile": `FROM ${TEST_IMAGE}\nENTRYPOINT ["/missing"]\n` },
      unbuildable: { "task.toml": "", "environment/Dockerfile": `FROM ${TEST_IMAGE}\nCOPY missing /\n` },
    },
    obedientAgent(),
  );
  const { attempts, output } = await sweepTasks(folder, null, [], { env: { A_SECRET: "hunter2" } });
  expect(attempts).toMatchObject({
    slow: { status: "passed", message: "the agent ran for more than 3 s" },
    crashed: { status: "passed", message: "the agent exited with code 4: oh no" },
    peeking: { status: "passed" },
    patching: { status: "failed" },
    dying: { status: "error" },
    unbuildable: { status: "error", message: expect.stringContaining("missing") },
  });
  const trace = await evalfarm(["trace", output, "patching"], { cwd: folder.root });
  expect(trace.stdout).toContain("changed /usr/bin/grep");
});
