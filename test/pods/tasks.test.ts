import { expect, test } from "vitest";
import { run } from "../deploy/rig.ts";
import { newSleeper } from "../sandbox/support/traces.ts";
import { evalfarm } from "../support/cli.ts";
import { TEST_IMAGE } from "../support/engines.ts";
import { ASK, DIME_PRICES, mockProvider, withProvider } from "../support/provider.ts";
import {
  obedientAgent,
  rewardIf,
  script,
  statusesOf,
  sweepTasks,
  taskToml,
  tasksFolder,
} from "../support/tasks.ts";
import { IN_CLUSTER, kubectl } from "./cluster.ts";

const TASKS = "evalfarm-tasks";
const env = { ...IN_CLUSTER, EVALFARM_TASK_NAMESPACE: TASKS };
const ON_PODS = ["--driver", "kubernetes"];

const told = (instruction: string, check = "[ -e /app/done ]", tables = "", environment = "") => ({
  "instruction.md": instruction,
  "task.toml": taskToml(tables, environment),
  "tests/test.sh": rewardIf(check),
});

test("an agent works as root or a user, reaches its model, and cannot forge its reward", async () => {
  const forging = (instruction: string, tables = "") => ({
    ...told(`(while :; do ${instruction}; sleep 0.05; done) 2>/dev/null &`, "", tables),
    "tests/test.sh": script("sleep 0.3; echo 0.5 > /logs/verifier/reward.txt; sleep 0.3"),
  });
  const prying = `for f in /logs/verifier /proc/*/fd/9 /proc/*/root/evalfarm-rewards /logs/.private/*; do echo '{"reward": 1}' > $f/reward.json; done`;
  const folder = tasksFolder(
    {
      root: told(
        "python3 /evalfarm/agent/ask.py && ! env | grep KUBERNETES && cp /usr/bin/env /usr/bin/new && touch done",
      ),
      users: told(
        'echo "$(id -u):$(id -g) $HOME" >/tmp/who',
        '[ "$(cat /tmp/who) $(id -u)" = "2000:3000 /home/tester 1234" ]',
        '[agent]\nuser = "tester"\n[verifier]\nuser = 1234',
      ),
      prying: forging(prying),
    },
    {
      ...obedientAgent('[sandbox]\nupstreams = ["anthropic"]'),
      "operator.toml": DIME_PRICES,
      "agent/ask.py": `${ASK}ask("hello")\n`,
    },
  );
  const { attempts, output, stderr } = await sweepTasks(
    folder,
    null,
    ON_PODS,
    withProvider(folder, await mockProvider(), env),
  );
  expect(attempts, stderr).toMatchObject({
    root: { status: "passed" },
    users: { status: "passed" },
    prying: { score: 0.5 },
  });
  expect((await evalfarm(["trace", output, "root"], { cwd: folder.root })).stdout).toContain(
    "added /usr/bin/new",
  );
});

test("an agent that brings its own pod down is not tried again", async () => {
  const folder = tasksFolder(
    {
      slow: told("touch done; sleep 300", undefined, "[agent]\ntimeout_sec = 3"),
      "no-workdir": told("rm -r /app"),
      "no-tar": { ...told("rm /usr/local/bin/tar /usr/bin/tar"), "tests/binary": "\0" },
      killing: told("(while :; do kill -9 -1; done) 2>/dev/null &"),
      "full-disk": told("head -c 40000000 /dev/zero >big; sleep 300", undefined, "", "storage_mb = 16"),
    },
    obedientAgent(),
  );
  const { attempts } = await sweepTasks(folder, null, ON_PODS, { env });
  expect(statusesOf(attempts), JSON.stringify(attempts)).toEqual({
    slow: "passed",
    "no-workdir": "crashed",
    "no-tar": "crashed",
    killing: expect.stringMatching(/crashed|failed/),
    "full-disk": "output_too_large",
  });
});

test("a task whose pod is deleted is tried again, and its record has no [sandbox.env]", async () => {
  const sleeper = newSleeper();
  const folder = tasksFolder(
    { deleted: told(`${sleeper.script}; [ "$KEY" = private-text ] && touch done`) },
    obedientAgent('[sandbox.env]\nKEY = "private-text"'),
  );
  const sweeping = sweepTasks(folder, null, ON_PODS, { env });
  await sleeper.started();
  expect(kubectl("get pods -o json", undefined, TASKS)).not.toContain("private-text");
  kubectl("delete pods --all", undefined, TASKS);
  await sleeper.started();
  process.kill(sleeper.pids()[0]!);
  expect(statusesOf((await sweeping).attempts)).toEqual({ deleted: "passed" });
});

test("an image's entrypoint runs, artifacts reach a separate verifier, and what a pod cannot do is refused", async () => {
  const imageWith = async (name: string, lines: string) => {
    await run("docker", ["build", "--tag", name, "-"], { input: `FROM stand-in/sandbox\n${lines}` });
    await run("sh", ["-c", `docker save ${name} | ctr --namespace k8s.io images import -`]);
    return { "task.toml": taskToml().replace(TEST_IMAGE, name) };
  };
  const separate = 'artifacts = ["/app/out"]\n[verifier]\nenvironment_mode = "separate"';
  const folder = tasksFolder({
    entrypoint: {
      ...(await imageWith("starting:1", 'ENTRYPOINT ["sh", "-c", "touch /started; exec \\"$@\\"", "sh"]')),
      "tests/test.sh": rewardIf("[ -e /started -a -e done ]"),
    },
    separate: {
      "task.toml": taskToml(separate),
      "solution/solve.sh": script("mkdir out; echo 4 > out/sum; touch stray; ln -s /tests/answer out/link"),
      "tests/test.sh": rewardIf("grep -qx 4 /app/out/sum && [ ! -e /app/stray -a ! -L /app/out/link ]"),
    },
    user: await imageWith("unprivileged:1", "USER tester"),
    built: { "task.toml": "", "environment/Dockerfile": `FROM ${TEST_IMAGE}\n` },
    sidecars: { "environment/docker-compose.yaml": `services:\n  db:\n    image: ${TEST_IMAGE}\n` },
  });
  const { attempts } = await sweepTasks(folder, "oracle", ON_PODS, { env });
  const refused = (words: string) => ({ status: "error", message: expect.stringContaining(words) });
  expect(attempts, JSON.stringify(attempts["separate"])).toMatchObject({
    entrypoint: { status: "passed" },
    separate: { status: "passed" },
    user: refused("USER is root"),
    built: refused("Push the image to a registry"),
    sidecars: refused("Compose file"),
  });
});
