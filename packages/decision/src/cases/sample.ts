import { type Case, listIn } from "@evalfarm/protocol";
import { asText, compareText } from "@evalfarm/util";
import { seedFrom } from "../stats/seeds.ts";
import { type SetScan, casesWhere, groupScan, scanCases, sizeAt, together } from "./scan.ts";

const ANSWER_CHARS = 200;
const SEED_RANGE = 2 ** 31;

/** What a case is stratified by: its answer, first tag and suite, each only if another case shares it. */
const TRAITS: ((item: Case) => string)[] = [
  ({ expected }) => asText(expected ?? "").slice(0, ANSWER_CHARS),
  (item) => listIn(item, "tags")[0] ?? "",
  ({ suite }) => suite ?? "",
];

/**
 * A stratified sample, in file order. Each stratum is shuffled and spread evenly over one ranking, whose top is taken,
 * so a larger sample contains every smaller one.
 */
export function* sampleScan(count: number, size: number, seed: number): SetScan<Case[]> {
  if (size >= count) return yield* casesWhere(() => true);
  const sharing = yield* together(...TRAITS.map((traitOf) => groupScan((item) => traitOf(item) || null)));
  const ids: string[] = [];
  const [draws, ranks] = [new Int32Array(count), new Float64Array(count)];
  const { groups, sizes } = yield* groupScan((item, position) => {
    const stratum = sharing
      .map((grouping, kind) => (sizeAt(grouping, position) > 1 ? TRAITS[kind]?.(item) : ""))
      .join("\n");
    ids.push(item.id);
    draws[position] = seedFrom(seed, "sample", item.id);
    // Without a random offset, a small stratum could never appear in a small sample.
    ranks[position] = seedFrom(seed, "stratum", stratum) / SEED_RANGE;
    return stratum;
  });
  const inOrderOf = (values: ArrayLike<number>): Int32Array =>
    groups
      .map((_, position) => position)
      .sort((a, b) => (values[a] ?? 0) - (values[b] ?? 0) || compareText(ids[a] ?? "", ids[b] ?? ""));
  const taken = new Int32Array(count);
  for (const position of inOrderOf(draws)) {
    const stratum = groups[position] ?? 0;
    const index = taken[stratum] ?? 0;
    taken[stratum] = index + 1;
    ranks[position] = (index + (ranks[position] ?? 0)) / (sizes[stratum] ?? 1);
  }
  const chosen = new Set(inOrderOf(ranks).subarray(0, size));
  return yield* casesWhere((_, position) => chosen.has(position));
}

export function sampleCases(cases: readonly Case[], size: number, seed: number): readonly Case[] {
  return size >= cases.length ? cases : scanCases(cases, sampleScan(cases.length, size, seed));
}
