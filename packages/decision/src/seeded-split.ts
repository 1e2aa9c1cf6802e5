import { SPLITS, asText, type Case, compareText, groupBy, listIn, type Split } from "@evalfarm/protocol";
import { families } from "./families.ts";
import { seedFrom } from "./seeds.ts";

const FEWEST_CASES_TO_SEAL = 40;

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
  const room = SPLITS.map((split) => ({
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
