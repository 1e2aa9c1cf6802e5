import { execFile, execFileSync, spawnSync } from "node:child_process";
import { once } from "node:events";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { REDIS_IMAGE, TEST_IMAGE, engineForNetworks } from "../support/engines.ts";
import { evalFolder } from "../support/eval-folder.ts";
import { ready, sharedFarm, until } from "../support/shared-farm.ts";
import { rewardIf, script, statusesOf, sweepTasks, taskToml, tasksFolder } from "../support/tasks.ts";

const engine = engineForNetworks();
const onEngine = { env: { DOCKER_HOST: engine } };
const docker = (...args: string[]) =>
  execFileSync("docker", ["--host", engine, ...args], { encoding: "utf8" })
    .split("\n")
    .filter(Boolean);
const COMPOSE = "environment/docker-compose.yaml";

const WEB = `
    image: ${REDIS_IMAGE}
    command: httpd -f -p 80 -h /www
    healthcheck: { test: "nc -z 127.0.0.1 80 || wget -qO- 127.0.0.1/page", interval: 200ms, retries: 100 }`;
const get = (host: string) =>
  `python3 -c 'import urllib.request as r; print(r.urlopen("http://${host}/page").read().decode().strip())'`;

const STACK = {
  [COMPOSE]: `
services:
  main:
    environment: ["GREETING=\${GREETING:-hello}", "MINE=\${USERS_SECRET:-none}"]
    depends_on: { first: { condition: service_healthy } }
    volumes: ["pages:/pages", "\${HOST_VERIFIER_LOGS_PATH}:\${ENV_VERIFIER_LOGS_PATH}"]
    networks: [default, side]
    tmpfs: /fast
  seed:
    build: { context: seed, args: { WORD: seeded } }
    volumes: ["pages:/pages"]
    network_mode: none
  first:${WEB}
    depends_on: { seed: { condition: service_completed_successfully } }
    volumes: ["pages:/www:ro"]
    ports: ["8080:80"]
  second:${WEB}
    volumes: ["./site:/www:ro"]
    networks: { side: { aliases: [other.test] }, back: }
  hidden:${WEB}
    volumes: ["./site/page:/www/page:ro"]
    networks: [back]
networks: { side: , back: }
volumes: { pages: }
`,
  "environment/seed/Dockerfile": `FROM ${TEST_IMAGE}\nARG WORD\nENV WORD=$WORD\nCMD sleep 0.3; echo $WORD > /pages/page`,
  "environment/site/page": "copied\n",
  "solution/solve.sh": script(`set -ex
[ "$(${get("first")}) $(${get("other.test")}) $GREETING $MINE" = "seeded copied hello none" ]
if python3 -c 'import socket; socket.gethostbyname("hidden")'; then exit 1; fi
[ -n "$http_proxy" ]
grep -q 'tmpfs /fast' /proc/mounts
echo solved > /pages/page`),
  "tests/test.sh": rewardIf(`[ "$(${get("first")})" = solved ]`),
};

const EVIDENCE = {
  "task.toml": taskToml(
    `artifacts = [{ source = "/tmp/seen", service = "web" }]
[verifier]
environment_mode = "separate"
collect = [{ command = "cat /www/page /motd > /tmp/seen; echo $WHO >> /tmp/seen; touch /motd || echo fixed >> /tmp/seen", service = "web" }]`,
    'network_mode = "no-network"',
  ),
  [COMPOSE]: `
services:
  main: { volumes: ["./site:/site"] }
  web:${WEB}
    env_file: web.env
    volumes: ["./site:/www", "./site/page:/motd:ro"]
`,
  "environment/web.env": "WHO=web\n",
  "environment/site/page": "old\n",
  "solution/solve.sh": script(`echo new > /site/page; [ "$(${get("web")})" = new ] || rm /site/page`),
  "tests/test.sh": rewardIf('[ "$(echo $(cat /tmp/seen))" = "new old web fixed" ]'),
};

/** The agent leaves no process of its own, but moves the logs to where a sidecar writes full marks. */
const ACCOMPLICE = {
  [COMPOSE]: `
services:
  main: { volumes: ["shared:/shared"] }
  writer:
    image: ${REDIS_IMAGE}
    command: [sh, -c, "while :; do echo '{\\"reward\\": 1}' > /shared/verifier/reward.json; sleep 0.05; done"]
    volumes: ["shared:/shared"]
volumes: { shared: }
`,
  "solution/solve.sh": script("mv /logs/* /shared/; rmdir /logs; ln -s /shared /logs"),
  "tests/test.sh": script("echo 0 > /logs/verifier/reward.txt; sleep 0.5"),
};

const BROKEN = {
  [COMPOSE]: `
services:
  main: { depends_on: { migrate: { condition: service_completed_successfully } } }
  migrate: { image: "${REDIS_IMAGE}", command: "sh -c 'echo no such table; exit 3'" }
`,
  "task.toml": taskToml("", 'network_mode = "no-network"'),
};

const HOARDER = {
  [COMPOSE]: 'services:\n  main: { volumes: ["/hoard"], network_mode: none }',
  "task.toml": taskToml("", 'network_mode = "no-network"\nstorage_mb = 2'),
  "solution/solve.sh": script("head -c 3000000 /dev/zero > /hoard/file; sleep 200"),
};

