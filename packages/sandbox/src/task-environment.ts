import type { TaskService } from "@evalfarm/protocol";
import type { EnvironmentSpec, GatewayLink, SnapshotContent } from "./sandbox.ts";

/** The paths that Harbor's tasks expect. */
export const TASK_PATHS = {
  solution: "/solution",
  tests: "/tests",
  agentLogs: "/logs/agent",
  verifierLogs: "/logs/verifier",
  artifacts: "/logs/artifacts",
} as const;

/**
 * An agent task's environment: its image as it is, with its own entrypoint and users, on a writable root. It has fewer
 * than Docker's default capabilities, and no network but the gateway and its sidecars.
 */
export interface TaskEnvironmentSpec extends Omit<EnvironmentSpec, "workspace" | "writable" | "gateway"> {
  /** Files by folder, there before anything runs. That saves a `copyIn`, which costs as much as a command. */
  copies?: Readonly<Record<string, SnapshotContent>> | undefined;
  /** The names in `env` that may hold credentials. A pod gives them only to commands, since its spec is stored. */
  privateNames?: readonly string[];
  /** Overrides the image's `WORKDIR`. */
  workdir: string | null;
  /** Starts the image without its `ENTRYPOINT`, for work that needs only its files. */
  isBare?: boolean;
  gateway?: Pick<GatewayLink, "accept">;
  compose?: ComposeSpec;
}

/** The services of a task's Compose file. Sidecars get the main container's runtime, but no mount and no gateway. */
export interface ComposeSpec {
  main: TaskService;
  sidecars: (Pick<TaskEnvironmentSpec, "image" | "caps" | "env" | "workdir"> & {
    name: string;
    service: TaskService;
  })[];
  /** What each volume starts with. A `file` is the only entry of its content. */
  volumes: Record<string, { kind: "folder" | "file"; content: SnapshotContent } | null>;
  timeoutSeconds: number;
}

export interface TaskCommand extends Partial<Pick<GatewayLink, "waitedMs" | "overLimit">> {
  command: readonly string[];
  /** A name or a uid. Null for the image's user. */
  user: string | null;
  env: Readonly<Record<string, string>>;
  stdin?: string;
  timeoutMs: number;
}

export interface TaskCommandResult {
  /** A timeout or a limit kills the command itself. What it started stays up. */
  ending: "exited" | "timed_out" | "over_limit";
  exitCode: number;
  /** The end of each stream, up to `caps.output_limit`. */
  stdout: Buffer;
  stderr: Buffer;
  durationMs: number;
}

export interface VerifierResult extends Pick<TaskCommandResult, "ending" | "exitCode"> {
  /** The end of what the verifier printed. */
  output: string;
  /** The reward files that the verifier itself wrote. */
  rewardJson: string | null;
  rewardText: string | null;
  /** What the agent's code did to the verifier, if anything. */
  tampering: string | null;
}

/** What ran in the environment brought it down, so it is no fault of ours. */
export class EnvironmentLost extends Error {
  override readonly name = "EnvironmentLost";
  readonly status: "crashed" | "out_of_memory" | "output_too_large";

  constructor(status: EnvironmentLost["status"], message: string) {
    super(message);
    this.status = status;
  }
}

/** Calls reject with `EnvironmentLost` once the environment is down, and otherwise only for an infrastructure error. */
export interface TaskEnvironment {
  /** Where commands start. */
  readonly workdir: string;
  /** The other services of its Compose file, by name. */
  readonly sidecars?: ReadonlyMap<string, TaskEnvironment>;
  exec(command: TaskCommand): Promise<TaskCommandResult>;
  /** Writes files, owned by root, into a folder, which is created if needed. */
  copyIn(folder: string, content: SnapshotContent): Promise<void>;
  /**
   * Runs a verifier where no earlier process can write its reward.
   * @param tests replaces `/tests`. Null to keep the image's.
   */
  verify(command: TaskCommand, tests: SnapshotContent | null): Promise<VerifierResult>;
  /** Removes the tests and their logs, so that the agent's next step cannot read them. */
  removeTests(): Promise<void>;
  /** A tar of a file or folder, with paths relative to `/` and no link that leads out of it. Empty if it is missing. */
  archive(path: string, exclude: readonly string[]): NodeJS.ReadableStream;
  /** Unpacks another environment's `archive`. */
  unpack(archive: NodeJS.ReadableStream): Promise<void>;
  /** The files in `bin` and `sbin` folders that differ from the image's. */
  changedPrograms(): Promise<string[]>;
  /** Ends all its processes. Only `archive` works afterwards. */
  kill(): Promise<void>;
}

export type WithTaskEnvironment = <Result>(
  spec: TaskEnvironmentSpec,
  signal: AbortSignal,
  work: (environment: TaskEnvironment) => Promise<Result>,
) => Promise<Result>;
