import type { JobOf, ReadyAgentSpec, Task } from "@evalfarm/protocol";
import {
  NoRoomError,
  type Snapshot,
  TASK_PATHS,
  type TaskCommand,
  UnsupportedError,
} from "@evalfarm/sandbox";
import { UserError, messageOf } from "@evalfarm/util";
import { ImageUnavailableError } from "../../images.ts";
import type { JobContext } from "../../jobs/command.ts";
import { CallFault } from "../../jobs/metering.ts";
import { installFromNpm, installFromPypi } from "./install.ts";
import { type Platform, inTaskImage, platformOf } from "./platform.ts";
import { PROGRAM, RECIPES } from "./recipes.ts";
import { RegistryReader, isStable } from "./registry.ts";

interface TrialParts {
  job: JobOf<"task">;
  task: Task;
  context: JobContext;
}

/**
 * Arguments: the workspace, the usual name of the agent's settings folder, the variable that names it, and the command.
 * The agent writes to that folder, so it gets a copy, outside the task's working folder.
 */
const WITH_HOME = `home=${TASK_PATHS.agentLogs}/home-$$
mkdir -p "$home" && cp -R "$1/." "$home" || exit
[ ! -d "$1/$2" ] || cp -R "$1/$2/." "$home" || exit
export $3="$home"; shift 3
exec "$@"`;

/**
 * The exact version that an agent's `version` stands for now.
 * @throws UserError if there is none, or the agent cannot use its upstream.
 */
export function pinAgent(
  { name, version, upstream }: ReadyAgentSpec,
  job: JobOf<"prepare">,
  context: JobContext,
): Promise<string> {
  const { source, apis } = RECIPES[name];
  const { api } = context.gateway.endpointOf(upstream);
  if (!apis.includes(api)) {
    throw new UserError(
      `${name} needs an upstream with the ${apis.join(" or ")} API, and "${upstream}" has the ${api} API.`,
    );
  }
  return RegistryReader.use(source.registry, job, context, async (registry) => {
    let found: string | undefined;
    if (source.registry === "npm") {
      const { "dist-tags": tags, versions } = await registry.packument(source.name);
      found = Object.keys(versions).find((each) => each === version || each === tags[version]);
    } else {
      const wheels = await registry.wheels(source.name);
      found = wheels.find((each) =>
        version === "latest" ? isStable(each) : each.version === version,
      )?.version;
    }
    if (found !== undefined) return found;
    throw new UserError(
      `The ${source.registry} registry has no version "${version}" of ${source.name}. Give an exact version, or "latest".`,
    );
  });
}

function install(
  { name, version }: ReadyAgentSpec,
  platform: Platform,
  parts: TrialParts,
): Promise<Snapshot> {
  const { job, context } = parts;
  const { source } = RECIPES[name];
  const { cpu, libc, python } = platform;
  if (source.registry === "pypi" && (python ?? 0) < source.minPython) {
    const has = python === null ? "none" : `3.${python}`;
    throw new UserError(
      `it needs python3, 3.${source.minPython} or later, in the task's image, which has ${has}`,
    );
  }
  // What a run's own image has installed is trusted by no other run.
  const variety =
    source.registry === "npm" ? source.build(version, platform) : [job.key.run, cpu, libc, python];
  return context.agents.get(JSON.stringify([name, version, variety]), (store) =>
    RegistryReader.use(source.registry, job, context, (registry) => {
      const installation = { registry, version, platform, store };
      if (source.registry === "npm") return installFromNpm(source, installation);
      return inTaskImage(parts, registry.session, (place) => installFromPypi(source, installation, place));
    }),
  );
}

/** Installs an agent for the task's image unless this worker has, and returns its mount and its command. */
export async function readyAgent(
  agent: ReadyAgentSpec,
  workspace: string,
  parts: TrialParts,
): Promise<Pick<TaskCommand, "command" | "env"> & { mounts: Record<string, Snapshot> }> {
  const recipe = RECIPES[agent.name];
  try {
    const platform = await inTaskImage(parts, undefined, platformOf);
    const program = await install(agent, platform, parts);
    const endpoint = parts.context.gateway.endpointOf(agent.upstream);
    const { command, env } = recipe.launch({ platform, ...endpoint, ...agent });
    return {
      mounts: { [PROGRAM]: program },
      command: [
        "/bin/sh",
        "-c",
        WITH_HOME,
        "sh",
        workspace,
        recipe.homeName,
        recipe.homeVariable,
        ...command,
      ],
      env,
    };
  } catch (error) {
    const meaningful = [CallFault, ImageUnavailableError, NoRoomError, UnsupportedError];
    if (meaningful.some((kind) => error instanceof kind)) throw error;
    const message = `${agent.name} ${agent.version} could not be installed: ${messageOf(error)}`;
    // Another try would meet the same refusal.
    throw error instanceof UserError
      ? new CallFault({ message, outcome: "error" }, null)
      : new Error(message, { cause: error });
  }
}
