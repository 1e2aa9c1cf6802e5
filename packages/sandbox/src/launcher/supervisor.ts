import { formatBytes, KIB } from "@evalfarm/util";
import { CappedBuffer } from "../capped-buffer.ts";
import type { Placement } from "../driver.ts";
import type { EnvironmentSpec, ExceededCap, SandboxResult } from "../sandbox.ts";
import { Collector, type CopyOut } from "./collector.ts";

/** Timeout of our own steps before and after a command, which the command's timeout does not count. */
export const INTERNAL_TIMEOUT_MS = 300_000;
const CLOCK_CHECK_MS = { min: 20, max: 500 };
/** A longer gap between two clock checks means that this process was paused, which may have blocked the command. */
const PAUSE_MS = 3000;
/** A command fails with an infrastructure error once it has waited on the gateway for longer than both of these. */
const MAX_GATEWAY_WAIT = { ms: 3_600_000, timeouts: 10 };

export interface Operation {
  timeoutMs: number;
  outputLimit?: number;
  collect?: CopyOut;
  startAfter?: Promise<void>;
}

export type Interruption = { cap: ExceededCap } | { error: unknown };

/** Follows one operation (set up, run a command, copy files out), enforces its limits, and decides how it ended. */
export class Supervisor {
  /** Resolves when the operation must be killed. */
  readonly interrupted: Promise<Interruption>;
  /** Resolves when no more of the operation's output can arrive. */
  readonly finished: Promise<void>;
  readonly #spec: EnvironmentSpec;
  readonly #operation: Operation;
  readonly #isFirst: boolean;
  readonly #stdout: CappedBuffer;
  readonly #stderr: CappedBuffer;
  readonly #setUpErrors = new CappedBuffer(4 * KIB);
  readonly #earlierWaitMs: number;
  #collector: Collector | undefined;
  #phase: "set_up" | "command" | "copy_out" | "done" = "set_up";
  #hasStderrEnded = false;
  #interruption: Interruption | undefined;
  #resolveInterrupted: (reason: Interruption) => void = () => {};
  #resolveFinished = (): void => {};
  #timer: NodeJS.Timeout | undefined;
  #checkedAt: number | undefined;
  #wasPaused = false;
  #startedAt: number | undefined;
  #durationMs: number | undefined;
  #exitCode: number | null = null;
  #tarExitCode = 0;

