import { formatBytes, KIB, LIMITS } from "@evalfarm/util";
import { SANDBOX_PATHS, type SandboxRequest, type SandboxResult } from "../sandbox.ts";
import { CappedBuffer } from "./capped-buffer.ts";
import { type Collected, Collector } from "./collector.ts";
import type { Placement } from "./layout.ts";
import { MarkSplitter } from "./mark-splitter.ts";

/** For our own steps before and after the command, which its timeout does not count. */
const OWN_STEP_TIMEOUT_MS = 300_000;

/** A longer gap between two looks at the clock is a pause of ours, in which the command may have ended or been held up. */
const PAUSE_MS = 3000;
const LONGEST_RECHECK_MS = 500;
/** A command that has waited on the gateway for longer than both of these is given up, as our fault. */
const LONGEST_WAIT = { ms: 3_600_000, timeouts: 10 };
const SHORTEST_RECHECK_MS = 20;

type CapEnding = Exclude<SandboxResult["ending"], "exited">;

/** Follows one command through what its driver reports, and decides how it ended. */
export class Supervisor {
  /** Resolves when the sandbox must be killed: a cap was hit, a fault arose, or the signal fired. */
  readonly interrupted: Promise<void>;
  readonly #request: SandboxRequest;
  readonly #stdout: CappedBuffer;
  readonly #stderr: CappedBuffer;
  readonly #setUpErrors = new CappedBuffer(4 * KIB);
  readonly #splitter: MarkSplitter | undefined;
  readonly #collector: Collector | undefined;
  #phase: "set_up" | "command" | "collection" | "done" = "set_up";
  #interruption: { cap: CapEnding } | { fault: unknown } | undefined;
  #interrupt = (): void => {};
  #timer: NodeJS.Timeout | undefined;
  #checkedAt: number | undefined;
  #wasPaused = false;
  #startedAt: number | undefined;
  #durationMs: number | undefined;
  #exitCode: number | null = null;
  #tarExitCode = 0;

