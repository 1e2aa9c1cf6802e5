import type { Duplex, Readable } from "node:stream";
import type {
  Caps,
  PathChange,
  FileEntry,
  Hash,
  ImagePin,
  AppFailure,
  Mount,
  SandboxSettings,
  Tree,
} from "@evalfarm/protocol";

/** The same on every driver and image. */
export const SANDBOX_PATHS = {
  /** The working folder. */
  workspace: "/workspace",
  /** Holds `inputs`. */
  inputs: "/evalfarm/in",
  /** Empty and writable when `collect` is set. */
  outputs: "/evalfarm/out",
  home: "/home/sandbox",
} as const;

/** A folder's content. A driver loads it once for each hash, however many sandboxes use it. */
export interface Snapshot {
  hash: Hash;
  load(): Promise<SnapshotContent>;
}

export interface SnapshotContent {
  tree: Tree;
  open(file: FileEntry): Readable;
}

export type CollectedFolder = "outputs" | "workspace";

export interface Collect {
  /** Whether to list the workspace as well as the outputs folder. */
  workspace: boolean;
  /** Whether to also list the workspace's folders, sockets and modes, and to read its hard links as files. */
  attributes?: boolean;
  /** The files whose content comes back. The others are only hashed. */
  keep(folder: CollectedFolder, path: string): boolean;
  /** Workspace files whose content need not come back while it is the same. */
  known?: ReadonlyMap<string, Pick<FileEntry, "hash" | "size">>;
  /** More kept content than this is `output_too_large`. */
  maxBytes: number;
}

/** A sandbox's only network access: the server behind `GATEWAY_PORT` on its loopback interface. */
export interface GatewayLink {
  accept(connection: Duplex): void;
  /** Total time that the gateway has held the sandbox's calls back. Timeouts and durations exclude it. */
  waitedMs(): number;
  /** Resolves when the calls pass a limit, which ends the command as `over_limit`. */
  overLimit?: Promise<void>;
}

export interface EnvironmentSpec {
  image: ImagePin;
  /** Variables for every command. They override the defaults, such as `PATH` and `HOME`. */
  env: Readonly<Record<string, string>>;
  workspace: Snapshot;
  /** Mount a private, writable copy of the workspace instead of the shared read-only one. */
  writable: boolean;
  /** More read-only snapshots, by absolute path. */
  context?: Readonly<Record<string, Snapshot>>;
  gateway?: GatewayLink;
  caps: Caps;
  /** What a cluster should set aside for it, if the run says. */
  reserve?: SandboxSettings["reserve"];
  runtime: string | null;
  mounts: readonly Mount[];
  /** Absolute host paths (the eval's own files) to hide, both in the host image and in mounts. */
  masks: readonly string[];
}

export interface ExecRequest {
  /** The program and its arguments. No shell interprets them. */
  command: readonly string[];
  stdin: Uint8Array;
  timeoutMs: number;
  /** Maximum bytes on each of stdout and stderr. Default: `caps.output_limit`. */
  outputLimit?: number;
}

/** One command in an environment of its own, with the files to copy in before it and out after it. */
export interface SandboxRequest extends EnvironmentSpec, ExecRequest {
  /** Small files to copy to `SANDBOX_PATHS.inputs`. */
  inputs?: SnapshotContent;
  /** Links, hard links and modes to set in a writable workspace before the command. Each path must exist there, and not as a link. */
  restore?: readonly PathChange[];
  collect?: Collect;
  /** The sandbox is created at once, but the command starts only when this resolves. */
  startAfter?: Promise<void>;
}

/** `special` is a hard link, pipe or device. Links and special files are listed, but never read. */
export type CollectedEntry =
  | (Extract<PathChange, { kind: "file" }> & { content?: Buffer })
  | Extract<PathChange, { kind: "link" | "folder" }>
  | { kind: "special"; path: string };

export type ExceededCap = Exclude<AppFailure, "crashed">;

export interface ExecResult {
  /** `exited` means that the command ended by itself, with any exit code. */
  ending: "exited" | ExceededCap;
  /** 128 + n after signal n, 127 for a missing program, null if a cap ended the command. */
  exitCode: number | null;
  stdout: Buffer;
  stderr: Buffer;
  /** When the command began, by `performance.now()`. */
  startedAt: number;
  durationMs: number;
}

export interface SandboxResult extends ExecResult {
  /** Paths are relative to each folder. Empty unless `ending` is `exited`. */
  collected: Record<CollectedFolder, CollectedEntry[]>;
}

export type CopyOutResult = { ending: "copied"; entries: CollectedEntry[] } | { ending: ExceededCap };

/**
 * A started sandbox. Calls run one at a time, in order, and files and background processes last between them.
 * Running out of memory ends the environment: that `exec` or `copyOut`, and every later one, is `out_of_memory`.
 * Commands share one user, so an earlier one can forge a later one's result, or break the environment so that
 * later calls reject. It cannot lift a cap or a timeout, which are enforced from outside.
 */
export interface Environment {
  /**
   * Resolves when the command ends. What its background processes print after that is discarded.
   * A timeout or too much output kills the command and its descendants, and nothing else.
   */
  exec(request: ExecRequest): Promise<ExecResult>;
  /** Writes files into a writable folder, which is created if needed. */
  copyIn(folder: string, content: SnapshotContent): Promise<void>;
  /**
   * Reads a folder, after making its files readable by their owner. One that is missing, or is reached through a
   * link, has no entries. More than `maxBytes` of content is `output_too_large`.
   * @param keep selects the files whose content comes back. Default: all.
   */
  copyOut(folder: string, maxBytes: number, keep?: (path: string) => boolean): Promise<CopyOutResult>;
  /** Kills every process and removes the sandbox. A call that is still running rejects. */
  stop(): Promise<void>;
}
