import type { Duplex } from "node:stream";
import { formatBytes } from "@evalfarm/util";
import type Docker from "dockerode";
import { abortable, periodically } from "../../async.ts";
import { SIGKILL_EXIT_CODE } from "../../driver.ts";
import { HOSTNAME } from "../../system.ts";
import { EnvironmentLost, type TaskEnvironmentSpec } from "../../task-environment.ts";
import { resourcesOf, withSeccomp } from "../container-spec.ts";
import type { Engine } from "../engine.ts";
import type { EngineResources } from "../resources.ts";
import { attach, hijack } from "../streams.ts";
import { diskMeter } from "./disk-use.ts";

/** Docker can cap a root file system's size only on XFS, so its size is measured this often instead. */
const DISK_CHECK_MS = 10_000;

/** The task's container lacks this default capability. A verifier that has it is closed to the container's processes. */
export const VERIFIER_CAPABILITY = "MKNOD";

const ROOT = /^(?:|root|0)(?::(?:root|0))?$/;

export interface TaskContainerPlan {
  engine: Engine;
  resources: EngineResources;
  spec: TaskEnvironmentSpec;
  imageId: string;
  /** The read-only mounts. */
  mounts: Docker.HostConfig;
  /** The container whose network it shares. Null for a loopback interface of its own. */
  networkOf: string | null;
  signal: AbortSignal;
  /** Makes the container one of a Compose file's services. */
  adapt?: (spec: Docker.ContainerCreateOptions) => Docker.ContainerCreateOptions;
  /** Shared by containers that are lost together. */
  lost?: AbortController;
}

/** A script to run with `/bin/sh`. */
export interface Script {
  text: string;
  args: readonly string[];
  user: string | null;
  env?: Readonly<Record<string, string>>;
  stdin?: string | undefined;
}

export interface RunningScript {
  /** Its multiplexed output. */
  stream: Duplex;
  isRoot: boolean;
  /** Its exit status once the stream has ended. This comes from the engine, so unlike its output no process can forge it. */
  status(): Promise<number | null>;
}

function variableList(env: Readonly<Record<string, string>>): string[] {
  return Object.entries(env).map((pair) => pair.join("="));
}

export function commandOf({ text, args }: Pick<Script, "text" | "args">): string[] {
  return ["/bin/sh", "-c", text, "sh", ...args];
}

function hostConfigOf({ engine, spec }: TaskContainerPlan): Docker.HostConfig {
  return {
    ...resourcesOf(spec.caps, engine),
    Runtime: spec.runtime ?? undefined,
    SecurityOpt: withSeccomp(engine, []),
    Ulimits: [{ Name: "core", Soft: 0, Hard: 0 }],
    LogConfig: { Type: "none", Config: {} },
  };
}