  /** `mark` is null where the command runs without the launcher. */
  constructor(
    request: SandboxRequest,
    layout: readonly Placement[],
    mark: string | null,
    signal: AbortSignal,
  ) {
    signal.throwIfAborted();
    this.#request = request;
    this.#stdout = new CappedBuffer(request.caps.output_limit);
    this.#stderr = new CappedBuffer(request.caps.output_limit);
    this.interrupted = new Promise((resolve) => (this.#interrupt = resolve));
    if (mark !== null) {
      this.#splitter = new MarkSplitter(mark, {
        data: (bytes) => this.#data(bytes),
        mark: (code) => this.#mark(code),
      });
    }
    if (request.collect) {
      this.#collector = new Collector(request.collect, collectableBytes(request, layout));
      this.#collector.collected.then(
        (collected) => collected ?? this.hit("output_too_large"),
        (error: unknown) => this.fail(error),
      );
    }
    signal.addEventListener("abort", () => this.fail(signal.reason));
    Promise.resolve(request.turn).then(
      () => this.hasStarted || this.#allowOwnStep("start"),
      (error: unknown) => this.fail(error),
    );
  }

  get hasStarted(): boolean {
    return this.#phase !== "set_up";
  }

  get exitCode(): number | null {
    return this.#exitCode;
  }

  stdout(chunk: Buffer): void {
    if (this.#splitter) this.#splitter.write(chunk);
    else this.#append(this.#stdout, chunk);
  }

  stderr(chunk: Buffer): void {
    if (!this.hasStarted) this.#setUpErrors.append(chunk);
    this.#append(this.#stderr, chunk);
  }

  /** The launcher's marks call this and `commandEnded`. Without a launcher, the driver does. */
  commandStarted(): void {
    if (this.hasStarted) return;
    this.#phase = "command";
    this.#startedAt = performance.now();
    this.#checkTime();
  }

  commandEnded(): void {
    this.commandStarted();
    this.#phase = "collection";
    this.#durationMs ??= this.#ownTimeMs();
    this.#allowOwnStep("end");
  }

  /** Without a launcher, the exit code is the driver's to report. */
  exited(code: number): void {
    this.#exitCode = code;
    this.#phase = "done";
  }

  hit(cap: CapEnding): void {
    this.#durationMs ??= this.#ownTimeMs();
    // A lack of memory explains a hang, and may come to light only after it.
    const explained = cap === "out_of_memory" && this.#interruption && "cap" in this.#interruption;
    if (!this.#interruption || explained) this.#interruption = { cap };
    this.#interrupt();
  }

  fail(fault: unknown): void {
    this.#interruption ??= { fault };
    this.#interrupt();
  }

  /** Call once the sandbox is gone, whatever happened. */
  async result(): Promise<SandboxResult> {
    this.#splitter?.flush();
    clearTimeout(this.#timer);
    let collected: Collected | null | undefined;
    if (!this.#interruption && this.#phase === "done") {
      if (this.#tarExitCode !== 0) {
        throw new Error(`Collecting files failed: tar exited with ${this.#tarExitCode}`);
      }
      this.#collector?.end();
      collected = await this.#collector?.collected;
    }

    if (this.#interruption && "fault" in this.#interruption) throw this.#interruption.fault;
    const cap = this.#interruption?.cap;
    if (this.#startedAt === undefined) {
      throw new Error(`The sandbox could not be set up: ${this.#setUpFault(cap)}`);
    }
    if (!cap && this.#phase !== "done") throw new Error("The sandbox was killed from outside");
    return {
      ending: cap ?? "exited",
      exitCode: cap ? null : this.#exitCode,
      stdout: this.#stdout.bytes,
      stderr: this.#stderr.bytes,
      startedAt: this.#startedAt,
      durationMs: Math.round(this.#durationMs ?? 0),
      collected: collected ?? { outputs: [], workspace: [] },
    };
  }

  #ownTimeMs(): number {
    if (this.#startedAt === undefined) return 0;
    return Math.max(0, performance.now() - this.#startedAt - (this.#request.gateway?.waitedMs() ?? 0));
  }

  #checkTime(): void {
    const { timeoutMs, gateway } = this.#request;
    const longestWaitMs = Math.max(LONGEST_WAIT.ms, LONGEST_WAIT.timeouts * timeoutMs);
    const leftMs = timeoutMs - this.#ownTimeMs();
    const now = performance.now();
    this.#wasPaused ||= now - (this.#checkedAt ?? now) > PAUSE_MS;
    this.#checkedAt = now;
    if ((gateway?.waitedMs() ?? 0) > longestWaitMs) {
      this.fail(
        new Error(
          `Its model calls waited for over ${Math.round(longestWaitMs / 60_000)} minutes. Lower the concurrency`,
        ),
      );
    } else if (leftMs > 0) {
      this.#after(Math.max(SHORTEST_RECHECK_MS, Math.min(LONGEST_RECHECK_MS, leftMs)), () =>
        this.#checkTime(),
      );
    } else if (this.#wasPaused) {
      this.fail(new Error("The worker was paused while the command ran, so its timeout says nothing of it"));
    } else {
      this.hit("timed_out");
    }
  }

  #setUpFault(cap: CapEnding | undefined): string {
    if (cap !== "out_of_memory") {
      return this.#setUpErrors.bytes.toString().trim() || "it ended without a message";
    }
    return `its files do not fit in ${formatBytes(this.#request.caps.memory)}; raise \`memory\``;
  }

  #data(bytes: Buffer): void {
    if (this.#phase === "command") this.#append(this.#stdout, bytes);
    else if (this.#phase === "collection" && !this.#interruption) this.#collector?.write(bytes);
  }

  #mark(code: number): void {
    if (this.#phase === "set_up") {
      this.commandStarted();
    } else if (this.#phase === "command") {
      this.#exitCode = code;
      this.commandEnded();
    } else {
      this.#phase = "done";
      this.#tarExitCode = code;
    }
  }

  #append(buffer: CappedBuffer, bytes: Buffer): void {
    if (!buffer.append(bytes)) this.hit("output_too_large");
  }

  #allowOwnStep(step: "start" | "end"): void {
    const fault = `The sandbox did not ${step} within ${OWN_STEP_TIMEOUT_MS / 1000} s`;
    this.#after(OWN_STEP_TIMEOUT_MS, () => this.fail(new Error(fault)));
  }

  #after(ms: number, act: () => void): void {
    clearTimeout(this.#timer);
    // After a stall of this process, an end that has already been sent must be read first.
    const timer = setTimeout(() => setImmediate(() => this.#timer === timer && act()), ms).unref();
    this.#timer = timer;
  }
}

function collectableBytes(request: SandboxRequest, layout: readonly Placement[]): number {
  if (!request.collect?.workspace) return request.caps.disk;
  const workspace = layout.find(({ target }) => target === SANDBOX_PATHS.workspace);
  return request.caps.disk + (workspace?.kind === "scratch" ? workspace.bytes : LIMITS.snapshotBytes);
}