  /** @param isFirst whether the operation's set-up includes creating the sandbox. */
  constructor(spec: EnvironmentSpec, operation: Operation, isFirst: boolean) {
    const outputLimit = operation.outputLimit ?? spec.caps.output_limit;
    this.#spec = spec;
    this.#operation = operation;
    this.#isFirst = isFirst;
    this.#stdout = new CappedBuffer(outputLimit);
    this.#stderr = new CappedBuffer(outputLimit);
    this.#earlierWaitMs = spec.gateway?.waitedMs() ?? 0;
    this.interrupted = new Promise((resolve) => (this.#resolveInterrupted = resolve));
    this.finished = new Promise((resolve) => (this.#resolveFinished = resolve));
  }

  get hasStarted(): boolean {
    return this.#phase !== "set_up";
  }

  /** Null unless the operation has run to its end without an interruption. */
  get exitCode(): number | null {
    return this.#phase === "done" && !this.#interruption ? this.#exitCode : null;
  }

  begin(layout: readonly Placement[], created?: Promise<void>): void {
    const { collect, startAfter } = this.#operation;
    const fail = (error: unknown): void => this.interrupt({ error });
    this.#collector = collect && new Collector(collect, layout);
    this.#collector?.collected.then((files) => files ?? this.interrupt({ cap: "output_too_large" }), fail);
    this.#spec.gateway?.overLimit?.then(() => this.interrupt({ cap: "over_limit" }), fail);
    Promise.all([startAfter, created]).then(
      () => this.hasStarted || this.#startInternalTimeout("start"),
      fail,
    );
  }

  onStdout(bytes: Buffer): void {
    if (this.#phase === "command") this.#append(this.#stdout, bytes);
    else if (this.#phase === "copy_out" && !this.#interruption) this.#collector?.write(bytes);
  }

  onStderr(bytes: Buffer): void {
    if (!this.hasStarted) this.#setUpErrors.append(bytes);
    this.#append(this.#stderr, bytes);
  }

  /** Each of the three marks on stdout begins the next phase. */
  onMark(code: number): void {
    if (this.#phase === "set_up") {
      this.#phase = "command";
      this.#startedAt = performance.now();
      this.#checkClock();
    } else if (this.#phase === "command") {
      this.#phase = "copy_out";
      this.#exitCode = code;
      this.#durationMs ??= this.#elapsedMs();
      this.#startInternalTimeout("end");
    } else {
      this.#phase = "done";
      this.#tarExitCode = code;
      if (this.#hasStderrEnded) this.finish();
    }
  }

  onStderrEnd(): void {
    this.#hasStderrEnded = true;
    if (this.#phase === "done") this.finish();
  }

  finish(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#resolveFinished();
  }

  /** Keeps the first reason. Out-of-memory replaces an earlier cap, since it can cause a hang and be reported late. */
  interrupt(reason: Interruption): void {
    this.#durationMs ??= this.#elapsedMs();
    const first = this.#interruption;
    if (!first || ("cap" in first && "cap" in reason && reason.cap === "out_of_memory")) {
      this.#interruption = reason;
    }
    this.#resolveInterrupted(reason);
  }

  /** A sandbox that is cut off looks like a command that hangs, so the driver's error replaces a timeout. */
  overruleTimeout(error: unknown): void {
    const first = this.#interruption;
    if (first && "cap" in first && first.cap === "timed_out") this.#interruption = { error };
  }

  /** Call it once the operation has finished. */
  async result(): Promise<SandboxResult> {
    let collected: SandboxResult["collected"] | null | undefined;
    if (this.exitCode !== null) {
      // In a long-lived sandbox, a background process may change a file as tar reads it. tar then exits with 1.
      if (this.#tarExitCode > (this.#isFirst ? 0 : 1)) {
        throw new Error(`Collecting files failed: tar exited with ${this.#tarExitCode}`);
      }
      this.#collector?.end();
      collected = await this.#collector?.collected;
    }

    if (this.#interruption && "error" in this.#interruption) throw this.#interruption.error;
    const cap = this.#interruption?.cap;
    if (!this.hasStarted && (this.#isFirst || !cap)) {
      const cause =
        cap === "out_of_memory"
          ? `its files do not fit in ${formatBytes(this.#spec.caps.memory)}; raise \`memory\``
          : this.#setUpErrors.bytes.toString().trim() || "it ended without a message";
      throw new Error(`The sandbox could not be set up: ${cause}`);
    }
    if (!cap && this.#phase !== "done") throw new Error("The sandbox was killed from outside");
    return {
      ending: cap ?? "exited",
      exitCode: this.exitCode,
      stdout: this.#stdout.bytes,
      stderr: this.#stderr.bytes,
      startedAt: this.#startedAt ?? performance.now(),
      durationMs: Math.round(this.#durationMs ?? 0),
      collected: collected ?? { outputs: [], workspace: [] },
    };
  }

  #waitedMs(): number {
    return (this.#spec.gateway?.waitedMs() ?? 0) - this.#earlierWaitMs;
  }

  #elapsedMs(): number {
    if (this.#startedAt === undefined) return 0;
    return Math.max(0, performance.now() - this.#startedAt - this.#waitedMs());
  }

  #checkClock(): void {
    const { timeoutMs } = this.#operation;
    const maxWaitMs = Math.max(MAX_GATEWAY_WAIT.ms, MAX_GATEWAY_WAIT.timeouts * timeoutMs);
    const remainingMs = timeoutMs - this.#elapsedMs();
    const now = performance.now();
    this.#wasPaused ||= now - (this.#checkedAt ?? now) > PAUSE_MS;
    this.#checkedAt = now;
    if (this.#waitedMs() > maxWaitMs) {
      const minutes = Math.round(maxWaitMs / 60_000);
      this.#fail(`Its model calls waited for over ${minutes} minutes. Lower the concurrency`);
    } else if (remainingMs > 0) {
      const delayMs = Math.max(CLOCK_CHECK_MS.min, Math.min(CLOCK_CHECK_MS.max, remainingMs));
      this.#setTimer(delayMs, () => this.#checkClock());
    } else if (this.#wasPaused) {
      this.#fail("The worker was paused while the command ran, so its timeout cannot be trusted");
    } else {
      this.interrupt({ cap: "timed_out" });
    }
  }

  #fail(message: string): void {
    this.interrupt({ error: new Error(message) });
  }

  #append(buffer: CappedBuffer, bytes: Buffer): void {
    if (!buffer.append(bytes)) this.interrupt({ cap: "output_too_large" });
  }

  #startInternalTimeout(step: "start" | "end"): void {
    const message = `The sandbox did not ${step} within ${INTERNAL_TIMEOUT_MS / 1000} s`;
    this.#setTimer(INTERNAL_TIMEOUT_MS, () => this.#fail(message));
  }

  #setTimer(ms: number, callback: () => void): void {
    clearTimeout(this.#timer);
    // `setImmediate` lets pending output be read first: the command may have ended while this process was stalled.
    const timer = setTimeout(() => setImmediate(() => this.#timer === timer && callback()), ms).unref();
    this.#timer = timer;
  }
}