/** One of a task's containers, and the engine calls on it. */
export class TaskContainer {
  readonly plan: TaskContainerPlan;
  readonly api: Docker.Container;
  readonly workdir: string;
  /** The image's `USER`. */
  readonly user: string;
  readonly hasEntrypoint: boolean;
  readonly setsHome: boolean;
  /** Shell commands that root must run before the first script. */
  setUp: string | null = null;
  /** Whether a command has run, so that the container worked until then. */
  hasRunCommand = false;
  readonly #lost: AbortController;
  readonly #measureDisk: () => Promise<number>;
  readonly #companions: string[] = [];
  readonly #diskCheck = periodically(
    DISK_CHECK_MS,
    () => this.#checkDisk(),
    () => {},
  );
  #scripts = 0;
  #hasRunScript = false;

  private constructor(plan: TaskContainerPlan, { Id, Config }: Docker.ContainerInspectInfo) {
    this.plan = plan;
    this.#lost = plan.lost ?? new AbortController();
    this.api = plan.engine.streams.getContainer(Id);
    this.#measureDisk = diskMeter(plan.engine.streams, this.api);
    this.workdir = Config.WorkingDir || "/";
    this.user = Config.User;
    this.hasEntrypoint = [Config.Entrypoint].flat().some(Boolean);
    this.setsHome = Config.Env?.some((variable) => variable.startsWith("HOME=")) ?? false;
  }

  static async create(plan: TaskContainerPlan): Promise<TaskContainer> {
    const { engine, resources, spec, imageId, mounts, networkOf } = plan;
    const options: Docker.ContainerCreateOptions = {
      Image: imageId,
      Entrypoint: spec.isBare ? [""] : undefined,
      Cmd: ["sh", "-c", "exec sleep infinity"],
      Env: variableList(spec.env),
      WorkingDir: spec.workdir ?? undefined,
      Healthcheck: { Test: ["NONE"] },
      NetworkDisabled: networkOf === null,
      Hostname: networkOf === null ? HOSTNAME : undefined,
      HostConfig: {
        ...hostConfigOf(plan),
        ...mounts,
        NetworkMode: networkOf === null ? "none" : `container:${networkOf}`,
        CapDrop: [VERIFIER_CAPABILITY],
      },
    };
    const id = await resources.createContainer("sandbox", plan.adapt?.(options) ?? options);
    const inspected = await engine.api
      .getContainer(id)
      .inspect()
      .catch(async (error: unknown) => {
        await resources.removeContainer(id).catch(() => {});
        throw error;
      });
    return new TaskContainer(plan, inspected);
  }

  /** A new name for a script's logs. */
  nextLogName(): string {
    return `command-${(this.#scripts += 1)}`;
  }

  isRoot(user: string | null): boolean {
    return ROOT.test(user ?? this.user);
  }

  async exec(script: Script): Promise<RunningScript> {
    const { engine, signal } = this.plan;
    const { id } = await this.api.exec({
      Cmd: commandOf(script),
      User: script.user ?? undefined,
      Env: variableList(script.env ?? {}),
      AttachStdin: script.stdin !== undefined,
      AttachStdout: true,
      AttachStderr: true,
    });
    const stream = await hijack(engine.streams, {
      path: `/exec/${id}/start`,
      body: "{}",
      abortSignal: signal,
    });
    this.#hasRunScript = true;
    if (script.stdin !== undefined) stream.end(script.stdin);
    const status = async (): Promise<number | null> => (await engine.api.getExec(id).inspect()).ExitCode;
    return { stream, isRoot: this.isRoot(script.user), status };
  }

  /** Starts a script as root in a second container, from the untouched image, that shares this one's processes and network. */
  async execBeside(script: Omit<Script, "user">): Promise<RunningScript> {
    const { engine, resources, spec, imageId, networkOf, signal } = this.plan;
    const id = await resources.createContainer("verifier", {
      Image: imageId,
      Entrypoint: commandOf(script),
      User: "0",
      Env: variableList({ ...spec.env, ...script.env }),
      Healthcheck: { Test: ["NONE"] },
      HostConfig: {
        ...hostConfigOf(this.plan),
        PidMode: `container:${this.api.id}`,
        NetworkMode: `container:${networkOf ?? this.api.id}`,
        CapAdd: [VERIFIER_CAPABILITY],
      },
    });
    this.#companions.push(id);
    const stream = await attach(engine.streams, id, ["stdout", "stderr"], signal);
    const companion = engine.api.getContainer(id);
    await companion.start().catch((error: unknown) => {
      stream.destroy();
      throw error;
    });
    const status = async (): Promise<number> =>
      ((await companion.wait()) as { StatusCode: number }).StatusCode;
    return { stream, isRoot: true, status };
  }

  /** Rejects as soon as the run is aborted or the container is lost. If `work` fails, says whether the container is why. */
  async guard<Result>(work: Promise<Result>): Promise<Result> {
    try {
      return await abortable(abortable(work, this.#lost.signal), this.plan.signal);
    } catch (error) {
      if (!this.plan.signal.aborted && !this.#lost.signal.aborted) await this.requireRunning();
      throw error;
    }
  }

  async requireRunning(): Promise<void> {
    const { Running, OOMKilled, ExitCode, Error: problem } = (await this.api.inspect()).State;
    if (Running) return;
    const { memory } = this.plan.spec.caps;
    if (OOMKilled) {
      throw new EnvironmentLost("out_of_memory", `used more than ${formatBytes(memory)} (memory)`);
    }
    if (problem) throw new Error(`The engine could not start the task's environment: ${problem.trim()}`);
    // No process inside can kill pid 1 with that signal.
    if (ExitCode === SIGKILL_EXIT_CODE) throw new Error("The task's environment was killed from outside");
    const ending = `the environment's main process exited with code ${ExitCode}`;
    throw this.#hasRunScript
      ? new EnvironmentLost("crashed", ending)
      : new Error(`Before any command ran, ${ending}`);
  }

  lose(reason: unknown): void {
    this.#lost.abort(reason);
  }

  /** A removal that fails is retried at the next lease renewal. */
  async remove(): Promise<void> {
    void this.#diskCheck.stop();
    for (const id of [...this.#companions, this.api.id]) {
      await this.plan.resources.removeContainer(id).catch(() => {});
    }
  }

  async #checkDisk(): Promise<void> {
    const { disk } = this.plan.spec.caps;
    if ((await this.#measureDisk()) > disk) {
      this.lose(new EnvironmentLost("output_too_large", `wrote more than ${formatBytes(disk)} (disk)`));
    }
  }
}
