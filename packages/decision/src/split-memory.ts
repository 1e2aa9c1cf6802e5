import { type Case, type Placement, SPLITS, type Split, counted, groupBy } from "@evalfarm/protocol";
import { excludeCases } from "./case-selection.ts";
import { families, foldedInput } from "./families.ts";
import { seedFrom } from "./seeds.ts";

/** Ids may be row numbers, which shift when a row is added. The input then tells which case it was. */
function fingerprintOf(item: Case): string | null {
  const folded = foldedInput(item);
  return folded === null ? null : [1, 2].map((salt) => seedFrom(salt, folded).toString(36)).join("-");
}

function keyOf({ id, input }: Omit<Placement, "split">): string {
  return JSON.stringify([id, input]);
}

/** Where each case has been in this climb or any before it, those that it left out too. */
export function splitMemory(earlier: readonly Placement[], cases: readonly Case[]): Placement[] {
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
  earlier: readonly Placement[],
  excluded: readonly string[],
): { cases: Case[]; notices: string[] } {
  const [exactly, byInput, byId] = [
    groupBy(earlier, keyOf),
    groupBy(earlier, ({ input }) => input),
    groupBy(earlier, ({ id }) => id),
  ];
  const remembered = (item: Case): Split | undefined => {
    const input = fingerprintOf(item);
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
  const notice = `No earlier climb had ${counted(added, "case")} of these ${used.size}. If one is an old case with a new id and a new input, the proposer may have read it.`;
  return {
    cases: cases.map((item) => ({ ...item, split: splits.get(item) ?? "tuning" })),
    notices: added > 0 ? [notice] : [],
  };
}
