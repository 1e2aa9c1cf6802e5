import { readFile } from "node:fs/promises";
import { dirname, isAbsolute, join, posix, relative } from "node:path";
import {
  type Caps,
  type ImageSource,
  MAIN_SERVICE,
  MAX_SIDECARS,
  type TaskEnvironmentPlan,
  type TaskService,
  type TaskSidecar,
  capsSchema,
  serviceSchema,
} from "@evalfarm/protocol";
import { MIB, UserError } from "@evalfarm/util";
import { buildKitSyntaxIn } from "../buildkit-syntax.ts";
import type { TaskContext } from "../task-context.ts";
import { inTask } from "../task-folders.ts";
import { readComposeFile, readEnvFile, unsupported } from "./compose-file.ts";
import { type ComposeFile, type ComposeService, EMPTY_SERVICE } from "./compose-schema.ts";
import type { Variables } from "./interpolate.ts";
import { LOG_FOLDERS, ServiceMounts } from "./service-mounts.ts";

export const COMPOSE_FILE = "docker-compose.yaml";
/** Stands for the main service's image, in a file that asks for its name. */
const MAIN_IMAGE = "evalfarm-main";
/** Picks the settings that need no resolving. */
const SAME_SETTINGS = serviceSchema.omit({ depends_on: true, networks: true, mounts: true, tmpfs: true });

export interface ComposeRequest {
  /** The real paths of the task, and of its folder that has the Compose file. */
  task: string;
  folder: string;
  /** The environment as `task.toml` alone describes it. */
  base: Omit<TaskEnvironmentPlan, "source">;
  prebuiltImage: string | undefined;
  timeoutSeconds: number;
  sidecarCaps: Caps;
  context: TaskContext;
}

/** What Harbor gives a Compose file, with no path of the user's machine in it. */
function harborVariables({ base: { caps }, prebuiltImage }: ComposeRequest): Variables {
  const folders = Object.entries(LOG_FOLDERS).flatMap(([name, path]) =>
    ["HOST", "ENV"].map((side) => [`${side}_${name}_PATH`, path] as const),
  );
  return {
    ...Object.fromEntries(folders),
    CONTEXT_DIR: ".",
    MAIN_IMAGE_NAME: MAIN_IMAGE,
    PREBUILT_IMAGE_NAME: prebuiltImage ?? MAIN_IMAGE,
    CPUS: String(caps.cpus),
    MEMORY: `${Math.ceil(caps.memory / MIB)}M`,
  };
}

function requireStartOrder(services: Readonly<Record<string, ComposeService>>): void {
  const ordered = new Set<string>();
  const visit = (name: string, path: readonly string[]): void => {
    if (ordered.has(name)) return;
    if (path.includes(name)) throw new UserError(`has a cycle in depends_on: ${[...path, name].join(", ")}.`);
    const service = Object.hasOwn(services, name) ? services[name] : undefined;
    if (!service) throw new UserError(`has no service "${name}", which "${path.at(-1)}" depends on.`);
    for (const next of Object.keys(service.depends_on)) visit(next, [...path, name]);
    ordered.add(name);
  };
  for (const name of Object.keys(services)) visit(name, []);
}

function networksOf(name: string, service: ComposeService, file: ComposeFile): TaskService["networks"] {
  const { network_mode: mode, networks, hostname, container_name } = service;
  const names = [name, hostname ?? [], container_name ?? []].flat();
  if (mode === "none") return {};
  // Docker's own bridge is apart from every network of the file.
  if (mode === "bridge") return { ":bridge": names };
  if (mode !== undefined) unsupported(`\`services.${name}.network_mode: ${mode}\``);
  const joined = Object.keys(networks).length > 0 ? Object.keys(networks) : ["default"];
  const missing = joined.find((network) => network !== "default" && !Object.hasOwn(file.networks, network));
  if (missing) {
    throw new UserError(`does not declare the network "${missing}". Add it to the top-level networks.`);
  }
  return Object.fromEntries(
    joined.map((network) => [network, [...new Set([...names, ...(networks[network]?.aliases ?? [])])]]),
  );
}

class ComposeResolver {
  readonly #request: ComposeRequest;
  readonly #file: ComposeFile;
  readonly #variables: Variables;
  readonly #mounts: ServiceMounts;

  constructor(request: ComposeRequest, file: ComposeFile, variables: Variables) {
    this.#request = request;
    this.#file = file;
    this.#variables = variables;
    this.#mounts = new ServiceMounts(request.folder, file, request.context);
  }

