import { posix } from "node:path";
import {
  agentWords,
  type Config,
  appWords,
  graderTables,
  isCommand,
  placeholdersIn,
  proposeCommand,
  type Tree,
  type Variant,
} from "@evalfarm/protocol";
import { listSome } from "@evalfarm/util";
import { allowMatcher } from "@evalfarm/workspace";

/** Warns of variant keys that no command uses, since a variant's values reach a command only through placeholders. */
function unusedVariantKeys(config: Config, variants: readonly Variant[]): string[] {
  const { run, evaluate = [], propose = [] } = config;
  const grading = graderTables(config).flatMap(({ command = [] }) => command);
  const used = placeholdersIn([
    ...appWords(run),
    ...evaluate,
    ...agentWords(config.agent),
    ...proposeCommand(propose),
    ...grading,
  ]);
  return Object.keys(variants[0]?.values ?? {})
    .filter((key) => !used.has(key))
    .map((key) => `No command has {${key}}, so variants that differ only in it run the same thing.`);
}

function unmatchedAllowGlobs({ allow = [] }: Config, workspace: Tree): string[] {
  const paths = workspace.map((entry) => entry.path);
  return allow
    .filter((glob) => !paths.some(allowMatcher([glob])))
    .map((glob) => `allow's "${glob}" matches no file of the workspace. The proposer may still create one.`);
}

/** Warns of relative symlinks that leave the workspace. Absolute ones may point into the image, as a venv's do. */
function linksOutside(workspace: Tree): string[] {
  const leaves = (path: string, target: string): boolean =>
    !target.startsWith("/") && `${posix.join(posix.dirname(path), target)}/`.startsWith("../");
  const paths = workspace.flatMap((entry) =>
    entry.kind === "link" && leaves(entry.path, entry.target) ? entry.path : [],
  );
  if (paths.length === 0) return [];
  return [
    `Links are not followed out of the workspace, so a sandbox finds nothing at ${listSome(paths, 5)}. Copy those files in, or use mounts.`,
  ];
}

function unusedBudget(config: Config): string[] {
  const { budget_usd, sandbox, propose_sandbox, propose = [] } = config;
  const upstreams = [...(sandbox.upstreams ?? []), ...(propose_sandbox.upstreams ?? [])];
  const hasUpstream =
    upstreams.length > 0 || graderTables(config).some(({ upstream }) => upstream) || !Array.isArray(propose);
  if (budget_usd === undefined || hasUpstream || config.user?.model || !isCommand(config.run ?? [])) {
    return [];
  }
  return [
    "budget_usd limits calls through the model gateway, and no sandbox has an upstream. Add upstreams to [sandbox].",
  ];
}

function unusedLimits({ limits, sandbox, run = [] }: Config): string[] {
  if (!limits || !isCommand(run) || sandbox.upstreams?.length) return [];
  return [
    "[limits] counts calls through the model gateway, and the app has no upstream. Add upstreams to [sandbox].",
  ];
}

/** Warnings about settings that are valid but probably a mistake. */
export function warningsAbout(config: Config, variants: readonly Variant[], workspace: Tree): string[] {
  return [
    ...unusedVariantKeys(config, variants),
    ...unmatchedAllowGlobs(config, workspace),
    ...linksOutside(workspace),
    ...unusedBudget(config),
    ...unusedLimits(config),
  ];
}
