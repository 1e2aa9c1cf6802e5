import {
  asText,
  type Case,
  compareText,
  groupBy,
  listIn,
  type Split,
  SPLIT_SCHEMA_VERSION,
  type SplitFile,
  UserError,
} from "@evalfarm/protocol";
import { idsMatching, idsOf } from "./case-selection.ts";
import { fold } from "./fold.ts";
import { seedFrom } from "./seeds.ts";

const FEWEST_CASES_TO_SEAL = 40;

function splitsByFile(cases: readonly Case[], file: SplitFile): Map<string, Split> {
  const ids = idsOf(cases);
  const splits = new Map<string, Split>();
  for (const split of ["held_out", "sealed"] as const) {
    for (const entry of file[split] ?? []) {
      const matched = idsMatching(entry, ids, `The split's ${split} entry`);
      const both = matched.find((id) => (splits.get(id) ?? split) !== split);
      if (both !== undefined) {
        throw new UserError(
          `The split makes case "${both}" both held_out and sealed. Narrow the entry "${entry}".`,
        );
      }
      for (const id of matched) splits.set(id, split);
    }
  }
  return splits;
}

/** Sets each case's split from its own field and the split file. Where neither names any, returns null. */
export function declaredSplit(cases: readonly Case[], file: SplitFile | null): Case[] | null {
  if (!file && cases.every((item) => item.split === undefined)) return null;
  const byFile = file ? splitsByFile(cases, file) : new Map<string, Split>();
  return cases.map((item) => {
    const split = byFile.get(item.id) ?? item.split ?? "tuning";
    if (item.split !== undefined && item.split !== split) {
      throw new UserError(
        `Case "${item.id}" is ${item.split} in the case file and ${split} in the split file. Remove one of the two.`,
      );
    }
    return { ...item, split };
  });
}

/** What duplicates have in common. Null for no input, as in JUnit, which makes no duplicates. */
export function foldedInput({ input }: Case): string | null {
  return input === "" || input === null ? null : fold(asText(input)) || asText(input);
}

/** Cases joined by a shared group or the same folded input, directly or through others. */
export function families(cases: readonly Case[]): Case[][] {
  const familyOf = new Map<string, Case[]>();
  const keysOf = (item: Case): string[] => {
    const folded = foldedInput(item);
    const input = folded === null ? `id ${item.id}` : `input ${folded}`;
    return item.group === undefined ? [input] : [input, `group ${item.group}`];
  };
  for (const item of cases) {
    const related = new Set(
      keysOf(item).flatMap((key) => (familyOf.has(key) ? [familyOf.get(key) ?? []] : [])),
    );
    const [family = [], smaller = []] = [...related].sort((a, b) => b.length - a.length);
    for (const member of [...smaller, item]) {
      family.push(member);
      for (const key of keysOf(member)) familyOf.set(key, family);
    }
  }
  return [...new Set(familyOf.values())];
}

/** What a case is alike in with others: an answer that several share, its first tag and its suite. */
function strataOf(cases: readonly Case[]): (item: Case) => string {
  const traits = (item: Case): string[] => [
    asText(item.expected ?? "").slice(0, 200),
    listIn(item, "tags")[0] ?? "",
    item.suite ?? "",
  ];
  const sharing = groupBy(
    cases.flatMap((item) => traits(item).map((trait, kind) => `${kind} ${trait}`)),
    (trait) => trait,
  );
  return (item) =>
    traits(item)
      .map((trait, kind) => ((sharing.get(`${kind} ${trait}`)?.length ?? 0) > 1 ? trait : ""))
      .join("\n");
}

/**
 * Splits 50/25/25, or 60/40 with nothing sealed where cases are few. Dealing out one stratum after another
 * gives each split its share of each. The order of the cases does not matter.
 */
export function seededSplit(cases: readonly Case[], seed: number): Case[] {
  const shares: Record<Split, number> =
    cases.length < FEWEST_CASES_TO_SEAL
      ? { tuning: 0.6, held_out: 0.4, sealed: 0 }
      : { tuning: 0.5, held_out: 0.25, sealed: 0.25 };
  const room = (["tuning", "held_out", "sealed"] as const).map((split) => ({
    split,
    filled: 0,
    wanted: shares[split] * cases.length,
  }));
  const open = room.filter((part) => part.wanted > 0);
  const stratumOf = strataOf(cases);
  const shuffled = families(cases)
    .map((members) => {
      const [name = ""] = members.map((member) => member.id).sort();
      const [stratum = ""] = members.map(stratumOf).sort();
      return { members, name, stratum, rank: seedFrom(seed, name) };
    })
    .sort((a, b) => compareText(a.stratum, b.stratum) || a.rank - b.rank || compareText(a.name, b.name));

  const splits = new Map<Case, Split>();
  for (const { members } of shuffled) {
    const emptiest = open.reduce((a, b) => (b.filled / b.wanted < a.filled / a.wanted ? b : a));
    emptiest.filled += members.length;
    for (const member of members) splits.set(member, emptiest.split);
  }
  return cases.map((item) => ({ ...item, split: splits.get(item) }));
}

/** @throws UserError where a climb could not tell learning from memorising. */
export function requireClimbableSplit(cases: readonly Case[]): void {
  if (!cases.some((item) => item.split === "tuning")) {
    throw new UserError(
      "The split leaves no tuning case, so the proposer has nothing to learn from. Hold out fewer cases.",
    );
  }
  if (!cases.some((item) => item.split === "held_out")) {
    throw new UserError(
      "No case is held out, so no change could be checked on unseen cases. Hold some out, or add cases that differ.",
    );
  }
  const firstOfGroup = new Map<string, Case>();
  for (const item of cases) {
    if (item.group === undefined) continue;
    const first = firstOfGroup.get(item.group) ?? item;
    firstOfGroup.set(item.group, first);
    if (first.split === item.split) continue;
    throw new UserError(
      `Group "${item.group}" lies on two sides of the split: "${first.id}" is ${first.split} and "${item.id}" is ${item.split}. Move them to one side.`,
    );
  }
}

/** The split as a file that names every case. */
export function splitFileOf(cases: readonly Case[]): SplitFile {
  const idsIn = (split: Split): string[] =>
    cases.filter((item) => item.split === split).map((item) => item.id);
  const sealed = idsIn("sealed");
  return {
    schema_version: SPLIT_SCHEMA_VERSION,
    held_out: idsIn("held_out"),
    ...(sealed.length > 0 && { sealed }),
  };
}
