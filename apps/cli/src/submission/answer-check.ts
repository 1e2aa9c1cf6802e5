import { join, relative } from "node:path";
import { UserError, listSome, pathMatcher } from "@evalfarm/util";
import { allowMatcher, hiddenPaths, isNamedIn, isProse } from "@evalfarm/workspace";
import { appCode } from "./app-code.ts";
import { type CaseScan, type CaseSearch, isUnseen } from "./case-search.ts";
import type { Draft } from "./draft.ts";
import { type Finding, diskFiles } from "./scan.ts";

const MAX_SUGGESTED_PATHS = 50;

/** Whether a file with unseen text can stay in the workspace, hidden from the proposer. */
function corpusTest({ kind, config, workspace }: Draft): (finding: Finding) => boolean {
  const { allow = [], hide, propose, propose_sees = null } = config;
  const isAllowed = allowMatcher(allow);
  const hidden = hiddenPaths(workspace, { allow, hide, propose_sees }, new Set());
  return ({ path, unseen, answered }) => {
    const cannotBeHidden = isAllowed(path) || (Array.isArray(propose) && isNamedIn(propose, path));
    if (kind === "climb" && cannotBeHidden && !hidden.has(path)) return false;
    if (unseen.every(({ role }) => role === "expected")) return true;
    return hidden.has(path) && (isProse(path) || ![...answered].some(isUnseen));
  };
}

function cureFor({ config }: Draft, paths: readonly string[], place: "workspace" | "build"): string {
  if (place === "build") return "Name it in a .dockerignore there, or give the image a folder of its own.";
  if (allowMatcher(config.allow ?? [])(paths[0] ?? "")) {
    return "Take that text out of the file, or make the case a tuning case.";
  }
  const folders = paths.map((path) => path.replace(/\/[^/]*$/, ""));
  const globs = [...new Set(paths.length > MAX_SUGGESTED_PATHS ? folders : paths)].slice(
    0,
    MAX_SUGGESTED_PATHS,
  );
  const line = (key: "ignore" | "app_needs"): string =>
    `${key} = ${JSON.stringify([...config[key], ...globs])}`;
  return `If the app does not need it, put this line at the top of the config: ${line("ignore")}. If the app is meant to answer from it, put: ${line("app_needs")}`;
}

/**
 * A case's folder rightly holds its own question and answer, but not a copy of the other cases.
 * @throws UserError for one that does.
 */
export async function requireNoCopyInCaseFiles(draft: Draft, search: CaseSearch): Promise<void> {
  const { config, paths, parcel, caseFiles, isResumed } = draft;
  if (isResumed) return;
  const isNeeded = pathMatcher(config.app_needs);
  const files = [...caseFiles].flatMap(([folder, tree]) =>
    diskFiles(tree, parcel).map((file) => ({ ...file, path: relative(paths.base, join(folder, file.path)) })),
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
  draft: Draft,
  { copies, findings }: CaseScan,
  place: "workspace" | "build",
): void {
  const { config, cases, isResumed } = draft;
  // Its files cannot have changed, and leaving one out now would keep it from resuming.
  if (isResumed) return;
  const isAllowed = allowMatcher(config.allow ?? []);
  const isNeeded = pathMatcher(place === "workspace" ? config.app_needs : []);
  const isExcused = (path: string): boolean => isNeeded(path) && !(draft.kind === "climb" && isAllowed(path));
  // What the app's own program and prompt know is what a plain sweep measures.
  const hasUnseen = cases?.some(isUnseen);
  const run = config.run ?? [];
  const code = appCode(run, copies.size > 0 && !hasUnseen ? diskFiles(draft.workspace, draft.parcel) : []);
  const isTheApp = (path: string): boolean => isAllowed(path) || isNamedIn(run, path) || code.has(path);
  const others = (paths: readonly string[], verb: string): string =>
    paths.length > 1 ? ` (so ${verb} ${listSome(paths.slice(1), 5)})` : "";

  const copied = [...copies].filter((path) => !isExcused(path) && (hasUnseen || !isTheApp(path)));
  if (copied.length > 0) {
    throw new UserError(
      `The ${place} file ${copied[0]} is a copy of the case file, whole or in part${others(copied, "are")}, where the app could read the answers. ${cureFor(draft, copied, place)}`,
    );
  }

  const isCorpus = place === "workspace" ? corpusTest(draft) : (): boolean => false;
  const telling = findings.filter(
    (file) => file.unseen.length > 0 && !isExcused(file.path) && !isCorpus(file),
  );
  const [hit] = telling[0]?.unseen ?? [];
  if (!hit) return;
  const paths = telling.map(({ path }) => path);
  throw new UserError(
    `The ${place} file ${paths[0]} holds the ${hit.role} text of ${hit.split} case "${hit.case_id}"${others(paths, "do")}, where the app could read it. ${cureFor(draft, paths, place)}`,
  );
}
