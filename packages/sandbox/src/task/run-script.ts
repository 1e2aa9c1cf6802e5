import { setTimeout as sleep } from "node:timers/promises";
import { KIB } from "@evalfarm/util";
import { CappedBuffer } from "../capped-buffer.ts";
import { SIGKILL_EXIT_CODE } from "../driver.ts";
import { EnvironmentLost, type TaskCommand, type TaskCommandResult } from "../task-environment.ts";
import { type RunningScript, type Script, type TaskContainer, commandOf } from "./container.ts";

/** How long a killed command's wrapper gets to print its output. The agent may have stopped the wrapper too. */
const KILL_GRACE_MS = 10_000;
/** The engine reports a container's end some time after that of its scripts. */
const SETTLE_MS = 1000;
/** The timeout of our own scripts. */
export const INTERNAL_TIMEOUT_MS = 120_000;
/** Room for a wrapper's own lines and a verifier's reward files. */
const EXTRA_BYTES = 256 * KIB;

/** The engine's exit statuses for a script that it could not start. */
const NOT_STARTED: readonly unknown[] = [126, 127];

export interface ScriptResult extends TaskCommandResult {
  /** Whether the wrapper got as far as its command. If not, the streams hold all that it printed. */
  hasStarted: boolean;
}

interface Printed {
  stdout: CappedBuffer;
  stderr: CappedBuffer;
  ended: Promise<void>;
}

function read(container: TaskContainer, running: RunningScript): Printed {
  const limit = container.spec.caps.output_limit + EXTRA_BYTES;
  const [stdout, stderr] = [new CappedBuffer(limit), new CappedBuffer(limit)];
  const reading = running.read({
    stdout: (bytes) => stdout.append(bytes),
    stderr: (bytes) => stderr.append(bytes),
  });
  return { stdout, stderr, ended: container.guard(reading).finally(() => running.disconnect()) };
}

/** Throws if a script died because its container did, which may be no fault of the agent's. */
async function requireSurvival(container: TaskContainer): Promise<void> {
  await container.guard(sleep(SETTLE_MS));
  await container.requireRunning();
}

/**
 * Why a script ended before its work began. Once the container has run a command, it is that command that broke it, say
 * by removing the shell or the working folder. But the task may name a user that never existed.
 */
export async function startFailure(
  container: TaskContainer,
  running: RunningScript,
  { stdout, stderr }: Pick<TaskCommandResult, "stdout" | "stderr">,
): Promise<Error> {
  await requireSurvival(container);
  const printed = Buffer.concat([stdout, stderr]).toString().trim().slice(0, 300);
  return container.hasRunCommand && (running.isRoot || !NOT_STARTED.includes(await running.status()))
    ? new EnvironmentLost("crashed", `the environment can no longer run commands: ${printed || "no message"}`)
    : new Error(`A command could not be started in the task's environment: ${printed}`);
}

/** Starts a script, after the container's set-up if that is still due. */
export async function startScript(container: TaskContainer, script: Script): Promise<RunningScript> {
  const { setUp } = container;
  container.setUp = null;
  if (setUp !== null && container.isRoot(script.user)) {
    // A new shell takes over, so that a search of the process list does not find the files' text.
    const both = { ...script, text: `${setUp} && exec "$@"`, args: commandOf(script) };
    return container.guard(container.exec(both));
  }
  if (setUp !== null) await runAsRoot(container, setUp);
  return container.guard(container.exec(script));
}

/** Runs one of our own scripts as root. */
export async function runAsRoot(container: TaskContainer, text: string, ...args: string[]): Promise<void> {
  const running = await startScript(container, { text, args, user: "0" });
  const timer = setTimeout(
    () => running.disconnect(new Error("The task's environment does not answer")),
    INTERNAL_TIMEOUT_MS,
  );
  const { stdout, stderr, ended } = read(container, running);
  await ended.finally(() => clearTimeout(timer));
  if ((await running.status()) !== 0) {
    throw await startFailure(container, running, { stdout: stdout.bytes, stderr: stderr.bytes });
  }
}

function splitLine(bytes: Buffer): [line: string, rest: Buffer] {
  const end = bytes.indexOf("\n");
  return end < 0 ? ["", bytes] : [bytes.subarray(0, end).toString(), bytes.subarray(end + 1)];
}

/** Follows a command that one of our scripts wraps, and kills it at its timeout or limit. */
export async function superviseScript(
  container: TaskContainer,
  running: RunningScript,
  { timeoutMs, waitedMs = (): number => 0, overLimit }: TaskCommand,
): Promise<ScriptResult> {
  const { stdout, stderr, ended } = read(container, running);
  const ownTimeMs = (): number => performance.now() - waitedMs();
  const startedAt = ownTimeMs();
  let timer: NodeJS.Timeout | undefined;
  const timedOut = new Promise<"timed_out">((resolve) => {
    const check = (): void => {
      const remainingMs = timeoutMs - (ownTimeMs() - startedAt);
      if (remainingMs > 0) timer = setTimeout(check, Math.max(10, remainingMs));
      else resolve("timed_out");
    };
    check();
  });
  const endings = [
    ended.then(() => "exited" as const),
    timedOut,
    ...(overLimit ? [overLimit.then(() => "over_limit" as const)] : []),
  ];
  const ending = await Promise.race(endings).finally(() => clearTimeout(timer));
  const durationMs = ownTimeMs() - startedAt;
  if (ending !== "exited") {
    container.hasRunCommand = true;
    await runAsRoot(container, 'kill -9 "$1"; exit 0', String(Number.parseInt(stdout.bytes.toString())));
    // A command that is cut off looks like one that hangs.
    if (running.check && ending === "timed_out") await container.guard(running.check());
    const grace = setTimeout(() => running.disconnect(), KILL_GRACE_MS);
    await ended.catch(() => container.guard(Promise.resolve())).finally(() => clearTimeout(grace));
  }

  const [pid, afterPid] = splitLine(stdout.bytes);
  const [code, output] = splitLine(afterPid);
  const [hasStarted, hasEnded] = [/^\d+$/.test(pid), /^\d+$/.test(code)];
  container.hasRunCommand ||= hasStarted;
  if (hasStarted && !hasEnded) await requireSurvival(container);
  return {
    hasStarted,
    ending,
    exitCode: hasEnded ? Number(code) : SIGKILL_EXIT_CODE,
    stdout: hasStarted ? output : stdout.bytes,
    stderr: stderr.bytes,
    durationMs,
  };
}
