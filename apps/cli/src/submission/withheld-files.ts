import { basename, dirname } from "node:path";
import type { Config, RunSpec, Tree } from "@evalfarm/protocol";
import { type Matcher, UserError, foldersAbove, pathMatcher, plainGlob } from "@evalfarm/util";
import {
  allowMatcher,
  gitIgnoreMatcher,
  hasCredentialName,
  isBuildOutput,
  isCode,
  isDependency,
  isNamedIn,
  isProse,
} from "@evalfarm/workspace";
import type { CaseScan, CaseSearch } from "./case-search.ts";
import { isCredentialFile } from "./credential-files.ts";
import type { RunDraft } from "./draft.ts";
import { diskFiles } from "./scan.ts";

type Withheld = NonNullable<RunSpec["withheld"]>;

/**
 * Matches files that probably contain private settings: those named like credentials, and git-ignored ones that the
 * proposer does not need to run.
 */
function likelyPrivateMatcher(root: string, tree: Tree, { propose }: Config): Matcher {
  const isIgnored = gitIgnoreMatcher(root);
  const command = Array.isArray(propose) ? propose : [];
  const code = tree.map(({ path }) => path).filter((path) => isCode(path) && !isDependency(path));
  // The proposer needs the modules beside its script, or in the package that it runs.
  const ownFolders = new Set(
    code.filter((path) => isNamedIn(command, path) || isNamedIn(command, dirname(path))).map(dirname),
  );
  const isProposerCode = (path: string): boolean =>
    isCode(path) && foldersAbove(path).some((folder) => ownFolders.has(folder));
  const mayRun = (path: string): boolean =>
    isDependency(path) || (command.length > 0 && (isBuildOutput(path) || isProposerCode(path)));
  return (path) => hasCredentialName(path) || (!mayRun(path) && isIgnored(path));
}

/** Lists the matching paths. A folder replaces its files if all of them match, which keeps the list short. */
function collapseFolders(tree: Tree, matches: Matcher): string[] {
  const matched = new Set(tree.map(({ path }) => path).filter(matches));
  const mixed = new Set(tree.flatMap(({ path }) => (matched.has(path) ? [] : foldersAbove(path))));
  const collapse = (path: string): string => foldersAbove(path).find((folder) => !mixed.has(folder)) ?? path;
  return [...new Set([...matched].map(collapse))];
}

/**
 * The workspace files that the app gets and the proposer does not.
 * @throws UserError where a file that the proposer must have contains a key or a token.
 */
export function withheldInWorkspace(
  { config, paths, workspace, isResumed }: RunDraft,
  { findings, copies }: CaseScan,
): Pick<Withheld, "workspace" | "with_credentials"> {
  const { allow = [], propose } = config;
  const [isAllowed, named] = [allowMatcher(allow), new Set(allow.map(plainGlob))];
  const [isNeeded, isListed] = [pathMatcher(config.app_needs), pathMatcher(config.propose_sees ?? [])];
  const mustSee = (path: string): boolean =>
    named.has(path) || (Array.isArray(propose) && isNamedIn(propose, path));

  const withToken = findings.filter(({ credentials }) => credentials.some(({ isCertain }) => isCertain));
  const exposed = withToken.find(({ path }) => mustSee(path) && !isNeeded(path));
  if (exposed && !isResumed) {
    throw new UserError(
      `${exposed.path} holds a key or a token, and the proposer must have that file. Take it out: the gateway supplies the providers' keys. If it is only an example, add the file to app_needs.`,
    );
  }

  const withCredentials = findings
    .filter(({ credentials }) => credentials.length > 0)
    .map(({ path }) => path);
  const revealing = [...withToken, ...findings.filter(({ unseen }) => unseen.length > 0)];
  const certain = new Set([...copies, ...revealing.map(({ path }) => path)]);
  const suspect = new Set(withCredentials);
  const isLikelyPrivate = likelyPrivateMatcher(paths.workspace, workspace, config);
  const isWithheld = (path: string): boolean =>
    certain.has(path) ||
    (suspect.has(path) && !isCode(path) && !isProse(path)) ||
    (!isAllowed(path) && (isNeeded(path) || suspect.has(path) || (isLikelyPrivate(path) && !isListed(path))));
  return {
    workspace: collapseFolders(workspace, (path) => isWithheld(path) && !mustSee(path)),
    with_credentials: withCredentials,
  };
}

/** The files of a `propose_context` folder that the proposer does not get, as NAME/PATH. */
export async function withheldInContext(
  { config, uploads }: RunDraft,
  search: CaseSearch,
  folder: string,
  tree: Tree,
): Promise<string[]> {
  const files = diskFiles(tree, uploads);
  const { findings, copies } = await search.scan(files, true);
  const withCredentials = findings.filter(({ credentials }) => credentials.length > 0);
  const secret = [...withCredentials, ...files.filter(isCredentialFile)];
  const found = new Set([...copies, ...secret.map(({ path }) => path)]);
  const isLikelyPrivate = likelyPrivateMatcher(folder, tree, config);
  const withheld = collapseFolders(tree, (path) => found.has(path) || isLikelyPrivate(path));
  return withheld.map((path) => `${basename(folder)}/${path}`);
}
