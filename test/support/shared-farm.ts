import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { expect, onTestFinished, vi } from "vitest";
import { type Launch, PATIENTLY, allPids, launch } from "./cli.ts";
import { type EvalFolder, evalFolder, range, shellEval } from "./eval-folder.ts";
import { until } from "./until.ts";

export { until };

export const ADMIN_TOKEN = "an-admin-token-for-the-tests";
export const WORKER_TOKEN = "a-worker-token-for-the-tests";
export const FARM_ENV = { EVALFARM_TOKEN: ADMIN_TOKEN, EVALFARM_LOG: "debug" };
export const HOST_WORKER = ["--driver", "bubblewrap", "--allow-host-image"];

export type Running = ReturnType<typeof launch>;

export function logOf({ printed }: Running) {
  return printed.stderr
    .split("\n")
    .slice(0, -1)
    .filter((line) => line.startsWith("{"))
    .map((line) => JSON.parse(line));
}

export async function ready(running: Running) {
  const entry = vi.waitUntil(() => logOf(running).find(({ msg }) => msg.endsWith(" ready")), PATIENTLY);
  const died = running.ended.then(({ stderr }) => Promise.reject(new Error(stderr)));
  return Promise.race([entry, died]);
}

export function delivered(worker: Running) {
  return logOf(worker).filter((entry) => entry.msg === "result delivered" && entry.kind === "run");
}

export function numbers(count: number) {
  return range(count).map((n) => ({ id: `${n}`, input: `${n}`, expected: `${n}` }));
}

/** An eval whose cases from `first` on stay in their sandboxes until `open` is called, for all or for one. */
export function gatedEval(count: number, first = 0, config = "", sandbox = "") {
  const app = `read -r n; while [ "$n" -ge ${first} -a -e /gate/shut -a ! -e /gate/$n ]; do sleep 0.1; done; echo "$n"`;
  const mounts = `[sandbox]\nmounts = [{ source = "gate", target = "/gate" }]\n${sandbox}`;
  const folder = shellEval(app, numbers(count), `timeout_seconds = 170\n${config}\n${mounts}`, {
    "gate/shut": "",
  });
  folder.replace("eval.toml", "[sandbox]", `[sandbox]\nenv = { EVAL = "${folder.root}" }`);
  return {
    ...folder,
    workerFlags: [...HOST_WORKER, "--allow-mount", folder.path("gate")],
    open: (only?: number) =>
      only === undefined ? rmSync(folder.path("gate/shut")) : folder.write(`gate/${only}`, ""),
  };
}

export function expectEachPassedOnce(folder: EvalFolder, count: number) {
  expect(folder.rows().map((row) => `${row.case_id} ${row.status}`)).toEqual(
    range(count).map((n) => `${n} passed`),
  );
}

export async function startRedis(socket: string, ...settings: string[]) {
  rmSync(socket, { force: true });
  const server = spawn("redis-server", ["--port", "0", "--unixsocket", socket, "--save", "", ...settings], {
    stdio: "ignore",
  });
  const ended = once(server, "exit");
  const kill = () => (server.kill("SIGKILL"), ended);
  onTestFinished(kill);
  await until(() => expect(existsSync(socket)).toBe(true));
  return { kill };
}

/** The value of each series in Prometheus's text format. */
async function metricsAt(url: string): Promise<Record<string, number>> {
  const lines = (await (await fetch(`${url}/metrics`)).text()).matchAll(/^evalfarm_(.*) (\S+)$/gm);
  return Object.fromEntries([...lines].map(([, series, value]) => [series, Number(value)]));
}

interface FarmOptions {
  /** The coordinator's operator config. */
  operator?: string;
  /** Variables for the coordinator, such as EVALFARM_BLOBS. */
  env?: Record<string, string>;
  through?: (store: string) => string[];
  /** Default: a new folder. */
  store?: string;
  /** More flags for each coordinator. */
  coordinatorFlags?: string[];
}

