import { basename, relative } from "node:path";
import { attemptRange } from "@evalfarm/decision";
import {
  type Case,
  type ClimbSpec,
  MAX_ITERATIONS,
  type RunSpec,
  searchSchema,
  type Config,
  proposeCommand,
  rulesSchema,
  type SandboxTable,
  type Tree,
} from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import { credentialsIn, hiddenPaths, takeSnapshot } from "@evalfarm/workspace";
import type { RunDraft } from "./draft.ts";
import { inheritanceFrom } from "./earlier-climb.ts";
import { ownFiles } from "./paths.ts";
import { requireEditable, requireScript } from "./preflight.ts";
import { type SettingsContext, sandboxSettings } from "./sandbox-settings.ts";
import { usesWorkspace } from "./tasks.ts";

const DEFAULT_PROPOSE_SECONDS = 900;

/** The snapshots of the `propose_context` folders, by their paths. */
export async function contextOf({ paths }: RunDraft): Promise<Map<string, Tree>> {
  const context = new Map<string, Tree>();
  for (const folder of paths.context) {
    if (paths.graders.includes(folder)) {
      throw new UserError(
        `${paths.config}: propose_context names the grader's folder, which a proposer may not see. Remove it.`,
      );
    }
    const isInTask = paths.caseFolders.some((task) => `${folder}/`.startsWith(`${task}/`));
    if (paths.tasks !== undefined && (isInTask || folder === paths.tasks)) {
      throw new UserError(
        `${paths.config}: propose_context names ${folder}, which is part of the tasks. A proposer may not see their tests or solutions. Remove it.`,
      );
    }
    if ([...context.keys()].some((other) => basename(other) === basename(folder))) {
      throw new UserError(
        `${paths.config}: two propose_context folders are named ${basename(folder)}. Rename one.`,
      );
    }
    context.set(folder, await takeSnapshot(folder, { omit: ownFiles(paths) }));
  }
  return context;
}

/**
 * The proposer's sandbox inherits the app's settings, except variables that contain credentials. The built-in proposer
 * runs none of the user's code, so it inherits only the runtime.
 */
function proposerTable({ propose, sandbox, propose_sandbox }: Config): SandboxTable {
  const { image, dockerfile, requirements, ...rest } = sandbox;
  const hasOwnImage = propose_sandbox.image ?? propose_sandbox.dockerfile ?? propose_sandbox.requirements;
  if (propose && !Array.isArray(propose)) {
    return { runtime: sandbox.runtime, ...propose_sandbox, upstreams: [propose.upstream] };
  }
  const hasNoCredential = ([name, value]: [string, string]): boolean =>
    credentialsIn("", `${name}=${value}`).length === 0;
  const env = Object.fromEntries(Object.entries(sandbox.env ?? {}).filter(hasNoCredential));
  return { ...(hasOwnImage ? rest : sandbox), env, ...propose_sandbox };
}

/** What a climb may edit, and the command that does. */
function editingOf({ config, paths, workspace }: RunDraft): Pick<ClimbSpec, "allow" | "propose"> {
  const { allow } = config;
  if (!usesWorkspace(config)) {
    throw new UserError(
      `${paths.config}: this agent reads no workspace file, so a climb has nothing to edit. Give a command as the agent, or a ready agent and a workspace with its prompt or skills.`,
    );
  }
  if (!allow) {
    throw new UserError(
      `${paths.config}: a climb needs the files that may be edited. Add, for example, allow = ["prompt.md"].`,
    );
  }
  if (!config.propose) {
    throw new UserError(
      `${paths.config}: a climb needs a proposer. Add, for example, propose = ["{python}", "propose.py", "{failures}"], or the built-in one: propose = { model = "…", upstream = "anthropic" }.`,
    );
  }
  requireEditable(workspace, allow);
  return { allow, propose: proposeCommand(config.propose) };
}

/** Refuses a `max_attempts` in which no edit could end in a merge. */
export async function requireAttempts(
  { climb, repeats }: RunSpec,
  cases: readonly Case[],
  configPath: string,
): Promise<void> {
  if (climb?.max_attempts === undefined) return;
  const { min } = await attemptRange(
    { cases, fromSuite: false },
    { ...climb, repeats },
    { iterations: 1, steps: 1 },
  );
  if (climb.max_attempts >= min) return;
  throw new UserError(
    `${configPath}: max_attempts = ${climb.max_attempts} is too few. The baseline, one step and the final test take ${min}. Raise it, or lower repeats.`,
  );
}

/** @param hasVariants whether it steps down variants, for which it needs no proposer. */
export async function climbSpecOf(
  draft: RunDraft,
  settings: SettingsContext,
  context: ReadonlyMap<string, Tree>,
  hasVariants: boolean,
): Promise<ClimbSpec> {
  const { config, paths, workspace } = draft;
  const { allow, propose } = hasVariants && !config.propose ? { allow: [], propose: [] } : editingOf(draft);
  const view = { allow, hide: config.hide, propose_sees: config.propose_sees ?? null };
  const hidden = hiddenPaths(workspace, view);
  const visible = workspace.filter((entry) => !hidden.has(entry.path));
  requireScript("propose", propose, visible, paths.workspace);
  const inside = ownFiles(paths).filter((path) => path.startsWith(`${paths.workspace}/`));
  return {
    ...rulesSchema.parse({
      ...config,
      max_iterations: config.max_iterations ?? (config.max_attempts && MAX_ITERATIONS),
    }),
    ...searchSchema.parse(config),
    ...view,
    propose,
    left_out: [
      ...config.ignore,
      ...draft.credentialFiles,
      ...inside.map((path) => relative(paths.workspace, path)),
    ],
    propose_context: Object.fromEntries(
      [...context].map(([folder, tree]) => [basename(folder), draft.uploads.addSnapshot(folder, tree)]),
    ),
    propose_scratch: config.propose_scratch,
    propose_timeout_seconds:
      config.propose_timeout_seconds ??
      (Array.isArray(config.propose) ? config.timeout_seconds : undefined) ??
      DEFAULT_PROPOSE_SECONDS,
    propose_sandbox: await sandboxSettings(proposerTable(config), settings),
    from: draft.earlier && draft.uploads.addText(JSON.stringify(inheritanceFrom(draft.earlier))),
  };
}
