import { randomBytes } from "node:crypto";
import type { Writable } from "node:stream";
import type { Mount } from "@evalfarm/protocol";
import { MIB } from "@evalfarm/util";
import type { DirectCommand, InitProcess, LaunchSandbox, Placement } from "../driver.ts";
import { contentOf } from "../memory-snapshot.ts";
import { type EnvironmentSpec, SANDBOX_PATHS, type SandboxRequest, type SandboxResult } from "../sandbox.ts";
import type { AcquireSnapshot } from "../snapshot-cache.ts";
import { tarOf, tmpfsBytesOf } from "../tree-tar.ts";
import { restoreScript } from "./attributes.ts";
import { layoutOf, STAGING_PATHS } from "./layout.ts";
import { MarkSplitter } from "./mark-splitter.ts";
import { oneCommandScript } from "./script.ts";
import { type Interruption, type Operation, Supervisor } from "./supervisor.ts";

interface LauncherPlan {
  script(driverLines: readonly string[]): string[];
  /** The script's "$@". */
  args: readonly string[];
  /** Sizes of the writable folders that the script needs, by path. */
  scratch: Readonly<Record<string, number>>;
}

/** Our end of one sandbox's launcher (see script.ts). It routes the launcher's output to the current operation. */
export class LauncherSession implements InitProcess {
  readonly spec: EnvironmentSpec;
  readonly mark = `\x1e${randomBytes(16).toString("hex")}`;
  readonly killRequested: Promise<void>;
  readonly startAfter: Promise<void> | undefined;
  readonly #plan: LauncherPlan;
  readonly #stdout: MarkSplitter;
  readonly #stderr: MarkSplitter;
  /** Follows the current operation, or the latest one. */
  supervisor: Supervisor;
  direct: DirectCommand | null = null;
  onStdin: InitProcess["onStdin"] = () => {};
  checkConnections = (): Promise<void> => Promise.resolve();
  #stdin: Promise<Writable>;
  #requestKill = (): void => {};
  #layout: readonly Placement[] = [];
  #isStderrOpen = true;
  #isGone = false;
  #hasHadOperation = false;
  /** Why the sandbox was killed. Operations that start later end in the same way. */
  #killedFor: Interruption | undefined;

