import type { Duplex } from "node:stream";
import { formatBytes } from "@evalfarm/util";
import type Docker from "dockerode";
import { periodically } from "../../async.ts";
import { SIGKILL_EXIT_CODE } from "../../driver.ts";
import { HOSTNAME } from "../../system.ts";
import { EnvironmentLost, type TaskEnvironmentSpec } from "../../task-environment.ts";
import {
  IDLE_COMMAND,
  type RunningScript,
  type Script,
  TaskContainer,
  VERIFIER_CAPABILITY,
  commandOf,
} from "../../task/container.ts";
import { resourcesOf, withSeccomp } from "../container-spec.ts";
import { type Engine, ignoreNotFound } from "../engine.ts";
import type { EngineResources } from "../resources.ts";
import { attach, hijack, readOutput } from "../streams.ts";
import { diskMeter } from "./disk-use.ts";

/** Docker can cap a root file system's size only on XFS, so its size is measured this often instead. */
const DISK_CHECK_MS = 10_000;

const CHANGE_KINDS = ["changed", "added", "removed"] as const;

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

function variableList(env: Readonly<Record<string, string>>): string[] {
  return Object.entries(env).map((pair) => pair.join("="));
}

function connectionOf(stream: Duplex): Pick<RunningScript, "read" | "disconnect"> {
  return { read: (listener) => readOutput(stream, listener), disconnect: (error) => stream.destroy(error) };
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

/** Files go in and out through the engine, so that they depend on no program in the environment. */
export class DockerTaskContainer extends TaskContainer {
  readonly plan: TaskContainerPlan;
  readonly api: Docker.Container;
  readonly workdir: string;
  readonly user: string;
  readonly hasEntrypoint: boolean;
  readonly setsHome: boolean;
  readonly #measureDisk: () => Promise<number>;
  readonly #companions: string[] = [];
  readonly #diskCheck = periodically(
    DISK_CHECK_MS,
    () => this.#checkDisk(),
    () => {},
  );
  #hasRunScript = false;

  private constructor(plan: TaskContainerPlan, { Id, Config }: Docker.ContainerInspectInfo) {
    super(plan.spec, plan.signal, plan.lost);
    this.plan = plan;
    this.api = plan.engine.streams.getContainer(Id);
    this.#measureDisk = diskMeter(plan.engine.streams, this.api);
    this.workdir = Config.WorkingDir || "/";
    this.user = Config.User;
    this.hasEntrypoint = [Config.Entrypoint].flat().some(Boolean);
    this.setsHome = Config.Env?.some((variable) => variable.startsWith("HOME=")) ?? false;
  }

  static async create(plan: TaskContainerPlan): Promise<DockerTaskContainer> {
    const { engine, resources, spec, imageId, mounts, networkOf } = plan;
    const options: Docker.ContainerCreateOptions = {
      Image: imageId,
      Entrypoint: spec.isBare ? [""] : undefined,
      Cmd: IDLE_COMMAND,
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
    return new DockerTaskContainer(plan, inspected);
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
    return { isRoot: this.isRoot(script.user), status, ...connectionOf(stream) };
  }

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
    return { isRoot: true, status, ...connectionOf(stream) };
  }

  async unpack(archive: NodeJS.ReadableStream): Promise<void> {
    await this.api.putArchive(archive, { path: "/" });
  }

  pack(path: string): Promise<NodeJS.ReadableStream | undefined> {
    return this.api.getArchive({ path }).catch(ignoreNotFound);
  }

  async changes(): ReturnType<TaskContainer["changes"]> {
    const changes = ((await this.api.changes()) ?? []) as { Path: string; Kind: 0 | 1 | 2 }[];
    return changes.map(({ Path, Kind }) => ({ path: Path, kind: CHANGE_KINDS[Kind] }));
  }

  async kill(): Promise<void> {
    await this.api.kill();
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
