import { posix } from "node:path";
import { PassThrough, Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { KIB, MIB, formatBytes } from "@evalfarm/util";
import { CappedBuffer } from "../capped-buffer.ts";
import { SIGKILL_EXIT_CODE } from "../driver.ts";
import { onOneLine, quoteCommand } from "../launcher/script.ts";
import { SYSTEM_PATH } from "../system.ts";
import { EnvironmentLost, type TaskEnvironmentSpec } from "../task-environment.ts";
import {
  type RunningScript,
  type Script,
  TaskContainer,
  VERIFIER_CAPABILITY,
  commandOf,
} from "../task/container.ts";
import { INTERNAL_TIMEOUT_MS, startFailure } from "../task/run-script.ts";
import { referenceOf } from "./images.ts";
import { awaitContainer } from "./namespace.ts";
import { CONTAINERS } from "./pod-spec.ts";
import { PodDisrupted, type PodState, type Termination, containerOf } from "./pod-state.ts";
import type { PodStream } from "./pod-stream.ts";
import { type Pod, SETTLE_MS } from "./pod.ts";
import { AS_USER_SCRIPT, LIST_PROGRAMS, READ_COMMAND, programsOf } from "./task-scripts.ts";
import { shellSetUp } from "./variables.ts";

/** Docker's default capabilities, less the verifier's and NET_RAW, whose raw frames could slip past a network policy. */
export const TASK_CAPABILITIES = ["AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL"].concat([
  "NET_BIND_SERVICE",
  "SETFCAP",
  "SETGID",
  "SETPCAP",
  "SETUID",
  "SYS_CHROOT",
]);

const MAX_LISTING_BYTES = 16 * MIB;

/** A task's container in a pod. The API can only run commands in it, so files go through the image's own `tar`. */
export class PodTaskContainer extends TaskContainer {
  workdir = "/";
  setsHome = false;
  readonly user = "";
  /** A pod's status does not say, and the verifier's guard copes with an entrypoint that is not there. */
  readonly hasEntrypoint = true;
  readonly #pod: Pod;
  #programs = new Map<string, string>();
  #verifiers = 0;

  constructor(pod: Pod, spec: TaskEnvironmentSpec, signal: AbortSignal) {
    super(spec, signal);
    this.#pod = pod;
    pod.onChange((state) => {
      const failure = this.#failureOf(state);
      if (failure) this.lose(failure);
    });
  }

  /** Learns what an engine would tell from the image's settings. False if the image's user is not root. */
  async inspect(): Promise<boolean> {
    const facts = await this.#run(`pwd; echo "$HOME"; [ -O /proc ] && echo root; ${LIST_PROGRAMS}`);
    const [workdir = "/", home, user] = facts.split("\n");
    [this.workdir, this.setsHome, this.#programs] = [workdir, home !== "/root", programsOf(facts)];
    return user === "root";
  }

  async exec(script: Script): Promise<RunningScript> {
    const isRoot = this.isRoot(script.user);
    const keepsHome = this.setsHome || "HOME" in { ...script.env } ? "home" : "";
    const asUser = { text: AS_USER_SCRIPT, args: [keepsHome, script.user ?? "", ...commandOf(script)] };
    const stream = await this.#start(CONTAINERS.sandbox, isRoot ? script : { ...script, ...asUser });
    stream.stdin.end(script.stdin);
    return runningOf(stream, isRoot);
  }

  async execBeside(script: Omit<Script, "user">): Promise<RunningScript> {
    const name = `verifier-${(this.#verifiers += 1)}`;
    const capabilities = { drop: ["ALL"], add: [...TASK_CAPABILITIES, VERIFIER_CAPABILITY] };
    await this.#pod.addContainer({
      name,
      image: referenceOf(this.spec.image),
      imagePullPolicy: "IfNotPresent",
      targetContainerName: CONTAINERS.sandbox,
      command: ["/bin/sh", "-c", "read -r line"],
      stdin: true,
      securityContext: { runAsUser: 0, capabilities },
    });
    await awaitContainer(this.#pod, name);
    const stream = await this.#start(name, { ...script, env: { ...this.spec.env, ...script.env } });
    stream.stdin.end();
    const running = runningOf(stream, true);
    // The agent's processes can kill this container, and must not get another try for it.
    const explain = async (error: unknown): Promise<never> => {
      const ended = await this.#pod.until((state) => containerOf(state, name)?.state.terminated, SETTLE_MS);
      await this.requireRunning();
      throw ended ? new EnvironmentLost("crashed", "killed the verifier") : error;
    };
    return {
      ...running,
      read: (listener) => running.read(listener).catch(explain),
      check: () => stream.check().catch(explain),
    };
  }

  async unpack(archive: NodeJS.ReadableStream): Promise<void> {
    // tar may stop before the padding at the archive's end.
    await this.#run("tar -xf - -C / && cat >/dev/null", archive);
  }

  async pack(path: string): Promise<NodeJS.ReadableStream> {
    // GNU tar exits with 1 if a file changed as it was read.
    const text = `PATH=${SYSTEM_PATH}; unset TAR_OPTIONS; [ -e "$1/$2" ] || [ -L "$1/$2" ] || exit 0
tar -cf - -C "$1" -- "$2" || [ $? = 1 ]`;
    const stream = await this.#start(CONTAINERS.sandbox, {
      text,
      args: [posix.dirname(path), posix.basename(path) || "."],
    });
    stream.stdin.end();
    const [archive, stderr] = [new PassThrough(), new CappedBuffer(4 * KIB)];
    stream.stderr.on("data", (bytes: Buffer) => stderr.append(bytes));
    this.guard(
      pipeline(stream.stdout, archive, { end: false }).then(() => this.#requireSuccess(stream, stderr)),
    ).then(
      () => archive.end(),
      (error: Error) => archive.destroy(error),
    );
    return archive;
  }

  async changes(): ReturnType<TaskContainer["changes"]> {
    const [before, now] = [this.#programs, programsOf(await this.#run(LIST_PROGRAMS))];
    return [...new Set([...before.keys(), ...now.keys()])]
      .filter((path) => before.get(path) !== now.get(path))
      .map((path) => ({ path, kind: !before.has(path) ? "added" : now.has(path) ? "changed" : "removed" }));
  }

  kill(): Promise<void> {
    return Promise.reject(new Error("A pod's files do not outlast its processes"));
  }

  async requireRunning(): Promise<void> {
    const answers = async (): Promise<number> => {
      const stream = await this.#start(CONTAINERS.sandbox, { text: ":", args: [] });
      stream.stdin.end();
      const timer = setTimeout(() => stream.close(), SETTLE_MS);
      return stream.read({ stdout: () => {}, stderr: () => {} }).finally(() => clearTimeout(timer));
    };
    // The pod's status lags, so a command shows sooner that all is well.
    if ((await answers().catch(() => null)) === 0) return;
    await this.#pod.until((state) => this.#failureOf(state), SETTLE_MS).catch(() => {});
    const failure = this.#failureOf(this.#pod.state);
    if (failure) throw failure;
  }

  #failureOf(state: PodState): Error | undefined {
    const { aborted, reason } = this.#pod.lost as { aborted: boolean; reason: Error };
    if (reason instanceof PodDisrupted && reason.isOverDiskLimit) {
      return new EnvironmentLost(
        "output_too_large",
        `wrote more than ${formatBytes(this.spec.caps.disk)} (disk)`,
      );
    }
    const ended = containerOf(state, CONTAINERS.sandbox)?.state.terminated;
    return aborted ? reason : ended && this.#endingOf(ended);
  }

  #endingOf({ exitCode, reason, message }: Termination): Error {
    if (reason === "OOMKilled") {
      return new EnvironmentLost(
        "out_of_memory",
        `used more than ${formatBytes(this.spec.caps.memory)} (memory)`,
      );
    }
    if (reason === "StartError") {
      return new Error(`The node could not start the task's environment: ${message}`);
    }
    // No process inside can kill pid 1 with that signal.
    if (exitCode === SIGKILL_EXIT_CODE) return new Error("The task's environment was killed from outside");
    return new EnvironmentLost("crashed", `the environment's main process exited with code ${exitCode}`);
  }

  async #start(container: string, script: Omit<Script, "user">): Promise<PodStream> {
    const { env, privateNames } = this.spec;
    const unrecorded = Object.entries(env).filter(([name]) => privateNames?.includes(name));
    const setUp = shellSetUp({ ...Object.fromEntries(unrecorded), ...script.env });
    const line = onOneLine(`${setUp}; exec ${quoteCommand(commandOf(script))}`);
    const stream = await this.#pod.exec(container, READ_COMMAND);
    stream.stdin.write(`${line}\n`);
    return stream;
  }

  /** Runs one of our own scripts as root, and returns what it prints. */
  async #run(text: string, input: NodeJS.ReadableStream = Readable.from([])): Promise<string> {
    const script = { text: `PATH=${SYSTEM_PATH}; unset TAR_OPTIONS; ${text}`, args: [] };
    const stream = await this.#start(CONTAINERS.sandbox, script);
    const timer = setTimeout(() => stream.close(new Error("it does not answer")), INTERNAL_TIMEOUT_MS);
    input.on("data", () => timer.refresh()).on("error", (error) => stream.close(error));
    input.pipe(stream.stdin);
    const [stdout, stderr] = [new CappedBuffer(MAX_LISTING_BYTES), new CappedBuffer(4 * KIB)];
    await stream
      .read({ stdout: (bytes) => stdout.append(bytes), stderr: (bytes) => stderr.append(bytes) })
      .finally(() => clearTimeout(timer));
    await this.#requireSuccess(stream, stderr);
    return stdout.bytes.toString();
  }

  async #requireSuccess(stream: PodStream, stderr: CappedBuffer): Promise<void> {
    if ((await stream.exited) === 0) return;
    throw await startFailure(this, runningOf(stream, true), {
      stdout: Buffer.alloc(0),
      stderr: stderr.bytes,
    });
  }
}

function runningOf(stream: PodStream, isRoot: boolean): RunningScript {
  return {
    isRoot,
    read: (listener) => stream.read(listener).then(() => {}),
    check: () => stream.check(),
    disconnect: (error) => stream.close(error),
    status: () => stream.exited.catch(() => null),
  };
}
