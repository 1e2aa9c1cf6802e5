import type { Duplex, Readable } from "node:stream";
import type {
  Caps,
  DriverName,
  FileEntry,
  Hash,
  ImagePin,
  AppFailure,
  Mount,
  Tree,
  TreeEntry,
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
  /** The files whose content comes back. The others are only hashed. */
  keep(folder: CollectedFolder, path: string): boolean;
  /** Workspace files whose content need not come back while it is the same. */
  known?: ReadonlyMap<string, Pick<FileEntry, "hash" | "size">>;
  /** More kept content than this is `output_too_large`. */
  maxBytes: number;
}

/** A sandbox's one way out: what answers at `GATEWAY_PORT` on its own loopback interface. */
export interface GatewayLink {
  accept(connection: Duplex): void;
  /** How long the command has been kept waiting, which counts against neither its timeout nor its duration. */
  waitedMs(): number;
}

export interface SandboxRequest {
  image: ImagePin;
  /** Run without a shell. */
  command: readonly string[];
  /** Set beside `PATH`, `HOME` and the like, and over them. */
  env: Readonly<Record<string, string>>;
  stdin: Uint8Array;
  workspace: Snapshot;
  /** A private copy of the workspace, in place of the shared read-only one. */
  writable: boolean;
  /** Small per-command files, placed in `SANDBOX_PATHS.inputs`. */
  inputs?: SnapshotContent;
  /** Further snapshots, read-only, by absolute path. */
  context?: Readonly<Record<string, Snapshot>>;
  collect?: Collect;
  gateway?: GatewayLink;
  /** The sandbox is made at once, and the command starts only after this. */
  turn?: Promise<void>;
  caps: Caps;
  timeoutMs: number;
  runtime: string | null;
  mounts: readonly Mount[];
  /** Absolute host paths, the eval's own files, that neither the host image nor a mount may show. */
  masks: readonly string[];
}

/** `special` is a hard link, pipe or device. Neither it nor a link is ever read. */
export type CollectedEntry =
  | (FileEntry & { content?: Buffer })
  | Extract<TreeEntry, { kind: "link" }>
  | { kind: "special"; path: string };

export interface SandboxResult {
  /** `exited` is the command's own end, whatever its exit code. The others are caps that it hit. */
  ending: "exited" | Exclude<AppFailure, "crashed">;
  /** 128 + n after signal n, 127 for a program that is not there, null where a cap ended it. */
  exitCode: number | null;
  stdout: Buffer;
  stderr: Buffer;
  /** When the command began, by `performance.now()`. */
  startedAt: number;
  durationMs: number;
  /** Paths are relative to each folder. Empty unless `ending` is `exited`. */
  collected: Record<CollectedFolder, CollectedEntry[]>;
}

/** A cap that this driver cannot fully enforce on this machine. */
export interface CapGap {
  cap: keyof Caps;
  /** What happens instead, and what would mend it. */
  detail: string;
}

/** Runs each command in a sandbox that is made for it and destroyed after it. */
export interface Sandbox {
  readonly driver: DriverName;
  /** The engine or program and its version, for people. */
  readonly description: string;
  readonly capGaps: readonly CapGap[];

  /**
   * Fixes what `host` or an image's name means now, and pulls the image if needed.
   * @throws UserError where this driver cannot provide it.
   */
  pinImage(name: string): Promise<ImagePin>;

  /**
   * Makes sure of an image that another worker may have pinned, and pulls it if needed.
   * @throws UserError where this driver cannot provide that very one.
   */
  provideImage(pin: ImagePin): Promise<void>;

  /**
   * Builds an image, with the network, unless the engine has one of that name.
   * @throws UserError where the build fails.
   */
  buildImage(name: string, context: Snapshot, dockerfile: string, signal: AbortSignal): Promise<ImagePin>;

  /** These two move a built image between engines. */
  saveImage(name: string): Promise<Readable>;
  loadImage(archive: Readable): Promise<void>;

  /** False while the engine does not answer. */
  isUp(): Promise<boolean>;

  /**
   * Resolves with whatever the command did, once its processes are gone. The rest of the sandbox follows them shortly.
   * Rejects only for a fault that is not the command's, or with the signal's reason.
   */
  run(request: SandboxRequest, signal?: AbortSignal): Promise<SandboxResult>;

  /** Removes what owners that are gone left behind, and counts their sandboxes. Also runs by itself while open. */
  reap(): Promise<number>;

  /** Kills this owner's sandboxes and removes all that it made. */
  close(): Promise<void>;
}
