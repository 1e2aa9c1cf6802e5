import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { ENGINE } from "./engines.ts";
import type { EvalFolder } from "./eval-folder.ts";
import { runWarm } from "./warm-cli.ts";

export { PATIENTLY } from "./until.ts";

export const CHECKOUT = join(import.meta.dirname, "../..");
export const COMMAND = join(CHECKOUT, "apps/cli/bin/evalfarm.js");
export const DRIVERS = ["docker", "bubblewrap"] as const;

export interface Launch {
  cwd?: string;
  env?: Record<string, string | undefined>;
  /** A program that runs the command, with its arguments. */
  through?: string[];
}

export function allPids() {
  return readdirSync("/proc").filter((name) => /^\d+$/.test(name));
}

function processesNaming(folder: string) {
  return allPids().flatMap((pid) => {
    try {
      const command = readFileSync(`/proc/${pid}/cmdline`, "utf8");
      // Kernel threads and zombies have neither a command line nor an environment.
      const isNamed =
        command.includes(folder) ||
        (command && readFileSync(`/proc/${pid}/environ`, "utf8").includes(folder));
      return isNamed ? [{ pid: Number(pid), command }] : [];
    } catch {
      return [];
    }
  });
}

/** Containers and volumes on the engine whose owner is this process. */
export function engineObjectsOf(pid: number, engine = ENGINE) {
  const list = (...args: string[]) =>
    execFileSync("docker", ["--host", engine, ...args, "--format", '{{.Label "evalfarm.owner"}}'], {
      encoding: "utf8",
    })
      .split("\n")
      .filter((owner) => owner.split("-")[1] === String(pid));
  return { containers: list("ps", "--all"), volumes: list("volume", "ls") };
}

/** Listing the engine's objects is slow, so it is skipped for commands that never connect to the engine. */
function mayUseEngine(args: string[], env: Launch["env"]) {
  // It tries every driver, whichever one is named.
  if (args[0] === "doctor") return true;
  if (!/^(sweep|audit|hillclimb-run|regrade|judge-run|worker)$/.test(args[0]!)) return false;
  // With another PATH, Redis may run in a container.
  return args[args.lastIndexOf("--driver") + 1] !== "bubblewrap" || env?.PATH !== undefined;
}

function environment(temp: string, env: Launch["env"]) {
  return {
    ...process.env,
    // No test may reach a real provider with a developer's key.
    ...Object.fromEntries(
      Object.keys(process.env)
        .filter((name) => /^(ANTHROPIC|OPENAI|AZURE|GEMINI|GOOGLE|AWS)_/.test(name))
        .map((name) => [name, undefined]),
    ),
    AWS_EC2_METADATA_DISABLED: "true",
    METADATA_SERVER_DETECTION: "none",
    EVALFARM_OPERATOR_CONFIG: undefined,
    EVALFARM_LOCAL_MODEL: undefined,
    EVALFARM_URL: undefined,
    EVALFARM_PROJECT: undefined,
    EVALFARM_STORE: undefined,
    EVALFARM_TOKEN: undefined,
    // It slows every start of Node.
    NODE_EXTRA_CA_CERTS: undefined,
    DOCKER_CONTEXT: undefined,
    DOCKER_HOST: ENGINE,
    // The python3 that the tests install. One behind a version manager can start four times slower.
    PATH: `${dirname(process.execPath)}:/usr/bin:${process.env.PATH}`,
    TMPDIR: temp,
    ...env,
  };
}

function leftoversOf(pid: number, temp: string, args: string[], env: Launch["env"]) {
  return {
    files: readdirSync(temp),
    processes: processesNaming(temp),
    ...(mayUseEngine(args, env) ? engineObjectsOf(pid) : { containers: [], volumes: [] }),
  };
}

function runCold([program, ...args]: string[], cwd: string, env: Launch["env"]) {
  const child = spawn(program!, args, { cwd, env, detached: true, stdio: ["ignore", "pipe", "pipe"] });
  const printed = { stdout: "", stderr: "" };
  child.stdout.setEncoding("utf8").on("data", (text) => (printed.stdout += text));
  child.stderr.setEncoding("utf8").on("data", (text) => (printed.stderr += text));
  const ended = once(child, "close").then(([code]) => ({ code: code as number | null, ...printed }));
  return { child, printed, ended };
}

/** Variables that Node or its libraries read only once. */
const READ_AT_START = /^(NODE_|UV_|LD_|LC_|LANG$|TZ$)/;

/**
 * Starts the built command in a process group and a temporary folder of its own, as a terminal would.
 * It gets a warm process if the project has them and nothing needs a new one.
 */
export function launch(args: string[], { cwd = process.cwd(), env = {}, through }: Launch = {}) {
  const temp = mkdtempSync(join(tmpdir(), "eval-tmp-"));
  const needsNewProcess = through || Object.keys(env).some((name) => READ_AT_START.test(name));
  const { child, printed, ended } =
    needsNewProcess || !process.env.EVALFARM_TEST_WARM
      ? runCold([...(through ?? []), process.execPath, COMMAND, ...args], cwd, environment(temp, env))
      : runWarm({ args, cwd, env: environment(temp, env) }, environment(tmpdir(), {}));
  let isRunning = true;
  void ended.then(() => (isRunning = false));
  onTestFinished(async () => {
    // SIGTERM would have a worker finish its jobs first.
    if (isRunning) for (const signal of ["SIGINT", "SIGCONT"] as const) child.kill(signal);
    await ended;
    rmSync(temp, { recursive: true, force: true });
  });
  return {
    pid: child.pid!,
    printed,
    ended,
    signalGroup(signal: NodeJS.Signals) {
      if (!isRunning) throw new Error(`The command ended before ${signal}: ${printed.stderr}`);
      process.kill(-child.pid!, signal);
    },
    processes: () => processesNaming(temp),
    leftovers: () => leftoversOf(child.pid!, temp, args, env),
  };
}

export const NOTHING_LEFT = { files: [], processes: [], containers: [], volumes: [] };

/** Runs the command to its end, and checks that it left nothing behind and printed no stack. */
export async function evalfarm(args: string[], options: Launch = {}) {
  const running = launch(args, options);
  const result = await running.ended;
  expect(running.leftovers()).toEqual(NOTHING_LEFT);
  expect(result.stderr).not.toMatch(/^\s+at .*:\d+/m);
  return result;
}

/** bubblewrap unless the flags say otherwise, since it is the quicker. */
export function runArgs(command: "sweep" | "hillclimb-run", flags: string[]) {
  return [command, "eval.toml", "--output", "out", "--driver", "bubblewrap", ...flags];
}

export function sweep(folder: EvalFolder, flags: string[] = [], options: Launch = {}) {
  return evalfarm(runArgs("sweep", flags), { cwd: folder.root, ...options });
}

export function climb(folder: EvalFolder, flags: string[] = [], options: Launch = {}) {
  return evalfarm(runArgs("hillclimb-run", flags), { cwd: folder.root, ...options });
}

export function verify(folder: EvalFolder, target = "out", flags: string[] = []) {
  return evalfarm(["verify", target, ...flags], { cwd: folder.root });
}
