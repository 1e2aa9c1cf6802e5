import { type Case, listIn } from "@evalfarm/protocol";
import { asText, compareText, groupBy } from "@evalfarm/util";
import { seedFrom } from "../stats/seeds.ts";

const ANSWER_CHARS = 200;
const SEED_RANGE = 2 ** 31;

/** Returns each case's stratum: its answer, first tag and suite, each only if another case shares it. */
function strataOf(cases: readonly Case[]): (item: Case) => string {
  const traits = (item: Case): string[] => [
    asText(item.expected ?? "").slice(0, ANSWER_CHARS),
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
 * A stratified sample, in file order. Each stratum is shuffled and spread evenly over one ranking, whose top is taken,
 * so a larger sample contains every smaller one.
 */
export function sampleCases(cases: readonly Case[], size: number, seed: number): readonly Case[] {
  if (size >= cases.length) return cases;
  const ranked = [...groupBy(cases, strataOf(cases))]
    .flatMap(([stratum, members]) => {
      // Without a random offset, a small stratum could never appear in a small sample.
      const offset = seedFrom(seed, "stratum", stratum) / SEED_RANGE;
      return members
        .map((item) => ({ item, draw: seedFrom(seed, "sample", item.id) }))
        .sort((a, b) => a.draw - b.draw || compareText(a.item.id, b.item.id))
        .map(({ item }, index) => ({ item, rank: (index + offset) / members.length }));
    })
    .sort((a, b) => a.rank - b.rank || compareText(a.item.id, b.item.id));
  const chosen = new Set(ranked.slice(0, size).map(({ item }) => item));
  return cases.filter((item) => chosen.has(item));
}
