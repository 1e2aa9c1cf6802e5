import { stat } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { type TaskContext, type TaskFolder, resolveTask } from "@evalfarm/formats";
import {
  type AgentSpec,
  BUILT_IN_AGENTS,
  type Case,
  type Config,
  type DriverChoice,
  registryNameSchema,
  type SandboxSettings,
  type Tree,
  type Variant,
  capsSchema,
  fillPlaceholders,
  taskProbeSchema,
  withContainers,
} from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import { hashFile, ignoreFileMatcher, overlaid, serialiseTree, takeSnapshot } from "@evalfarm/workspace";
import type { RunDraft } from "./draft.ts";
import { withoutDockerIgnored } from "./image-build.ts";
import { namedAgent } from "./named-agent.ts";
import { requireScript } from "./preflight.ts";

const MAX_EXPLAINED = 10;

/** Whether any of the user's files go into a task's environment. */
export function usesWorkspace({ tasks, agent, workspace }: Config): boolean {
  if (tasks === undefined || Array.isArray(agent)) return true;
  const name = typeof agent === "string" ? agent : agent?.name;
  return workspace !== undefined && !BUILT_IN_AGENTS.some((known) => known === name);
}

function agentOf({ config, workspace, paths }: RunDraft, { values }: Variant): AgentSpec {
  const { agent = "" } = config;
  if (Array.isArray(agent)) {
    requireScript("agent", agent, workspace, paths.workspace);
    // The command starts in the task's own folder, so a word that names a workspace file needs its full path.
    const files = new Set(
      workspace.flatMap(({ kind, path }) => (kind === "file" ? [path, `./${path}`] : [])),
    );
    return {
      kind: "command",
      command: agent.map((word) => (files.has(word) ? `{workspace}/${word}` : word)),
    };
  }
  const table = Object.entries(typeof agent === "string" ? { name: agent } : agent);
  return namedAgent(
    Object.fromEntries(table.map(([key, text]) => [key, fillPlaceholders([text], values)[0]])),
  );
}

export function agentsOf(draft: RunDraft, variants: readonly Variant[]): Record<string, AgentSpec> {
  if (draft.isAudit) {
    const probes = taskProbeSchema.options.map((probe) => [probe, { kind: "probe", probe }] as const);
    return { reference: { kind: "oracle" }, untouched: { kind: "nop" }, ...Object.fromEntries(probes) };
  }
  return Object.fromEntries(variants.map((variant) => [variant.name, agentOf(draft, variant)]));
}

function contextOf(
  { config, paths, uploads }: RunDraft,
  needsSolution: TaskContext["needsSolution"],
): TaskContext {
  const snapshot = async (folder: string): Promise<Tree> =>
    takeSnapshot(folder, { verbatim: true, omit: paths.output ? [paths.output] : [] });
  return {
    env: config.sandbox.env ?? {},
    caps: capsSchema.partial().parse(config.sandbox),
    agentTimeoutSeconds: config.timeout_seconds,
    needsSolution,
    addContext: async (folder, dockerfile) =>
      uploads.addSnapshot(folder, await withoutDockerIgnored(folder, await snapshot(folder), dockerfile)),
    async addFile(path) {
      const [{ size, mode }, hash] = await Promise.all([stat(path), hashFile(path)]);
      const executable = (mode & 0o100) !== 0;
      return uploads.addSnapshot(dirname(path), [
        { kind: "file", path: basename(path), size, executable, hash },
      ]);
    },
    async addFolders(folders, script) {
      let tree: Tree = [];
      for (const folder of folders) {
        const isIgnored = script ? ignoreFileMatcher(folder, ".harborignore") : (): boolean => false;
        const own = (await snapshot(folder)).filter(({ path }) => !isIgnored(path));
        uploads.addSnapshot(folder, own);
        tree = overlaid(tree, own);
      }
      const runnable = tree.map((entry) =>
        entry.path === script && entry.kind === "file" ? { ...entry, executable: true } : entry,
      );
      return uploads.addText(serialiseTree(runnable));
    },
  };
}

/** Gives each case its task, whose folders are added to the uploads. */
export async function withTasks(
  draft: RunDraft,
  cases: readonly Case[],
  agents: readonly AgentSpec[],
): Promise<Case[]> {
  const context = contextOf(draft, draft.isAudit ? "if_any" : agents.some(({ kind }) => kind === "oracle"));
  const folders = new Map<string, TaskFolder>(draft.tasks.map((folder) => [folder.item.id, folder]));
  const packed: Case[] = [];
  const refused = new Map<string, UserError>();
  for (const item of cases) {
    const folder = folders.get(item.id);
    if (!folder) continue;
    try {
      const task = await resolveTask(folder, context);
      packed.push({ ...item, task: draft.uploads.addText(JSON.stringify(task)) });
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
      refused.set(item.id, error);
    }
  }
  // All are named at once, so that a large benchmark needs one round of exclusions.
  if (refused.size > 0) {
    const reasons = [...refused.values()].slice(0, MAX_EXPLAINED).map(({ message }) => message);
    const all =
      refused.size > 1
        ? [`To leave out all ${refused.size}: exclude_cases = ${JSON.stringify([...refused.keys()])}`]
        : [];
    throw new UserError([...reasons, ...all].join("\n"));
  }
  return packed;
}

export function driverForTasks(choice: DriverChoice): DriverChoice {
  if (choice !== "bubblewrap") return withContainers(choice);
  throw new UserError(
    "Tasks need the Docker driver, since each runs as root in an image of its own. Remove the choice of bubblewrap.",
  );
}

/** A task's "public" network is every registry and every host that the operator names, unless the config chooses. */
export function sandboxForTasks(
  settings: SandboxSettings,
  { sandbox }: Config,
  agents: Readonly<Record<string, AgentSpec>>,
): SandboxSettings {
  const called = Object.values(agents).flatMap((agent) => (agent.kind === "ready" ? agent.upstream : []));
  return {
    ...settings,
    upstreams: [...new Set([...settings.upstreams, ...called])],
    root: true,
    packages: sandbox.packages ?? registryNameSchema.options,
    hosts: sandbox.hosts ?? "operator",
  };
}
