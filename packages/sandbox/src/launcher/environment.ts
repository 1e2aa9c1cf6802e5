import { posix } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { formatBytes, MIB, UserError } from "@evalfarm/util";
import { type LaunchSandbox, OOM_EVENT_DELAY_MS, SIGKILL_EXIT_CODE } from "../driver.ts";
import {
  type Environment,
  type EnvironmentSpec,
  SANDBOX_PATHS,
  type SandboxResult,
  type SnapshotContent,
} from "../sandbox.ts";
import { tarOf } from "../tree-tar.ts";
import { STAGING_PATHS } from "./layout.ts";
import {
  copyInCommand,
  copyOutCommand,
  DETACH_LINE,
  environmentScript,
  execLine,
  KILL_LINE,
} from "./script.ts";
import { LauncherSession } from "./session.ts";
import { INTERNAL_TIMEOUT_MS, type Operation } from "./supervisor.ts";

/** A command can kill the launcher's helpers, and then only stopping the whole sandbox stops that command. */
const KILL_GRACE_MS = 10_000;
const STOPPED = "The environment was stopped";
const INTERNAL: Operation = { timeoutMs: INTERNAL_TIMEOUT_MS, outputLimit: MIB };

interface Input {
  bytes: number;
  chunks: AsyncIterable<Uint8Array> | Iterable<Uint8Array>;
}
const NO_INPUT: Input = { bytes: 0, chunks: [] };

/** Starts a long-lived sandbox, passes it to `onReady`, and resolves when it is gone. */
export async function runEnvironment(
  launch: LaunchSandbox,
  spec: EnvironmentSpec,
  signal: AbortSignal,
  onReady: (environment: Environment) => void,
): Promise<void> {
  const { disk } = spec.caps;
  const scratch = {
    [SANDBOX_PATHS.inputs]: disk,
    [SANDBOX_PATHS.outputs]: disk,
    [STAGING_PATHS.stdio]: disk + MIB,
  };
  const script = (driverLines: readonly string[]): string[] => environmentScript(spec, driverLines);
  const session = new LauncherSession(spec, { script, args: [], scratch }, INTERNAL);
  // A driver's error reaches the caller through the current operation, or the next.
  const gone = session.launch(launch, signal).catch(() => {});
  const stop = (message: string): Promise<void> => (session.onError(new Error(message)), gone);

  /** Sends the current operation to the launcher, and waits for its result. */
  async function perform(line: string, { chunks }: Input): Promise<SandboxResult> {
    const { supervisor } = session;
    session.send([line]);
    session.send(chunks);
    const reason = await Promise.race([supervisor.interrupted, supervisor.finished]);
    if (reason && "cap" in reason && reason.cap !== "out_of_memory") {
      if (reason.cap === "timed_out") await session.confirmFailure();
      session.send([KILL_LINE]);
      const stopAll = (): void => void stop("The environment was stopped to kill a command");
      const grace = setTimeout(stopAll, KILL_GRACE_MS);
      await supervisor.finished;
      clearTimeout(grace);
    } else if (reason) {
      session.kill(reason);
      await gone;
    } else if (supervisor.exitCode === SIGKILL_EXIT_CODE) {
      await sleep(OOM_EVENT_DELAY_MS);
    } else if (supervisor.exitCode) {
      await session.confirmFailure();
    }
    session.send([DETACH_LINE]);
    return supervisor.result();
  }

  let isStopped = false;
  let queue: Promise<unknown> = Promise.resolve();
  function enqueue(
    command: readonly string[],
    operation: Operation,
    prepare: () => Input | Promise<Input> = () => NO_INPUT,
  ): Promise<SandboxResult> {
    const result = queue.then(async () => {
      if (isStopped) throw new Error(STOPPED);
      const input = await prepare();
      if (input.bytes > disk) {
        throw new UserError(`An input of ${formatBytes(input.bytes)} exceeds the sandbox's \`disk\` cap.`);
      }
      const line = execLine(command, input.bytes, operation.collect ? "copy_out" : "command");
      session.beginOperation(operation);
      return perform(line, input);
    });
    queue = result.catch(() => {});
    return result;
  }

  // A first, empty command shows that the sandbox is set up.
  const first = execLine(["/bin/sh", "-c", ":"], 0, "command");
  await perform(`${session.mark}\n${first}`, NO_INPUT).catch(async (error: unknown) => {
    await stop("The environment did not start");
    throw error;
  });
  onReady({
    async exec({ command, stdin, timeoutMs, outputLimit }) {
      const input = (): Input => ({ bytes: stdin.length, chunks: [stdin] });
      const { collected: _, ...result } = await enqueue(command, { timeoutMs, outputLimit }, input);
      return result;
    },
    async copyIn(folder, content) {
      const command = copyInCommand(checkFolder(folder));
      const { ending, exitCode, stderr } = await enqueue(command, INTERNAL, () => measuredTar(content));
      if (exitCode !== 0) {
        throw new Error(`Cannot copy files to ${folder}: ${stderr.toString().trim() || ending}`);
      }
    },
    async copyOut(folder, maxBytes, isWanted = () => true) {
      const keep = (_: unknown, path: string): boolean => isWanted(path);
      const collect = { workspace: false, keep, maxBytes, outputs: checkFolder(folder) };
      const { ending, collected } = await enqueue(copyOutCommand(folder), { collect, ...INTERNAL });
      return ending === "exited" ? { ending: "copied", entries: collected.outputs } : { ending };
    },
    stop: () => ((isStopped = true), stop(STOPPED)),
  });
  await gone;
}

/** The launcher needs an input's length first. Reading the files twice saves holding them in memory. */
async function measuredTar(content: SnapshotContent): Promise<Input> {
  let bytes = 0;
  for await (const chunk of tarOf({ "": content })) bytes += (chunk as Buffer).length;
  return { bytes, chunks: { [Symbol.asyncIterator]: () => tarOf({ "": content })[Symbol.asyncIterator]() } };
}

function checkFolder(folder: string): string {
  if (folder !== "/" && posix.resolve("/", folder) === folder) return folder;
  throw new UserError(`${JSON.stringify(folder)} is not a normalised absolute path below /.`);
}