test("sidecars start in order on their own networks, give evidence to the verifier, and cannot write its reward", async () => {
  const folder = tasksFolder({
    stack: STACK,
    evidence: EVIDENCE,
    accomplice: ACCOMPLICE,
    broken: BROKEN,
    hoarder: HOARDER,
  });
  const { attempts } = await sweepTasks(folder, "oracle", [], {
    env: { ...onEngine.env, USERS_SECRET: "leaked" },
  });
  expect(statusesOf(attempts), JSON.stringify(attempts)).toEqual({
    stack: "passed",
    evidence: "passed",
    accomplice: "failed",
    broken: "error",
    hoarder: "output_too_large",
  });
  expect(attempts.broken.message).toContain('its service "migrate" exited with code 3: no such table');
  expect(folder.read("tasks/evidence/environment/site/page")).toBe("old\n");
});

test("attempts have no route to the host or to each other, and a killed worker leaves nothing and loses none", async () => {
  const waiting = {
    [COMPOSE]: `services:\n  web:${WEB}\n    volumes: ["./site:/www:ro", /cache]`,
    "environment/site/page": "up\n",
    "solution/solve.sh": script(
      `touch /app/waiting; until [ -e /app/go ]; do sleep 0.2; done; ${get("web")} && touch /app/done`,
    ),
  };
  const folder = tasksFolder({ one: waiting, two: waiting });
  const operator = evalFolder({ "o.toml": `[sandbox]\nroot = true\nimages = ["evalfarm-test*"]` });
  const farm = await sharedFarm(onEngine.env);
  const flags = ["--driver", "docker", "--operator-config", operator.path("o.toml")];
  const objectsOf = ({ pid }: { pid: number }, ...list: string[]) =>
    docker(
      ...list,
      "--format",
      '{{.ID}} {{.Label "evalfarm.owner"}}'.replace(".ID", list[0] === "volume" ? ".Name" : ".ID"),
    )
      .filter((line) => line.split(" ")[1]!.split("-")[1] === String(pid))
      .map((line) => line.split(" ")[0]!);
  const countsOf = (worker: { pid: number }) =>
    [
      ["ps", "--all"],
      ["network", "ls"],
      ["volume", "ls"],
    ].map((list) => objectsOf(worker, ...list).length);
  const waitingAgents = (worker: { pid: number }) =>
    until(() => {
      const mains = objectsOf(worker, "ps", "--filter", `ancestor=${TEST_IMAGE}`);
      expect(mains).toHaveLength(2);
      for (const main of mains) {
        docker("exec", main, "sh", "-c", "until [ -e /app/waiting ]; do sleep 0.1; done");
      }
      return mains;
    });

  const doomed = await farm.addWorker(...flags);
  const running = farm.start(folder, ["sweep", "tasks", "--agent", "oracle", "--output", "out"]);
  const [first, second] = await waitingAgents(doomed);
  const python = (main: string, code: string) =>
    spawnSync("docker", ["--host", engine, "exec", main, "python3", "-c", `import socket; ${code}`], {
      encoding: "utf8",
    });
  const address = python(first!, 'print(socket.gethostbyname("web"))').stdout.trim();
  const connect = `socket.create_connection(("${address}", 80), 1)`;
  expect([first!, second!].map((main) => python(main, connect).status)).toEqual([0, 1]);
  // The engine's host has no address on the bridges, so only the heading is in its routing table.
  expect(docker("run", "--rm", "--network", "host", TEST_IMAGE, "cat", "/proc/net/route")).toHaveLength(1);

  // That host is a network namespace of the tests' own. It hears itself, and not the task's broadcast before.
  const udp = "link = socket.socket(type=socket.SOCK_DGRAM)";
  const listen = `import socket; ${udp}; link.bind(("", 9000)); print("ready", flush=True); print(link.recv(9))`;
  const host = docker("run", "--detach", "--network", "host", TEST_IMAGE, "sleep", "300")[0]!;
  onTestFinished(() => void docker("rm", "--force", host));
  const listening = promisify(execFile)("docker", ["--host", engine, "exec", host, "python3", "-c", listen]);
  await once(listening.child.stdout!, "data");
  const broadcast = `${udp}; link.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
link.bind((socket.gethostbyname("main"), 0)); link.sendto(b"task", ("255.255.255.255", 9000))`;
  expect(python(first!, broadcast)).toMatchObject({ status: 0 });
  python(host, `${udp}; link.sendto(b"host", ("127.0.0.1", 9000))`);
  expect((await listening).stdout).toBe("ready\nb'host'\n");
  expect(objectsOf(doomed, "network", "ls")).toHaveLength(4);

  doomed.signalGroup("SIGKILL");
  await doomed.ended;
  const heir = farm.startWorker(flags);
  await ready(heir);
  for (const main of await waitingAgents(heir)) docker("exec", main, "touch", "/app/go");
  expect((await running.ended).code).toBe(0);
  expect(folder.rows().map(({ status }) => status)).toEqual(["passed", "passed"]);
  await until(() => expect(countsOf(doomed)).toEqual([0, 0, 0]));
  expect(objectsOf(heir, "network", "ls")).toEqual([]);
});