  constructor(spec: EnvironmentSpec, plan: LauncherPlan, first: Operation) {
    this.spec = spec;
    this.startAfter = first.startAfter;
    this.#plan = plan;
    this.supervisor = new Supervisor(spec, first, true);
    this.killRequested = new Promise((resolve) => (this.#requestKill = resolve));
    this.#stdin = new Promise((resolve) => (this.onStdin = (stdin) => resolve(stdin.on("error", () => {}))));
    this.#stdout = new MarkSplitter(this.mark, {
      data: (bytes) => this.supervisor.onStdout(bytes),
      mark: (code) => this.supervisor.onMark(code),
    });
    this.#stderr = new MarkSplitter(this.mark, {
      data: (bytes) => this.#isStderrOpen && this.supervisor.onStderr(bytes),
      mark: () => (this.#isStderrOpen = !this.#isStderrOpen) || this.supervisor.onStderrEnd(),
    });
  }

  get hasStarted(): boolean {
    return this.#hasHadOperation || this.supervisor.hasStarted;
  }

  get exitCode(): number | null {
    return this.#killedFor ? null : this.supervisor.exitCode;
  }

  async layout(
    imageBinds: readonly Mount[],
    acquire: AcquireSnapshot,
    created?: Promise<void>,
  ): Promise<Placement[]> {
    const layout = await layoutOf(this.spec, this.#plan.scratch, imageBinds, acquire);
    this.supervisor.begin((this.#layout = layout), created);
    return layout;
  }

  argv(driverLines: readonly string[] = []): string[] {
    return ["/bin/sh", "-c", this.#plan.script(driverLines).join("\n"), "sh", ...this.#plan.args];
  }

  onStdout(chunk: Buffer): void {
    this.#stdout.write(chunk);
  }

  onStderr(chunk: Buffer): void {
    this.#stderr.write(chunk);
  }

  onOutOfMemory(): void {
    this.kill({ cap: "out_of_memory" });
  }

  onError(error: unknown): void {
    this.kill({ error });
  }

  /** Ends the sandbox with an error if the current operation's timeout or failure may not be the command's own. */
  confirmFailure(): Promise<void> {
    return this.checkConnections().catch((error: unknown) => this.#fail(error));
  }

  #fail(error: unknown): void {
    this.supervisor.overruleTimeout(error);
    this.onError(error);
  }

  kill(reason: Interruption): void {
    this.#killedFor ??= reason;
    this.supervisor.interrupt(reason);
    this.#requestKill();
  }

  /** Resolves when the sandbox is gone. */
  async launch(launch: LaunchSandbox, signal: AbortSignal): Promise<void> {
    signal.addEventListener("abort", () => this.onError(signal.reason));
    try {
      signal.throwIfAborted();
      await launch(this, signal);
    } catch (error) {
      this.#fail(error);
      throw error;
    } finally {
      this.flush();
      this.#isGone = true;
      this.supervisor.finish();
    }
  }

  /** Passes on the last bytes of output, which were held back as a possible start of a mark. */
  flush(): void {
    this.#stdout.flush();
    this.#stderr.flush();
  }

  beginOperation(operation: Operation): void {
    this.#hasHadOperation = true;
    this.supervisor = new Supervisor(this.spec, operation, false);
    if (this.#isGone) this.#killedFor ??= { error: new Error("The sandbox was killed from outside") };
    if (this.#killedFor) this.supervisor.interrupt(this.#killedFor);
    else this.supervisor.begin(this.#layout);
  }

  /** Writes to the launcher's stdin in the background. A broken pipe is no error: a command need not read its stdin. */
  send(input: AsyncIterable<Uint8Array | string> | Iterable<Uint8Array | string>, isLast = false): void {
    const write = async (stdin: Writable): Promise<void> => {
      for await (const chunk of input) {
        if (await new Promise((resolve) => stdin.write(chunk, resolve))) return;
      }
      if (isLast) stdin.end();
    };
    this.#stdin = this.#stdin.then(async (stdin) => {
      await write(stdin).catch((error: unknown) => this.onError(error));
      return stdin;
    });
  }
}

/** The short case of an environment: its first operation is also its last, so the launcher exits after it. */
export async function runOneCommand(
  launch: LaunchSandbox,
  request: SandboxRequest,
  signal: AbortSignal,
): Promise<SandboxResult> {
  const { command, stdin, timeoutMs, outputLimit, collect, startAfter } = request;
  // The script travels with the input files.
  const restore = request.restore ? restoreScript(request.restore) : "";
  const inputs = request.inputs ?? (request.restore && contentOf({}));
  const scratch: Record<string, number> = {};
  if (collect) scratch[SANDBOX_PATHS.outputs] = request.caps.disk;
  if (inputs) {
    scratch[SANDBOX_PATHS.inputs] = tmpfsBytesOf(inputs.tree) + MIB;
    scratch[STAGING_PATHS.stdio] = stdin.length + Buffer.byteLength(restore) + MIB;
  }
  const script = (driverLines: readonly string[]): string[] =>
    oneCommandScript({ ...request, inputs }, driverLines);
  const plan = { script, args: command, scratch };
  const session = new LauncherSession(request, plan, { timeoutMs, outputLimit, collect, startAfter });
  const { supervisor } = session;
  if (!request.writable && !inputs && !collect) {
    // With no launcher to print the marks, the driver's reports replace them.
    const onStart = (): void => (supervisor.hasStarted ? undefined : supervisor.onMark(0));
    const onExit = (code: number): void => {
      onStart();
      session.flush();
      for (const mark of [code, 0]) supervisor.onMark(mark);
    };
    session.direct = { command, stdin, startAfter, onStart, onExit };
  }
  async function* input(): AsyncGenerator<Uint8Array | string> {
    await startAfter;
    yield `${session.mark}\n`;
    if (inputs) yield* tarOf({ "stdio/": contentOf({ stdin, restore }), "in/": inputs });
    else yield stdin;
  }
  session.send(input(), true);
  void supervisor.interrupted.then(async (reason) => {
    if ("cap" in reason && reason.cap === "timed_out") await session.confirmFailure();
    session.kill(reason);
  });
  await session.launch(launch, signal);
  return supervisor.result();
}
