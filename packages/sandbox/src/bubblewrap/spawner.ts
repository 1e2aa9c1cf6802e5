import { type ChildProcess, type IOType, spawn } from "node:child_process";
import { closeSync, constants, openSync, readdirSync } from "node:fs";
import { Duplex } from "node:stream";
import { KIB } from "@evalfarm/util";
import { CappedBuffer } from "../capped-buffer.ts";
import type { GatewayLink } from "../sandbox.ts";
import { type Cgroup, kill } from "./cgroup.ts";
import { IPC_FD, serveGateway } from "./gateway-network.ts";
import { READY, START_FDS, runScript, startScript } from "./spawner-script.ts";

const READY_LINE = new RegExp(`^${READY} (\\d+)\n`, "m");
const INIT_REPORT = /"child-pid": *(\d+)\D/;

export interface SpawnerPlan {
  /** A command line whose last program is the shell. */
  argv: readonly string[];
  cgroup: Cgroup;
  /** Descriptors to replace with /dev/null. */
  inheritedFds: readonly number[];
  gateway: GatewayLink | undefined;
}

/**
 * A small shell in a cgroup, which starts one sandbox at a time. It forks far more cheaply than this process,
 * and runs nothing of a user's: each sandbox has new namespaces, writable folders and pipes.
 */
export class Spawner {
  readonly cgroup: Cgroup;
  /** Resolves when it can start its first sandbox, or has ended. */
  readonly ready: Promise<void>;
  readonly #child: ChildProcess;
  readonly #ended: Promise<void>;
  readonly #errors = new CappedBuffer(4 * KIB);
  #onReady = (): void => {};
  #unread = "";
  #shellPid: number | undefined;
  #initPid: number | undefined;
  #isKilling = false;

  constructor({ argv: [program = "", ...args], cgroup, inheritedFds, gateway }: SpawnerPlan) {
    this.cgroup = cgroup;
    const devNull = openSync("/dev/null", "r");
    try {
      this.#child = cgroup.withJoinFds((joinFds) => {
        const stdio = stdioOf(joinFds, inheritedFds, devNull, gateway !== undefined);
        // In a session of its own, Ctrl-C in the terminal cannot reach it and pass for the command's crash.
        return spawn(program, args, { stdio, detached: true, env: {}, cwd: "/" });
      });
    } finally {
      closeSync(devNull);
    }
    this.#child.on("error", ({ message }) => this.#errors.append(Buffer.from(message)));
    this.#ended = new Promise((resolve) => this.#child.once("close", () => resolve()));
    void this.#ended.then(() => this.#onReady());
    this.ready = this.#nextReady();
    if (this.#child.pid === undefined) return;

    this.#stream(1).on("data", (chunk: Buffer) => this.#read(chunk));
    this.#stream(2).on("data", (chunk: Buffer) => this.#errors.append(chunk));
    this.#child.once("exit", () => this.#closeLifeline());
    if (gateway) serveGateway(this.#child, gateway, () => this.#closeLifeline());
    this.#stream(0).write(startScript(cgroup.hierarchyCount));
  }

  get isAlive(): boolean {
    return this.#shellPid !== undefined;
  }

  /** The host's pid of the running sandbox's first process. */
  get initPid(): number | undefined {
    return this.#initPid;
  }

  /** Also true if that cannot be told. */
  hasTerminals(): boolean {
    try {
      return readdirSync(`/proc/${this.#shellPid}/root/dev/pts`).some((name) => name !== "ptmx");
    } catch {
      return true;
    }
  }

  /** Our end of one of the next sandbox's pipes. */
  open(pipe: number, end: "read" | "write"): number {
    if (!this.isAlive) {
      const cause = this.#errors.bytes.toString().trim() || "its shell ended without a message";
      throw new Error(`The sandbox could not be set up: ${cause}`);
    }
    const flags = (end === "read" ? constants.O_RDONLY : constants.O_WRONLY) | constants.O_NONBLOCK;
    return openSync(`/proc/${this.#shellPid}/fd/${pipe}`, flags);
  }

  /** Resolves when the program has ended, or the spawner has. */
  run(argv: readonly string[]): Promise<void> {
    this.#isKilling = false;
    this.#stream(0).write(runScript(argv));
    return this.#nextReady();
  }

  /** Kills the sandbox's PID 1 and not bwrap, so that `run` still resolves only when no process is left. */
  killSandbox(): void {
    this.#isKilling = true;
    if (this.#initPid !== undefined) kill(this.#initPid);
  }

  async close(): Promise<void> {
    if (this.#child.pid !== undefined) this.#closeLifeline();
    await this.#ended;
    await this.cgroup.remove();
  }

  #closeLifeline(): void {
    this.#shellPid = this.#initPid = undefined;
    this.#stream(START_FDS.lifeline).destroy();
  }

  #nextReady(): Promise<void> {
    return new Promise((resolve) => (this.#onReady = resolve));
  }

  #read(chunk: Buffer): void {
    if (this.#stream(START_FDS.lifeline).destroyed) return;
    this.#unread += chunk.toString();
    const shell = READY_LINE.exec(this.#unread)?.[1];
    if (shell === undefined) {
      this.#initPid ??= Number(INIT_REPORT.exec(this.#unread)?.[1]) || undefined;
      if (this.#isKilling) this.killSandbox();
      return;
    }
    [this.#shellPid, this.#initPid, this.#unread] = [Number(shell), undefined, ""];
    this.#onReady();
  }

  #stream(fd: number): Duplex {
    const stream = this.#child.stdio.at(fd);
    if (!(stream instanceof Duplex)) throw new Error(`The spawner has no descriptor ${fd}`);
    // A stream that the spawner never reads ends in ECONNRESET. The real cause is on its stderr.
    return stream.listenerCount("error") > 0 ? stream : stream.on("error", () => {});
  }
}

function stdioOf(
  joinFds: readonly number[],
  inheritedFds: readonly number[],
  devNull: number,
  hasGateway: boolean,
): (number | IOType | "ipc")[] {
  return Array.from({ length: Math.max(IPC_FD, ...inheritedFds) + 1 }, (_, fd) => {
    if (fd < START_FDS.firstCgroup) return "pipe";
    if (hasGateway && fd === IPC_FD) return "ipc";
    return joinFds[fd - START_FDS.firstCgroup] ?? (inheritedFds.includes(fd) ? devNull : "ignore");
  });
}
