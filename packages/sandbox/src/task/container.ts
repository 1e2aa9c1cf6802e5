import { abortable } from "../async.ts";
import type { TaskEnvironmentSpec } from "../task-environment.ts";

/** The task's container lacks this default capability. A verifier that has it is closed to the container's processes. */
export const VERIFIER_CAPABILITY = "MKNOD";
/** What a task's container runs, after its image's entrypoint. */
export const IDLE_COMMAND = ["sh", "-c", "exec sleep infinity"];

const ROOT = /^(?:|root|0)(?::(?:root|0))?$/;

/** A script to run with `/bin/sh`. */
export interface Script {
  text: string;
  args: readonly string[];
  user: string | null;
  env?: Readonly<Record<string, string>>;
  stdin?: string | undefined;
}

export interface RunningScript {
  isRoot: boolean;
  /** Resolves when its output has ended. */
  read(listener: Record<"stdout" | "stderr", (bytes: Buffer) => void>): Promise<void>;
  /** For a connection that can fail silently: rejects if it has. */
  check?(): Promise<void>;
  /** Closes the connection to it, which makes a pending `read` reject. */
  disconnect(error?: Error): void;
  /** Its exit status once the output has ended. This comes from the engine, so unlike its output no process can forge it. */
  status(): Promise<number | null>;
}

export function commandOf({ text, args }: Pick<Script, "text" | "args">): string[] {
  return ["/bin/sh", "-c", text, "sh", ...args];
}

/** One of a task's containers. A driver supplies these operations, and this folder builds a `TaskEnvironment` on them. */
export abstract class TaskContainer {
  readonly spec: TaskEnvironmentSpec;
  abstract readonly workdir: string;
  /** The image's `USER`. */
  abstract readonly user: string;
  abstract readonly hasEntrypoint: boolean;
  abstract readonly setsHome: boolean;
  /** Shell commands that root must run before the first script. */
  setUp: string | null = null;
  /** Whether a command has run, so that the container worked until then. */
  hasRunCommand = false;
  readonly #signal: AbortSignal;
  readonly #lost: AbortController;
  #scripts = 0;

  /** @param lost shared by containers that are lost together. */
  protected constructor(spec: TaskEnvironmentSpec, signal: AbortSignal, lost = new AbortController()) {
    this.spec = spec;
    this.#signal = signal;
    this.#lost = lost;
  }

  abstract exec(script: Script): Promise<RunningScript>;
  /** Starts a script as root in a second container, from the untouched image, that shares this one's processes and network. */
  abstract execBeside(script: Omit<Script, "user">): Promise<RunningScript>;
  /** Unpacks a tar at `/`. */
  abstract unpack(archive: NodeJS.ReadableStream): Promise<void>;
  /** A tar of a file or folder, with paths relative to its parent. Undefined or empty if it is missing. */
  abstract pack(path: string): Promise<NodeJS.ReadableStream | undefined>;
  /** How its files differ from the image's. Only programs need be listed. */
  abstract changes(): Promise<{ path: string; kind: "changed" | "added" | "removed" }[]>;
  abstract kill(): Promise<void>;
  /** @throws EnvironmentLost if what ran in it has brought it down, or another error if something else has. */
  abstract requireRunning(): Promise<void>;

  /** A new name for a script's logs. */
  nextLogName(): string {
    return `command-${(this.#scripts += 1)}`;
  }

  isRoot(user: string | null): boolean {
    return ROOT.test(user ?? this.user);
  }

  /** Rejects as soon as the run is aborted or the container is lost. If `work` fails, says whether the container is why. */
  async guard<Result>(work: Promise<Result>): Promise<Result> {
    try {
      return await abortable(abortable(work, this.#lost.signal), this.#signal);
    } catch (error) {
      if (!this.#signal.aborted && !this.#lost.signal.aborted) await this.requireRunning();
      throw error;
    }
  }

  lose(reason: unknown): void {
    this.#lost.abort(reason);
  }
}
