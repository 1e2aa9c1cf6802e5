import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, copyFileSync, existsSync } from "node:fs";
import { join } from "node:path";
import type { DriverChoice } from "@evalfarm/protocol";
import type { ExecResult } from "@evalfarm/sandbox";
import { MIB } from "@evalfarm/util";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { newFolder, removeFolders } from "./folders.ts";
import type { Files, TestRequest } from "./job.ts";
import type { Calls } from "./owner-program.ts";

export const IS_ROOT = process.getuid!() === 0;
const NOBODY = 65_534;

export interface OwnerOptions {
  env?: Record<string, string | undefined>;
  /** Where the tests run as root, runs as `nobody`. */
  nonRoot?: boolean;
  /** A command to run it under. */
  under?: string[];
  /** An open file for it to inherit as descriptor 40. */
  inherit?: number;
}

let program: string;

/** Call once in each test file that starts owners. */
export function buildOwnerProgram() {
  beforeAll(() => {
    program = join(newFolder(), "owner.mjs");
    execFileSync("bash", ["scripts/build.sh", join(import.meta.dirname, "owner-program.ts"), program]);
    chmodSync(program, 0o644);
  });
  afterAll(removeFolders);
}

function withText<Result extends ExecResult>(result: Result) {
  return { ...result, stdout: result.stdout.toString(), stderr: result.stderr.toString() };
}

function stdoutOf(result: { stdout: string }) {
  expect(result).toMatchObject({ ending: "exited", exitCode: 0, stderr: "" });
  return result.stdout;
}

/** A process that owns sandboxes. */
export class OwnerProcess {
  readonly process: ChildProcess;
  /** Its `TMPDIR`. */
  readonly temp: string;
  readonly isInCluster: boolean;
  readonly #waiting = new Map<number, { resolve(value: never): void; reject(error: Error): void }>();
  #calls = 0;

  constructor({ env, nonRoot, under = [], inherit }: OwnerOptions = {}) {
    this.temp = env?.TMPDIR ?? newFolder(0o1777);
    this.isInCluster = env?.KUBERNETES_SERVICE_HOST !== undefined;
    const drops = nonRoot && IS_ROOT;
    const [command, ...args] = [...under, drops ? reachableNode() : process.execPath, program];
    this.process = spawn(command, args, {
      env: {
        PATH: drops ? "/usr/local/bin:/usr/bin:/bin" : process.env.PATH,
        HOME: drops ? "/nonexistent" : process.env.HOME,
        TMPDIR: this.temp,
        DOCKER_HOST: `unix://${this.temp}/no-engine.sock`,
        HOST_SECRET: "only-the-host-knows",
        ...env,
      },
      cwd: "/",
      detached: true,
      serialization: "advanced",
      stdio: [
        "ignore",
        "inherit",
        "inherit",
        "ipc",
        ...Array<"ignore">(36).fill("ignore"),
        inherit ?? "ignore",
      ],
      ...(drops && { uid: NOBODY, gid: NOBODY }),
    });
    this.process.on("message", ({ id, value, error }: { id: number; value: never; error?: Error }) => {
      if (error) this.#waiting.get(id)!.reject(Object.assign(new Error(), error));
      else this.#waiting.get(id)!.resolve(value);
    });
    this.process.on("exit", () => this.#waiting.forEach((call) => call.reject(new Error("The owner ended"))));
  }

  call<Name extends keyof Calls>(name: Name, ...args: Parameters<Calls[Name]>) {
    const id = (this.#calls += 1);
    this.process.send({ id, name, args });
    return new Promise<Awaited<ReturnType<Calls[Name]>>>((resolve, reject) =>
      this.#waiting.set(id, { resolve, reject }),
    );
  }

  /** The result, with both streams as text. */
  async run(job: TestRequest) {
    return withText(await this.call("run", job));
  }

  /** The stdout of a command that must succeed. */
  async output(job: TestRequest) {
    return stdoutOf(await this.run(job));
  }

  /** Starts an environment for the length of the test. */
  async start(spec: Partial<TestRequest> = {}, isAbortable = false) {
    const id = await this.call("start", spec, isAbortable);
    const exec = async (job: TestRequest) => withText(await this.call("exec", id, job));
    const stop = () => this.call("stop", id);
    onTestFinished(() => (this.process.connected && !this.process.killed ? stop() : undefined));
    return {
      exec,
      output: async (job: TestRequest) => stdoutOf(await exec(job)),
      copyIn: (folder: string, files: Files) => this.call("copyIn", id, folder, files),
      copyOut: (folder: string, maxBytes = 16 * MIB) => this.call("copyOut", id, folder, maxBytes),
      stop,
    };
  }

  /** Also shows that nothing keeps the process alive after `close`. */
  async stop() {
    if (!this.process.connected || this.process.killed) return;
    const exited = once(this.process, "exit");
    const killTimer = setTimeout(() => this.process.kill("SIGKILL"), 60_000);
    await this.call("close");
    this.process.disconnect();
    expect(await exited).toEqual([0, null]);
    clearTimeout(killTimer);
  }

  async kill() {
    this.process.kill("SIGKILL");
    await once(this.process, "exit");
  }
}

/** An owner for the length of one test. */
export function newOwner(options?: OwnerOptions) {
  const owner = new OwnerProcess(options);
  onTestFinished(() => owner.stop());
  return owner;
}

export async function openOwner(driver: DriverChoice, image: string, options?: OwnerOptions) {
  const owner = newOwner(options);
  await owner.call("open", driver);
  await owner.call("pin", image);
  return owner;
}

/** This Node may lie in root's home folder. */
function reachableNode() {
  if (process.execPath.startsWith("/usr/")) return process.execPath;
  const copy = `${program}.node-binary`;
  if (!existsSync(copy)) copyFileSync(process.execPath, copy);
  return copy;
}
