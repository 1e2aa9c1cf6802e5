import { join, relative } from "node:path";
import { filesNamedBy } from "@evalfarm/protocol";
import { UserError, listSome, pathMatcher } from "@evalfarm/util";
import { allowMatcher, hiddenPaths, isNamedIn, isProse } from "@evalfarm/workspace";
import { appCode } from "./app-code.ts";
import { type CaseScan, type CaseSearch, isUnseen } from "./case-search.ts";
import type { RunDraft } from "./draft.ts";
import { type FileMatches, diskFiles } from "./scan.ts";

const MAX_SUGGESTED_PATHS = 50;

/**
 * Builds a test of whether a file with unseen text is a document that the app answers from, which may stay if the
 * proposer cannot see it.
 */
function corpusMatcher({ kind, config, workspace }: RunDraft): (finding: FileMatches) => boolean {
  const { allow = [], propose } = config;
  const isAllowed = allowMatcher(allow);
  const hidden = hiddenPaths(workspace, config);
  return ({ path, unseen, answered }) => {
    const cannotBeHidden = isAllowed(path) || (Array.isArray(propose) && isNamedIn(propose, path));
    if (kind === "climb" && cannotBeHidden && !hidden.has(path)) return false;
    if (unseen.every(({ role }) => role === "expected")) return true;
    return hidden.has(path) && (isProse(path) || ![...answered].some(isUnseen));
  };
}

function suggestFix({ config }: RunDraft, paths: readonly string[], place: "workspace" | "build"): string {
  if (place === "build") return "Name it in a .dockerignore there, or give the image a folder of its own.";
  if (allowMatcher(config.allow ?? [])(paths[0] ?? "")) {
    return "Take that text out of the file, or make the case a tuning case.";
  }
  const folders = paths.map((path) => path.replace(/\/[^/]*$/, ""));
  const suggested = new Set(paths.length > MAX_SUGGESTED_PATHS ? folders : paths);
  const globs = [...suggested].slice(0, MAX_SUGGESTED_PATHS);
  const line = (key: "ignore" | "app_needs"): string =>
    `${key} = ${JSON.stringify([...config[key], ...globs])}`;
  return `If the app does not need it, put this line at the top of the config: ${line("ignore")}. If the app is meant to answer from it, put: ${line("app_needs")}`;
}

/**
 * A case's folder may contain its own question and answer, but no copy of the other cases.
 * @throws UserError for a folder that has one.
 */
export async function requireNoCopyInCaseFiles(draft: RunDraft, search: CaseSearch): Promise<void> {
  const { config, paths, uploads, caseFiles, isResumed } = draft;
  if (isResumed) return;
  const { base } = paths;
  const isNeeded = pathMatcher(config.app_needs);
  const files = [...caseFiles].flatMap(([folder, tree]) =>
    diskFiles(tree, uploads).map((file) => ({ ...file, path: relative(base, join(folder, file.path)) })),
  );
  // Cases often share most of their files.
  const distinct = new Map(files.filter(({ path }) => !isNeeded(path)).map((file) => [file.location, file]));
  const [copy] = (await search.scan([...distinct.values()], false)).wholeCopies;
  if (copy === undefined) return;
  throw new UserError(
    `${copy} is among a case's files, and is a copy of the case file, whole or in part, where the app could read the answers. Move it out of that folder. If the app is meant to answer from it, put this line at the top of the config: app_needs = ${JSON.stringify([...config.app_needs, copy])}`,
  );
}

/**
 * The app must not be able to look up the cases that judge it. It may have the documents that it answers from.
 * @throws UserError for a copy of the cases, or for a file with an unseen case's input.
 */
export function requireNoAnswers(
  draft: RunDraft,
  { copies, findings }: CaseScan,
  place: "workspace" | "build",
): void {
  const { config, cases, isResumed } = draft;
  // A resumed run's files cannot have changed, and removing one now would block the resume.
  if (isResumed) return;
  const isAllowed = allowMatcher(config.allow ?? []);
  const isNeeded = pathMatcher(place === "workspace" ? config.app_needs : []);
  const isExempt = (path: string): boolean => isNeeded(path) && !(draft.kind === "climb" && isAllowed(path));
  // Without a split, answers inside the app's own code and prompt are part of what the sweep measures.
  const hasUnseen = cases?.some(isUnseen);
  const run = filesNamedBy(config.run, draft.variants);
  const code = appCode(run, copies.size > 0 && !hasUnseen ? diskFiles(draft.workspace, draft.uploads) : []);
  const isTheApp = (path: string): boolean => isAllowed(path) || isNamedIn(run, path) || code.has(path);
  const others = (paths: readonly string[], verb: string): string =>
    paths.length > 1 ? ` (so ${verb} ${listSome(paths.slice(1), 5)})` : "";

  const copied = [...copies].filter((path) => !isExempt(path) && (hasUnseen || !isTheApp(path)));
  if (copied.length > 0) {
    throw new UserError(
      `The ${place} file ${copied[0]} is a copy of the case file, whole or in part${others(copied, "are")}, where the app could read the answers. ${suggestFix(draft, copied, place)}`,
    );
  }

  const isCorpus = place === "workspace" ? corpusMatcher(draft) : (): boolean => false;
  const revealing = findings.filter(
    (file) => file.unseen.length > 0 && !isExempt(file.path) && !isCorpus(file),
  );
  const [leak] = revealing[0]?.unseen ?? [];
  if (!leak) return;
  const paths = revealing.map(({ path }) => path);
  throw new UserError(
    `The ${place} file ${paths[0]} holds the ${leak.role} text of ${leak.split} case "${leak.case_id}"${others(paths, "do")}, where the app could read it. ${suggestFix(draft, paths, place)}`,
  );
}
