import { type Case, type SplitAssignment, SPLITS, type Split } from "@evalfarm/protocol";
import { pluralize, groupBy } from "@evalfarm/util";
import { excludeCases } from "./case-selection.ts";
import { families, foldedInput } from "./families.ts";
import { seedFrom } from "./seeds.ts";

const GENERATED_ID = /^[0-9a-f]{12}(?:-\d+)?$/;

/** Ids may be row numbers, which shift when a row is added. The input then tells which case it was. */
function fingerprintOf(item: Case): string | null {
  const folded = foldedInput(item);
  return folded === null ? null : [1, 2].map((salt) => seedFrom(salt, folded).toString(36)).join("-");
}

function keyOf({ id, input }: Omit<SplitAssignment, "split">): string {
  return JSON.stringify([id, input]);
}

/** Where each case has been in this climb or any before it, those that it left out too. */
export function splitMemory(earlier: readonly SplitAssignment[], cases: readonly Case[]): SplitAssignment[] {
  const own = cases.map((item) => ({
    id: item.id,
    input: fingerprintOf(item),
    split: item.split ?? "tuning",
  }));
  return [...new Map([...earlier, ...own].map((placement) => [keyOf(placement), placement])).values()];
}

function mostSeen(splits: readonly (Split | undefined)[]): Split | undefined {
  return SPLITS.find((split) => splits.includes(split));
}

/**
 * Puts each case where an earlier climb had it: one that a proposer has read can never be unseen again.
 * A new case follows its duplicates and its group, and otherwise stays where it is.
 */
export function inheritSplit(
  cases: readonly Case[],
  earlier: readonly SplitAssignment[],
  excluded: readonly string[],
): { cases: Case[]; notices: string[] } {
  const [exactly, byInput, byId] = [
    groupBy(earlier, keyOf),
    groupBy(earlier, ({ input }) => input),
    groupBy(earlier, ({ id }) => id),
  ];
  const sameInput = groupBy(cases, fingerprintOf);
  const remembered = (item: Case): Split | undefined => {
    const input = fingerprintOf(item);
    if (item.files !== undefined && input !== null && (sameInput.get(input)?.length ?? 0) > 1) {
      // One instruction with many folders: only the id tells them apart, and a generated one shifts as they are added.
      const hasShifted =
        GENERATED_ID.test(item.id) && byInput.get(input)?.length !== sameInput.get(input)?.length;
      const found = hasShifted ? [] : (exactly.get(keyOf({ id: item.id, input })) ?? []);
      return mostSeen(found.map(({ split }) => split));
    }
    const found = exactly.get(keyOf({ id: item.id, input })) ?? byInput.get(input ?? "") ?? byId.get(item.id);
    return mostSeen(found?.map(({ split }) => split) ?? []);
  };

  const splits = new Map<Case, Split | undefined>();
  const used = new Set(excludeCases(cases, excluded).cases);
  let added = 0;
  for (const members of families(cases)) {
    const known = members.map(remembered);
    const ofFamily = mostSeen(known);
    if (ofFamily === undefined) added += members.filter((member) => used.has(member)).length;
    for (const [at, member] of members.entries()) splits.set(member, known[at] ?? ofFamily ?? member.split);
  }
  const notice = `No earlier climb had ${pluralize(added, "case")} of these ${used.size}. If one is an old case with a new id and a new input, the proposer may have read it.`;
  return {
    cases: cases.map((item) => ({ ...item, split: splits.get(item) ?? "tuning" })),
    notices: added > 0 ? [notice] : [],
  };
}

/**
 * What other climbs remember of these cases. An id counts only from a climb that had mostly the same inputs,
 * since unrelated evals also number their cases from 1.
 */
export function placementsAbout(
  cases: readonly Case[],
  climbs: readonly (readonly SplitAssignment[])[],
): SplitAssignment[][] {
  const inputs = new Set(cases.map(fingerprintOf));
  return climbs.map((placements) => {
    const same = placements.filter(({ input }) => input !== null && inputs.has(input));
    return same.length > placements.length / 2 ? [...placements] : same;
  });
}

/** Moves these cases to tuning, and then each family to the most seen split of any of its members. */
export function withTuningCases(cases: readonly Case[], ids: ReadonlySet<string>): Case[] {
  const splits = new Map<Case, Split | undefined>();
  for (const members of families(cases)) {
    const split = mostSeen(members.map((member) => (ids.has(member.id) ? "tuning" : member.split)));
    for (const member of members) splits.set(member, split);
  }
  return cases.map((item) => ({ ...item, split: splits.get(item) }));
}
