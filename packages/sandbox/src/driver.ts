import type { Writable } from "node:stream";
import type { ImagePin, Mount } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import type { Logger } from "pino";
import type { CapGap, ImageBuilder, ImageStore, Machine } from "./sandbox-interface.ts";
import type { EnvironmentSpec } from "./sandbox.ts";
import type { AcquireSnapshot } from "./snapshot-cache.ts";
import type { WithTaskEnvironment } from "./task-environment.ts";

/** One mount in a sandbox. Only `scratch`, a tmpfs, is writable. */
export type Placement = { target: string } & (
  | { kind: "scratch"; bytes: number }
  | { kind: "snapshot"; location: string }
  | { kind: "bind"; source: string }
  | { kind: "hidden_folder" }
  | { kind: "hidden_file" }
);

/** A sandbox's PID 1, as a driver sees it. Commands and file copies all go through its stdio. */
export interface InitProcess {
  readonly spec: EnvironmentSpec;
  /** Resolves when the driver must kill the sandbox. */
  readonly killRequested: Promise<void>;
  /** If set, no command starts until it resolves. */
  readonly startAfter: Promise<void> | undefined;
  /** True once the process has shown that the sandbox is set up. */
  readonly hasStarted: boolean;
  /** The command's exit code, once a one-command sandbox has finished without hitting a cap. Otherwise null. */
  readonly exitCode: number | null;
  /** Set if there is one command and no file to copy. A driver may run it in place of `argv`, which needs a shell. */
  readonly direct: DirectCommand | null;
  /** A driver whose connections can fail silently sets this. It must reject if one has, which may be why a command failed. */
  checkConnections: () => Promise<void>;
  /**
   * Everything to mount, parents first. Call it just before creating the sandbox: it starts the set-up timeout.
   * @param created delays that timeout, for a driver that limits the creation itself.
   */
  layout(
    imageBinds: readonly Mount[],
    acquire: AcquireSnapshot,
    created?: Promise<void>,
  ): Promise<Placement[]>;
  /** @param driverLines lines of sh to run before any command. They may define `evalfarm_after_command`. */
  argv(driverLines?: readonly string[]): string[];
  onStdin(stdin: Writable): void;
  onStdout(chunk: Buffer): void;
  onStderr(chunk: Buffer): void;
  onOutOfMemory(): void;
  onError(error: unknown): void;
}

export interface DirectCommand {
  command: readonly string[];
  stdin: Uint8Array;
  startAfter: Promise<void> | undefined;
  /** Starts the command's timeout. Call it on every sign that the command is running: only the first call counts. */
  onStart(): void;
  onExit(code: number): void;
}

/** Runs the process in a new sandbox. Resolves once all of the sandbox's processes are gone and their output is read. */
export type LaunchSandbox = (init: InitProcess, signal: AbortSignal) => Promise<void>;

/** What differs between drivers. `Sandbox` documents the members that it shares with this. */
export interface Driver {
  description: string;
  capGaps: readonly CapGap[];
  machine?: Machine | undefined;
  /** Null if the driver cannot build images. */
  builder: ImageBuilder | null;
  imageStore?: ImageStore;
  launch: LaunchSandbox;
  /** Absent if the driver cannot run agent tasks. */
  withTaskEnvironment?: WithTaskEnvironment;
  pinImage(name: string, signal: AbortSignal, runtime: string | null): Promise<ImagePin>;
  ensureImage(pin: ImagePin, signal: AbortSignal): Promise<unknown>;
  isUp(): Promise<boolean>;
  whyDown?: () => string | undefined;
  reap(): Promise<number>;
  /** Called once, after every other call has ended. */
  close(): Promise<void>;
}

/**
 * @param timeoutMs how long to wait for an engine, if the driver has one.
 * @throws DriverUnavailableError
 */
export type OpenDriver = (logger: Logger, timeoutMs?: number) => Promise<Driver>;

export class DriverUnavailableError extends UserError {
  /** A short phrase, without the fix. */
  readonly reason: string;

  constructor(driver: string, reason: string, fix: string) {
    super(`Cannot use ${driver}: ${reason}. ${fix}`);
    this.reason = reason;
  }
}

/** This driver can never run the sandbox, though another may. */
export class UnsupportedError extends UserError {}

/** Other sandboxes hold the room that this one needs. */
export class NoRoomError extends Error {}

export const noDocker = (reason: string, fix: string): DriverUnavailableError =>
  new DriverUnavailableError("Docker", reason, fix);
export const noBubblewrap = (reason: string, fix: string): DriverUnavailableError =>
  new DriverUnavailableError("bubblewrap", reason, fix);

/** A death by SIGKILL can be seen this long before the out-of-memory event that explains it. */
export const OOM_EVENT_DELAY_MS = 300;
export const SIGKILL_EXIT_CODE = 137;
