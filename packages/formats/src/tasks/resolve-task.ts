import { readFile } from "node:fs/promises";
import { join, posix } from "node:path";
import {
  type Caps,
  DEFAULT_CAPS,
  type Hash,
  type ImageSource,
  MAIN_SERVICE,
  type Task,
  type TaskEnvironmentPlan,
  type TaskNetwork,
  type TaskPhase,
  type TaskStep,
} from "@evalfarm/protocol";
import { GIB, MIB, UserError } from "@evalfarm/util";
import { buildKitSyntaxIn } from "./buildkit-syntax.ts";
import { COMPOSE_FILE, resolveCompose } from "./compose/resolve-compose.ts";
import type { TaskContext } from "./task-context.ts";
import { type TaskFolder, inTask } from "./task-folders.ts";
import { type EnvironmentTable, type PhaseTable, type StepTable, stepTableSchema } from "./task-toml.ts";

/** Tasks compile and install more than apps do. */
const DEFAULT_TASK_CAPS: Caps = { ...DEFAULT_CAPS, pids: 4096, disk: 10 * GIB };
const DEFAULT_SECONDS = { agent: 3600, verifier: 600 };
const VARIABLE = /^\$\{([^}:]+)(?::-(.*))?\}$/s;

function networkOf({ network_mode, allowed_hosts = [] }: PhaseTable): TaskNetwork | undefined {
  if (network_mode === "allowlist") {
    return allowed_hosts.map((host) => host.trim().toLowerCase().replace(/\.$/, ""));
  }
  return network_mode === "no-network" ? [] : network_mode;
}

/** Applies Harbor's defaults to one task, and stores its folders. */
class TaskResolver {
  readonly #folder: TaskFolder;
  readonly #context: TaskContext;

  constructor(folder: TaskFolder, context: TaskContext) {
    this.#folder = folder;
    this.#context = context;
  }

  async resolve(): Promise<Task> {
    const { settings, instructions } = this.#folder;
    const environment = (await this.#composed(
      "environment",
      settings.environment,
      settings.environment.docker_image,
    )) ?? { ...this.#settings(settings.environment), ...(await this.#mainImage()) };
    const steps: TaskStep[] = [];
    for (const [index, instruction] of instructions.entries()) {
      steps.push(await this.#step(settings.steps[index], instruction, environment));
    }
    return { environment, steps, reward_strategy: settings.multi_step_reward_strategy };
  }

  #refuse(problem: string): never {
    throw new UserError(`The task "${this.#folder.item.id}" ${problem}`);
  }

