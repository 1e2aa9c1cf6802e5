import { posix } from "node:path";
import { type Config, placeholdersIn, proposeCommand, type Tree, type Variant } from "@evalfarm/protocol";
import { listSome } from "@evalfarm/util";
import { allowMatcher } from "@evalfarm/workspace";

/** A variant's values reach a command only as placeholders. */
function unusedVariantKeys(
  { run = [], evaluate = [], propose = [], grader }: Config,
  variants: readonly Variant[],
): string[] {
  const used = placeholdersIn([...run, ...evaluate, ...proposeCommand(propose), ...(grader.command ?? [])]);
  return Object.keys(variants[0]?.values ?? {})
    .filter((key) => !used.has(key))
    .map((key) => `No command has {${key}}, so variants that differ only in it run the same thing.`);
}

function idleAllowGlobs({ allow = [] }: Config, workspace: Tree): string[] {
  const paths = workspace.map((entry) => entry.path);
  return allow
    .filter((glob) => !paths.some(allowMatcher([glob])))
    .map((glob) => `allow's "${glob}" matches no file of the workspace. The proposer may still create one.`);
}

/** An absolute link may well lead into the image, as a venv's do. */
function linksOutside(workspace: Tree): string[] {
  const leaving = workspace.filter(
    (entry) =>
      entry.kind === "link" &&
      `${posix.join(posix.dirname(entry.path), entry.target)}/`.startsWith("../") &&
      !entry.target.startsWith("/"),
  );
  if (leaving.length === 0) return [];
  return [
    `Links are not followed out of the workspace, so a sandbox finds nothing at ${listSome(
      leaving.map((entry) => entry.path),
      5,
    )}. Copy those files in, or use mounts.`,
  ];
}

function idleBudget({ budget_usd, grader, sandbox, propose_sandbox, propose = [] }: Config): string[] {
  const hasUpstream =
    grader.upstream ||
    sandbox.upstreams?.length ||
    propose_sandbox.upstreams?.length ||
    !Array.isArray(propose);
  if (budget_usd === undefined || hasUpstream) return [];
  return [
    "budget_usd limits calls through the model gateway, and no sandbox has an upstream. Add upstreams to [sandbox].",
  ];
}

/** Settings that are valid, and more likely a slip than meant. */
export function warningsAbout(config: Config, variants: readonly Variant[], workspace: Tree): string[] {
  return [
    ...unusedVariantKeys(config, variants),
    ...idleAllowGlobs(config, workspace),
    ...linksOutside(workspace),
    ...idleBudget(config),
  ];
}
