import type { Readable } from "node:stream";
import type { Build, Caps, DriverName, ImagePin } from "@evalfarm/protocol";
import type { Environment, EnvironmentSpec, SandboxRequest, SandboxResult, Snapshot } from "./sandbox.ts";
import type { WithTaskEnvironment } from "./task-environment.ts";

/** A cap that this driver cannot fully enforce on this machine. */
export interface CapGap {
  cap: keyof Caps;
  /** What happens instead, and how to fix it. */
  detail: string;
}

export interface Machine {
  /** Bytes. */
  memory: number;
  cpus: number;
}

export interface ImageBuilder {
  /**
   * Builds an image, with network access, unless the engine already has one of that name.
   * @throws UserError if the build fails.
   */
  buildImage(name: string, context: Snapshot, build: Build, signal: AbortSignal): Promise<ImagePin>;
  /** `saveImage` and `loadImage` move a built image between engines. */
  saveImage(name: string): Promise<Readable>;
  loadImage(archive: Readable): Promise<void>;
}

/** The images that evalfarm brought to an engine, and so may remove. The engine keeps this record across restarts. */
export interface ImageStore {
  /** The ids of all the engine's images. */
  ids(): Promise<Set<string>>;
  /** The size in bytes of each adopted image, by id, oldest first. */
  adopted(): Promise<Map<string, number>>;
  /** Marks an image as ours to remove, and returns its size in bytes. */
  adopt(id: string): Promise<number>;
  /** False if a container uses the image. One that somebody has tagged since its adoption is given up, not removed. */
  evict(id: string): Promise<boolean>;
}

/**
 * Creates sandboxes with one driver. No sandbox is ever reused.
 * Whatever a command does is a result. Calls reject only for an infrastructure error, or with the signal's reason.
 */
export interface Sandbox extends ImageBuilder {
  readonly driver: DriverName;
  /** The engine or program and its version, for display. */
  readonly description: string;
  readonly capGaps: readonly CapGap[];
  /** Where the sandboxes run, if that is not this machine: Docker Desktop's virtual machine, or a remote engine. */
  readonly machine?: Machine | undefined;
  /** Absent if the driver has only the `host` image. */
  readonly imageStore?: ImageStore | undefined;

  /**
   * Resolves `host` or an image name to an exact image, and pulls it if needed.
   * @param runtime for a driver that must start the image to resolve it.
   * @throws UserError if this driver cannot provide it.
   */
  pinImage(name: string, runtime?: string | null): Promise<ImagePin>;

  /**
   * Makes an image that another worker may have pinned available here, and pulls it if needed.
   * @throws UserError if this driver cannot provide that exact image.
   */
  ensureImage(pin: ImagePin): Promise<void>;

  /** False while the engine does not answer. */
  isUp(): Promise<boolean>;
  /** Why `isUp` is false, if the engine does answer. */
  readonly whyDown?: (() => string | undefined) | undefined;

  /** Starts an environment for several commands. Aborting the signal stops it, at any time. */
  start(spec: EnvironmentSpec, signal?: AbortSignal): Promise<Environment>;

  /**
   * Start, copy in, exec, copy out and stop in one call, with no round trips between the steps.
   * Resolves once the sandbox's processes are gone. The rest of it is removed in the background.
   */
  run(request: SandboxRequest, signal?: AbortSignal): Promise<SandboxResult>;

  /**
   * Starts an agent task's environment, runs `work` in it, and removes it.
   * @throws UserError if this driver cannot.
   */
  withTaskEnvironment: WithTaskEnvironment;

  /** Removes what dead owners left behind, and counts their sandboxes. Also runs periodically. */
  reap(): Promise<number>;

  /** Kills this owner's sandboxes and removes everything that it created. */
  close(): Promise<void>;
}
