import { dirname } from "node:path";
import {
  CopyDetector,
  inheritSplit,
  relevantHistory,
  seededSplit,
  withTuningCases,
} from "@evalfarm/decision";
import type { Case, SplitAssignment } from "@evalfarm/protocol";
import { UserError, pluralize, listSome, pathMatcher } from "@evalfarm/util";
import { readClimbsIn } from "@evalfarm/run-folder";
import { allowMatcher, editsBetween, hiddenPaths } from "@evalfarm/workspace";
import { isUnseen } from "./case-search.ts";
import type { RunDraft } from "./draft.ts";
import { diskFiles, scanFiles } from "./scan.ts";

/** Files that the proposer cannot edit and that quote more cases than this count as a copy of the cases, not as examples. */
const MAX_EXAMPLES = 50;

type SplitContext = Pick<RunDraft, "config" | "paths" | "workspace" | "uploads" | "isResumed" | "notices">;

interface SiblingClimb {
  folder: string;
  assignments: SplitAssignment[];
  /** Whether files that the climb edited have since changed in the workspace, as they would after a merge. */
  mayBeMerged: boolean;
}

/** The climbs in sibling folders of --output that used some of these cases. A resumed climb consults only its own folder. */
async function siblingClimbs(
  { paths, workspace }: SplitContext,
  cases: readonly Case[],
): Promise<SiblingClimb[]> {
  const all = paths.output === undefined ? [] : await readClimbsIn(dirname(paths.output));
  const own = all.filter(({ folder }) => folder === paths.output);
  const climbs = own.length > 0 ? own : all;
  const histories = climbs.map(({ splits }) => splits);
  const relevant = relevantHistory(cases, histories);
  return climbs.flatMap(({ folder, original, kept }, index) => {
    const assignments = relevant[index] ?? [];
    if (assignments.length === 0) return [];
    const edited = new Set(editsBetween(original, kept).map(({ path }) => path));
    const mayBeMerged = editsBetween(original, workspace).some(({ path }) => edited.has(path));
    return { folder, assignments, mayBeMerged };
  });
}

function foldersOf(climbs: readonly SiblingClimb[]): string {
  const folders = climbs.map(({ folder }) => folder);
  return listSome(folders, 3);
}

function withSplitsOf(climbs: readonly SiblingClimb[], cases: readonly Case[]): readonly Case[] {
  const assignments = climbs.flatMap((climb) => climb.assignments);
  return assignments.length > 0 ? inheritSplit(cases, assignments, []).cases : cases;
}

function requireUnseenCase(cases: readonly Case[], climbs: readonly SiblingClimb[]): void {
  if (cases.some(isUnseen)) return;
  throw new UserError(
    `The proposers of the climbs in ${foldersOf(climbs)} have read every case that could be held out. Add new cases.`,
  );
}

/** The ids of the cases that the proposer will read anyway, as examples in a prompt. */
async function examplesIn(
  { config, workspace, uploads }: SplitContext,
  cases: readonly Case[],
): Promise<Set<string>> {
  const [isAllowed, isNeeded] = [allowMatcher(config.allow ?? []), pathMatcher(config.app_needs)];
  const hidden = hiddenPaths(workspace, config);
  const visible = diskFiles(workspace, uploads).filter(({ path }) => !hidden.has(path) && !isNeeded(path));
  const { findings } = await scanFiles(visible, { copies: new CopyDetector(cases, config.leak_min_chars) });
  const idsIn = (files: typeof findings): Set<string> =>
    new Set(files.flatMap(({ asked }) => [...asked].map(({ id }) => id)));
  const [anywhere, edited] = [idsIn(findings), idsIn(findings.filter(({ path }) => isAllowed(path)))];
  if (anywhere.size <= Math.min(MAX_EXAMPLES, cases.length / 2)) return anywhere;
  return edited.size <= cases.length / 2 ? edited : new Set();
}

/** Draws the split for a climb whose config gives none. Any case that a proposer has read, or will read, goes to tuning. */
export async function drawSplit(draft: SplitContext, cases: readonly Case[]): Promise<readonly Case[]> {
  const examples = await examplesIn(draft, cases);
  const drawn = seededSplit(cases, draft.config.seed, dirname(draft.paths.cases ?? ""), examples);
  const climbs = await siblingClimbs(draft, cases);
  const remembered = withSplitsOf(climbs, drawn);
  if (draft.isResumed && climbs[0]?.folder === draft.paths.output) return remembered;
  if (remembered.some((item, index) => isUnseen(item) !== isUnseen(drawn[index] ?? item))) {
    requireUnseenCase(remembered, climbs);
    draft.notices.push(`Cases stay on the side of the split that they had in ${foldersOf(climbs)}.`);
  }
  if (examples.size > 0) {
    draft.notices.push(`For tuning, since the workspace quotes them: ${listSome([...examples])}`);
  }
  return withTuningCases(remembered, examples);
}

/**
 * Keeps the user's split, but moves a case to tuning if an earlier proposer read it and its edits may be in the
 * workspace.
 */
export async function withoutFittedCases(
  draft: SplitContext,
  cases: readonly Case[],
): Promise<readonly Case[]> {
  const readIn = (climbs: readonly SiblingClimb[], split: readonly Case[]): string[] => {
    const placed = withSplitsOf(climbs, split);
    return split.filter((item, at) => isUnseen(item) && placed[at]?.split === "tuning").map(({ id }) => id);
  };
  const climbs = await siblingClimbs(draft, cases);
  const merged = climbs.filter(({ folder, mayBeMerged }) => mayBeMerged || folder === draft.paths.output);
  const fitted = new Set(readIn(merged, cases));
  const split = fitted.size > 0 ? withTuningCases(cases, fitted) : cases;
  if (fitted.size > 0) {
    requireUnseenCase(split, merged);
    draft.notices.push(
      `For tuning despite the split, since a proposer read them in ${foldersOf(merged)} and its edits may be in the workspace: ${listSome([...fitted], 5)}`,
    );
  }
  const read = readIn(climbs, split);
  if (read.length > 0) {
    draft.notices.push(
      `This split holds out ${pluralize(read.length, "case")} that a proposer has read in ${foldersOf(climbs)}, none of whose edits is in the workspace: ${listSome(read, 5)}`,
    );
  }
  return split;
}