  #unsupported(what: string): never {
    return this.#refuse(
      `asks for ${what}, which evalfarm does not support. Leave it out with exclude_cases or --case.`,
    );
  }

  #find(...parts: string[]): string | undefined {
    return inTask(this.#folder.path, ...parts);
  }

  #variables(written: Readonly<Record<string, string>>): Record<string, string> {
    const { env } = this.#context;
    const resolved = Object.entries(written).map(([key, value]) => {
      const [, name, fallback] = VARIABLE.exec(value) ?? [];
      if (name === undefined) return [key, value] as const;
      const given = Object.hasOwn(env, name) ? env[name] : fallback;
      const problem = `reads the variable ${name}, and a task gets none of yours. To give it a value, set it in [sandbox.env].`;
      return [key, given ?? this.#refuse(problem)] as const;
    });
    return Object.fromEntries(resolved);
  }

  /** Undefined if the table names no image and the folder has no Dockerfile. */
  async #image(table: EnvironmentTable | undefined, folder: string): Promise<ImageSource | undefined> {
    if (table?.docker_image) return { image: table.docker_image };
    const context = this.#find(folder, "Dockerfile") && this.#find(folder);
    if (!context) return undefined;
    const buildKit = buildKitSyntaxIn(await readFile(join(context, "Dockerfile"), "utf8"));
    if (buildKit) this.#unsupported(buildKit);
    const { build_timeout_sec: timeout_seconds } = table ?? this.#folder.settings.environment;
    return {
      build: {
        context: await this.#context.addContext(context, "Dockerfile"),
        dockerfile: "Dockerfile",
        timeout_seconds,
      },
    };
  }

  async #mainImage(): Promise<Pick<TaskEnvironmentPlan, "source" | "files">> {
    const source =
      (await this.#image(this.#folder.settings.environment, "environment")) ??
      this.#refuse("has neither environment/Dockerfile nor docker_image in [environment]. Add one.");
    // Beside a prebuilt image, a folder with no Dockerfile holds files for the working folder.
    const loose = !this.#find("environment", "Dockerfile") && this.#find("environment");
    return { source, files: loose ? await this.#context.addFolders([loose]) : null };
  }

  /** Undefined if the folder has no Compose file. */
  async #composed(
    name: string,
    table: EnvironmentTable,
    prebuiltImage: string | undefined,
  ): Promise<TaskEnvironmentPlan | undefined> {
    const folder = this.#find(name, COMPOSE_FILE) && this.#find(name);
    if (!folder) return undefined;
    return resolveCompose({
      task: this.#folder.path,
      folder,
      base: { ...this.#settings(table), files: null },
      prebuiltImage,
      timeoutSeconds: table.build_timeout_sec,
      sidecarCaps: DEFAULT_TASK_CAPS,
      context: this.#context,
    });
  }

  #settings(table: EnvironmentTable): Omit<TaskEnvironmentPlan, "source" | "files"> {
    const { os, gpus, tpu, mcp_servers, skills_dir, memory_mb, storage_mb, allow_internet } = table;
    if (os.toLowerCase() !== "linux") this.#unsupported(`os = "${os}"`);
    const unsupported = Object.entries({ gpus, tpu, mcp_servers: mcp_servers.length, skills_dir }).find(
      ([, asked]) => asked,
    );
    if (unsupported) this.#unsupported(`\`${unsupported[0]}\``);
    const {
      cpus = DEFAULT_TASK_CAPS.cpus,
      memory = memory_mb ? memory_mb * MIB : DEFAULT_TASK_CAPS.memory,
      storage: disk = storage_mb ? storage_mb * MIB : DEFAULT_TASK_CAPS.disk,
    } = table;
    return {
      caps: { ...DEFAULT_TASK_CAPS, cpus, memory, disk, ...this.#context.caps },
      env: this.#variables(table.env),
      workdir: table.workdir ?? null,
      network: networkOf(table) ?? (allow_internet === false ? [] : "public"),
      healthcheck: table.healthcheck ?? null,
    };
  }

  /** A step's setting overrides the task's, and that the environment's. */
  #phase(
    step: PhaseTable,
    task: PhaseTable,
    { network, compose }: TaskEnvironmentPlan,
    defaultSeconds: number,
  ): TaskPhase {
    return {
      timeout_seconds: step.timeout_sec ?? task.timeout_sec ?? defaultSeconds,
      user: step.user ?? task.user ?? null,
      network: compose?.offline ? [] : (networkOf(step) ?? networkOf(task) ?? network),
    };
  }

  /** Null if none of the folders has the script. */
  async #scripts(folders: readonly string[], script: string): Promise<Hash | null> {
    const path = folders.map((folder) => this.#find(folder, script)).findLast(Boolean);
    if (!path) return null;
    if (/^[^\n]*\r\n/.test(await readFile(path, "utf8"))) {
      this.#refuse(`has Windows line ends in ${path}, which no shell can run. Save it with LF line ends.`);
    }
    return this.#context.addFolders(
      folders.flatMap((folder) => this.#find(folder) ?? []),
      script,
    );
  }

  /** The verifier's own environment if it asks for one, and whether that environment's image has the tests. */
  async #separateEnvironment(
    { verifier: own }: StepTable,
    stepTests: string | undefined,
    main: TaskEnvironmentPlan,
  ): Promise<{ environment: TaskEnvironmentPlan | null; hasTests: boolean }> {
    const { verifier: shared, environment: mainTable } = this.#folder.settings;
    const modeOf = ({ environment_mode, environment }: typeof own): string | undefined =>
      environment_mode ?? (environment && "separate");
    if ((modeOf(own) ?? modeOf(shared)) !== "separate") return { environment: null, hasTests: false };
    const table = own.environment ?? shared.environment ?? mainTable;
    const definedIn = async (
      folder: string,
      named: EnvironmentTable | undefined,
    ): Promise<TaskEnvironmentPlan | undefined> => {
      const composed = await this.#composed(folder, table, named?.docker_image);
      const source = composed ? undefined : await this.#image(named, folder);
      return source ? { ...this.#settings(table), source, files: null } : composed;
    };
    const defined =
      (stepTests && (await definedIn(stepTests, own.environment))) ||
      (await definedIn("tests", shared.environment));
    return {
      environment: defined ?? { ...this.#settings(table), source: main.source, files: main.files },
      hasTests: Boolean(defined),
    };
  }

  async #step(
    table: StepTable | undefined,
    instruction: string,
    main: TaskEnvironmentPlan,
  ): Promise<TaskStep> {
    const { settings } = this.#folder;
    const step = table ?? stepTableSchema.parse({ name: "only" });
    const inStep = (folder: string): string[] => (table ? [join("steps", table.name, folder)] : []);
    const where = table ? ` for its step "${table.name}"` : "";

    const { environment, hasTests } = await this.#separateEnvironment(step, inStep("tests")[0], main);
    const tests = hasTests
      ? null
      : ((await this.#scripts(["tests", ...inStep("tests")], "test.sh")) ??
        this.#refuse(`has no tests/test.sh${where}. Add it.`));
    const solution =
      (await this.#scripts(inStep("solution"), "solve.sh")) ??
      (await this.#scripts(["solution"], "solve.sh"));
    if (!solution && this.#context.needsSolution === true) {
      this.#refuse(
        `has no solution/solve.sh${where} for the oracle to run. Add it, or leave the task out with exclude_cases or --case.`,
      );
    }
    const workdir = inStep("workdir").flatMap((folder) => this.#find(folder) ?? []);
    const [collect, artifacts] = [
      [...settings.verifier.collect, ...step.verifier.collect],
      [...settings.artifacts, ...step.artifacts],
    ];
    const sidecarOf = (service: string): string | undefined => {
      if (service === MAIN_SERVICE) return undefined;
      if (main.compose?.sidecars.some(({ name }) => name === service)) return service;
      return this.#refuse(`names the service "${service}", which environment/${COMPOSE_FILE} lacks.`);
    };

    const agent = this.#phase(step.agent, settings.agent, main, DEFAULT_SECONDS.agent);
    const { min_reward = {} } = step;
    return {
      name: table?.name ?? null,
      instruction,
      files: workdir.length > 0 ? await this.#context.addFolders(workdir) : null,
      healthcheck: step.healthcheck ?? null,
      agent: { ...agent, timeout_seconds: this.#context.agentTimeoutSeconds ?? agent.timeout_seconds },
      solution: solution
        ? { files: solution, env: this.#context.needsSolution ? this.#variables(settings.solution.env) : {} }
        : null,
      verifier: {
        ...this.#phase(step.verifier, settings.verifier, environment ?? main, DEFAULT_SECONDS.verifier),
        env: this.#variables({ ...settings.verifier.env, ...step.verifier.env }),
        tests,
        environment,
        collect: collect.map(({ command, timeout_sec, user = null, service }) => ({
          sidecar: sidecarOf(service),
          command,
          timeout_seconds: timeout_sec,
          user,
        })),
      },
      artifacts: artifacts.map(({ source, exclude, service }) => ({
        sidecar: sidecarOf(service),
        path: posix.normalize(source).replace(/(?<=.)\/$/, ""),
        exclude,
      })),
      min_rewards: typeof min_reward === "number" ? { reward: min_reward } : min_reward,
    };
  }
}

/** @throws UserError for a task that lacks a part, or asks for something that is not supported. */
export function resolveTask(folder: TaskFolder, context: TaskContext): Promise<Task> {
  return new TaskResolver(folder, context).resolve();
}