/** Redis and a coordinator as processes of their own, to which a test adds workers. */
export async function sharedFarm(
  workerEnv: Record<string, string> = {},
  { operator = "", env: coordinatorEnv, through, store: firstStore, coordinatorFlags = [] }: FarmOptions = {},
) {
  const home = evalFolder({ "operator.toml": operator });
  const redis = home.path("redis.sock");
  const redisServer = await startRedis(redis);

  const startCoordinator = async (port: string, store = firstStore ?? home.path("store")) => {
    const flags = [
      "--store",
      store,
      "--redis",
      redis,
      "--port",
      port,
      "--operator-config",
      home.path("operator.toml"),
      ...coordinatorFlags,
    ];
    const running = launch(["coordinator", ...flags], {
      env: { ...FARM_ENV, EVALFARM_WORKER_TOKEN: WORKER_TOKEN, ...coordinatorEnv },
      through: through?.(store),
    });
    return { running, url: (await ready(running)).address as string };
  };
  const { running: coordinator, url } = await startCoordinator("0");
  const startWorker = (flags: string[], { env, ...options }: Launch = {}) =>
    launch(["worker", "--farm", url, "--redis", redis, "--concurrency", "2", ...flags], {
      ...options,
      env: { ...FARM_ENV, EVALFARM_TOKEN: WORKER_TOKEN, ...workerEnv, ...env },
    });
  const asUser = (folder: EvalFolder, token = ADMIN_TOKEN) => ({
    cwd: folder.root,
    env: { EVALFARM_URL: url, EVALFARM_TOKEN: token },
  });
  const start = (folder: EvalFolder, args: string[], token?: string) => launch(args, asUser(folder, token));
  const farm = {
    url,
    home,
    redis,
    redisServer,
    coordinator,
    start,
    startWorker,
    addCoordinator: () => startCoordinator("0"),
    metrics: () => metricsAt(url),
    command: (folder: EvalFolder, args: string[], token?: string) => start(folder, args, token).ended,
    sweep: (folder: EvalFolder, token?: string) =>
      start(folder, ["sweep", "eval.toml", "--output", "out"], token),
    async detach(folder: EvalFolder, command = "sweep", token?: string) {
      const { code, stdout, stderr } = await farm.command(folder, [command, "eval.toml", "--detach"], token);
      expect(code, stderr).toBe(0);
      return stdout.trim();
    },
    async api(path: string, body?: object) {
      const headers = { authorization: `Bearer ${ADMIN_TOKEN}`, "content-type": "application/json" };
      const reply = await fetch(
        `${url}/v1${path}`,
        body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers },
      );
      return JSON.parse(await reply.text());
    },
    async restartCoordinator(signal: NodeJS.Signals = "SIGKILL", store?: string) {
      farm.coordinator.signalGroup(signal);
      await farm.coordinator.ended;
      await farm.startCoordinatorAgain(store);
    },
    async startCoordinatorAgain(store?: string) {
      farm.coordinator = (await startCoordinator(new URL(url).port, store)).running;
    },
    async addWorker(...flags: string[]) {
      const worker = startWorker(flags);
      await ready(worker);
      return worker;
    },
  };
  return farm;
}
export type Farm = Awaited<ReturnType<typeof sharedFarm>>;

/** The apps of a gated eval that are in their sandboxes now, by their shells' process ids. */
export function appsOf(folder: EvalFolder) {
  return allPids().filter((pid) => {
    try {
      const isApp = readFileSync(`/proc/${pid}/cmdline`, "utf8") === "sh\0app.sh\0";
      return isApp && readFileSync(`/proc/${pid}/environ`, "utf8").includes(folder.root) && !isForkOfApp(pid);
    } catch {
      return false;
    }
  });
}

function isForkOfApp(pid: string) {
  const parent = /^PPid:\s(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))![1];
  return readFileSync(`/proc/${parent}/cmdline`, "utf8") === "sh\0app.sh\0";
}

export function untilRunning(folder: EvalFolder, count: number) {
  return until(() => expect(appsOf(folder)).toHaveLength(count));
}
