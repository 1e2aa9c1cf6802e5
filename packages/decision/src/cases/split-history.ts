import { type Case, SPLITS, type Split, type SplitAssignment } from "@evalfarm/protocol";
import { groupBy, pluralize } from "@evalfarm/util";
import { seedFrom } from "../stats/seeds.ts";
import { families, foldedInput } from "./families.ts";
import { excludeCases } from "./selection.ts";
import { withSplit } from "./splits.ts";

const GENERATED_ID = /^[0-9a-f]{12}(?:-\d+)?$/;

/** A hash of the input, which identifies a case when its id is a row number that has shifted. */
function fingerprintOf(item: Case): string | null {
  const folded = foldedInput(item);
  return folded === null ? null : [1, 2].map((salt) => seedFrom(salt, folded).toString(36)).join("-");
}

function keyOf({ id, input }: Omit<SplitAssignment, "split">): string {
  return JSON.stringify([id, input]);
}

/** The split of every case in this climb and in earlier ones, including cases that this climb left out. */
export function splitHistory(earlier: readonly SplitAssignment[], cases: readonly Case[]): SplitAssignment[] {
  const own = cases.map((item) => ({
    id: item.id,
    input: fingerprintOf(item),
    split: item.split ?? "tuning",
  }));
  return [...new Map([...earlier, ...own].map((assignment) => [keyOf(assignment), assignment])).values()];
}

function mostExposed(splits: readonly (Split | undefined)[]): Split | undefined {
  return SPLITS.find((split) => splits.includes(split));
}

/**
 * Gives each case the split that it had in an earlier climb, since a case that a proposer has read can never be unseen
 * again. A new case follows its duplicates and its group, or else keeps its own split.
 */
export function inheritSplit(
  cases: readonly Case[],
  earlier: readonly SplitAssignment[],
  excluded: readonly string[],
): { cases: Case[]; notices: string[] } {
  const exactly = groupBy(earlier, keyOf);
  const byInput = groupBy(earlier, ({ input }) => input);
  const byId = groupBy(earlier, ({ id }) => id);
  const sameInput = groupBy(cases, fingerprintOf);
  const earlierSplit = (item: Case): Split | undefined => {
    const input = fingerprintOf(item);
    if (item.files !== undefined && input !== null && (sameInput.get(input)?.length ?? 0) > 1) {
      // Same input, different files: only the id tells these cases apart, and generated ids shift when cases are added.
      const hasShifted =
        GENERATED_ID.test(item.id) && byInput.get(input)?.length !== sameInput.get(input)?.length;
      const found = hasShifted ? [] : (exactly.get(keyOf({ id: item.id, input })) ?? []);
      return mostExposed(found.map(({ split }) => split));
    }
    const found = exactly.get(keyOf({ id: item.id, input })) ?? byInput.get(input ?? "") ?? byId.get(item.id);
    return mostExposed(found?.map(({ split }) => split) ?? []);
  };

  const splits = new Map<Case, Split | undefined>();
  const used = new Set(excludeCases(cases, excluded).cases);
  let added = 0;
  for (const members of families(cases)) {
    const known = members.map(earlierSplit);
    const ofFamily = mostExposed(known);
    if (ofFamily === undefined) added += members.filter((member) => used.has(member)).length;
    for (const [at, member] of members.entries()) splits.set(member, known[at] ?? ofFamily ?? member.split);
  }
  const notice = `No earlier climb had ${pluralize(added, "case")} of these ${used.size}. If one is an old case with a new id and a new input, the proposer may have read it.`;
  return {
    cases: cases.map((item) => withSplit(item, splits.get(item) ?? "tuning")),
    notices: added > 0 ? [notice] : [],
  };
}

/**
 * Each climb's split assignments that apply to these cases. A match by id alone counts only if that climb had mostly
 * the same inputs, since unrelated evals also number their cases from 1.
 */
export function relevantHistory(
  cases: readonly Case[],
  climbs: readonly (readonly SplitAssignment[])[],
): SplitAssignment[][] {
  const inputs = new Set(cases.map(fingerprintOf));
  return climbs.map((assignments) => {
    const same = assignments.filter(({ input }) => input !== null && inputs.has(input));
    return same.length > assignments.length / 2 ? [...assignments] : same;
  });
}

/** Moves the cases with these ids to tuning, then each family to the most exposed split of any of its members. */
export function withTuningCases(cases: readonly Case[], ids: ReadonlySet<string>): Case[] {
  const splits = new Map<Case, Split | undefined>();
  for (const members of families(cases)) {
    const split = mostExposed(members.map((member) => (ids.has(member.id) ? "tuning" : member.split)));
    for (const member of members) splits.set(member, split);
  }
  return cases.map((item) => withSplit(item, splits.get(item)));
}
