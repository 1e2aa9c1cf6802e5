import { excludeCases, inheritSplit, requireClimbableSplit, sampleCases } from "@evalfarm/decision";
import type { Case } from "@evalfarm/protocol";
import { UserError, globMatcher, listSome } from "@evalfarm/util";
import type { RunDraft } from "./draft.ts";
import { drawSplit, withoutFittedCases } from "./drawn-split.ts";

export interface CaseChoice {
  case?: readonly string[];
  limit?: number;
}

/** A climb needs a split, and draws one if none is given. A sweep only reports by the split that it is given. */
async function splitCases(
  draft: Omit<RunDraft, "cases">,
  cases: readonly Case[],
  declared: readonly Case[] | null,
): Promise<readonly Case[]> {
  const { kind, config, earlier, notices } = draft;
  if (kind === "sweep") return declared ?? cases;
  if (declared && !earlier) return withoutFittedCases(draft, declared);
  const split = declared ?? (await drawSplit(draft, cases));
  if (!earlier) return split;
  const inherited = inheritSplit(split, earlier.splits, config.exclude_cases);
  notices.push(...inherited.notices);
  return inherited.cases;
}

/** Splits the cases before applying `exclude_cases`, so that excluding one case never moves another across the split. */
export async function caseSetOf(
  draft: Omit<RunDraft, "cases">,
  read: readonly Case[],
  declared: readonly Case[] | null,
): Promise<readonly Case[]> {
  const split = await splitCases(draft, read, declared);
  const { cases, notices } = excludeCases(split, draft.config.exclude_cases);
  draft.notices.push(...notices);
  if (draft.kind === "climb") requireClimbableSplit(cases);
  return cases;
}

export function chooseCases(
  cases: readonly Case[],
  { case: globs, limit = Infinity }: CaseChoice,
  seed: number,
): readonly Case[] {
  if (!globs) return sampleCases(cases, limit, seed);
  const ids = cases.map((item) => item.id);
  const unmatched = globs.find((glob) => !ids.some(globMatcher([glob])));
  if (unmatched !== undefined) {
    throw new UserError(`--case "${unmatched}" matches no case. The ids are ${listSome(ids, 5)}.`);
  }
  const matches = globMatcher(globs);
  const matching = cases.filter((item) => matches(item.id));
  return sampleCases(matching, limit, seed);
}