  async resolve(): Promise<TaskEnvironmentPlan> {
    const { base, sidecarCaps, timeoutSeconds } = this.#request;
    const { [MAIN_SERVICE]: own = EMPTY_SERVICE, ...others } = this.#file.services;
    if (Object.keys(others).length > MAX_SIDECARS) unsupported(`over ${MAX_SIDECARS} sidecars`);
    requireStartOrder({ [MAIN_SERVICE]: own, ...others });

    const source = await this.#mainImage(own);
    const isMainImage = (name: string): boolean => name === MAIN_IMAGE || name === own.image;
    const sidecars: TaskSidecar[] = [];
    for (const [name, service] of Object.entries(others)) {
      const { image } = service;
      // A service may run the image that another one builds.
      const build =
        service.build ??
        Object.values(others).find((each) => image && each.image === image && each.build)?.build;
      const named = image === undefined ? undefined : isMainImage(image) ? source : { image };
      const from = build ? await this.#build(build) : named;
      if (!from) throw new UserError(`gives the service "${name}" neither an image nor a build.`);
      sidecars.push({ name, source: from, ...(await this.#container(name, service, sidecarCaps)) });
    }

    const main = await this.#container(MAIN_SERVICE, own, base.caps);
    const offline = Object.keys(main.service.networks).every((name) => this.#file.networks[name]?.internal);
    const { volumes } = this.#mounts;
    return {
      ...base,
      source,
      caps: main.caps,
      env: { ...main.env, ...base.env },
      workdir: base.workdir ?? main.workdir,
      network: offline ? [] : base.network,
      compose: { main: main.service, sidecars, volumes, offline, timeout_seconds: timeoutSeconds },
    };
  }

  /** Undefined if it is missing. */
  #find(written: string): string | undefined {
    const { task, folder } = this.#request;
    const inside = relative(task, join(folder, written));
    if (isAbsolute(written) || /^~|:\/\/|^git@/.test(written) || /^\.\.(?:\/|$)/.test(inside)) {
      unsupported(`${written}, outside the task`);
    }
    return inTask(task, inside);
  }

  #require(written: string): string {
    const path = this.#find(written);
    if (!path) throw new UserError(`names ${written}, which is missing.`);
    return path;
  }

  /** A variable with no value is passed on if it is known, and otherwise left unset. */
  #values(written: ComposeService["environment"]): Record<string, string> {
    const known = new Map(Object.entries(this.#variables));
    const entries = Object.entries(written).map(([name, value]) => [name, value ?? known.get(name)]);
    return Object.fromEntries(entries.filter(([, value]) => value !== undefined)) as Record<string, string>;
  }

  async #mainImage({ image, build }: ComposeService): Promise<ImageSource> {
    const { prebuiltImage } = this.#request;
    const named = image === MAIN_IMAGE ? undefined : image;
    if (prebuiltImage) return { image: (!build && named) || prebuiltImage };
    if (!build && named && !this.#find("Dockerfile")) return { image: named };
    return this.#build(build ?? { context: ".", dockerfile: "Dockerfile", args: {} });
  }

  async #build(build: NonNullable<ComposeService["build"]>): Promise<ImageSource> {
    const { context, timeoutSeconds: timeout_seconds } = this.#request;
    const folder = this.#require(build.context);
    const dockerfile = posix.normalize(build.dockerfile);
    if (/^(?:\.\.)?\//.test(dockerfile)) unsupported(`the Dockerfile ${dockerfile}, outside its context`);
    const buildKit = buildKitSyntaxIn(await readFile(this.#require(join(build.context, dockerfile)), "utf8"));
    if (buildKit) unsupported(buildKit);
    const [args, target] = [this.#values(build.args), build.target];
    return {
      build: {
        context: await context.addContext(folder, dockerfile),
        dockerfile,
        args,
        target,
        timeout_seconds,
      },
    };
  }

  async #container(
    name: string,
    service: ComposeService,
    defaults: Caps,
  ): Promise<Omit<TaskSidecar, "name" | "source">> {
    if (service.privileged) unsupported(`\`services.${name}.privileged\``);
    const env: Record<string, string> = {};
    for (const { path, required } of service.env_file) {
      const found = required ? this.#require(path) : this.#find(path);
      if (found) Object.assign(env, await readEnvFile(found, this.#variables));
    }
    const { cpus = service.cpus ?? defaults.cpus, memory = service.mem_limit ?? defaults.memory } =
      service.deploy?.resources.limits ?? {};
    const caps = { ...defaults, cpus, memory, ...this.#request.context.caps };
    if (!capsSchema.safeParse(caps).success) unsupported(`under 16 MB or 0.01 CPUs for "${name}"`);
    const conditions = Object.entries(service.depends_on).map(
      ([on, { condition }]) => [on, condition] as const,
    );
    return {
      caps,
      env: { ...env, ...this.#values(service.environment) },
      workdir: service.working_dir ?? null,
      service: {
        ...SAME_SETTINGS.parse(service),
        depends_on: Object.fromEntries(conditions),
        networks: networksOf(name, service, this.#file),
        ...(await this.#mounts.of(name, service)),
      },
    };
  }
}

/**
 * Extends an environment by its Compose file, which reads only the config's, the task's and Harbor's variables.
 * @throws UserError for a file that is not valid, or asks for something that is not supported.
 */
export async function resolveCompose(request: ComposeRequest): Promise<TaskEnvironmentPlan> {
  const { task, folder, base, context } = request;
  const find = (file: string): string | undefined => inTask(task, relative(task, folder), file);
  // Tasks that were converted from Terminal-Bench 1 pass TEST_DIR on.
  const given = { TEST_DIR: "/tests", ...base.env, ...context.env, ...harborVariables(request) };
  try {
    const dotEnv = find(".env");
    const variables = { ...(dotEnv && (await readEnvFile(dotEnv, given))), ...given };
    const file = await readComposeFile(find(COMPOSE_FILE) ?? join(folder, COMPOSE_FILE), variables);
    return await new ComposeResolver(request, file, variables).resolve();
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    const name = relative(dirname(task), join(folder, COMPOSE_FILE));
    throw new UserError(`${name}${/^[a-z]/.test(error.message) ? "" : ":"} ${error.message}`, {
      cause: error,
    });
  }
}
