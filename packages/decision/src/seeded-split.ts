import type { Case, Split } from "@evalfarm/protocol";
import { compareText } from "@evalfarm/util";
import { families, foldedInput } from "./families.ts";
import { seedFrom } from "./seeds.ts";

const MIN_CASES_TO_SEAL = 40;
/** Fewer cases than this on a side can show nothing. A smaller set keeps a third on each side. */
const MIN_SIDE = 6;
/** Half of the range of `seedFrom`. */
const TUNING_BELOW = 2 ** 30;

/** Names a case by its content, since an id may be a row number that shifts when a row is added. */
function drawKey(item: Case, caseFolder: string): string {
  if (item.group !== undefined) return `group ${item.group}`;
  const input = foldedInput(item);
  if (input === null) return `id ${item.id}`;
  // Relative, so that moving the project draws no new split.
  const files = item.files?.replace(`${caseFolder}/`, "");
  return JSON.stringify([input, files, item.image]);
}

/**
 * Draws about 50/25/25, or 50/50 with nothing sealed where cases are few. Whether a case is for tuning depends
 * on the seed and on that case alone: exact shares would let a new case push out one that a proposer has read.
 * Only a draw that leaves one side too small to use is evened out.
 * @param caseFolder what the cases' `files` are inside, where they are absolute paths.
 * @param seen the ids of cases that must be for tuning.
 */
export function seededSplit(
  cases: readonly Case[],
  seed: number,
  caseFolder = ".",
  seen: ReadonlySet<string> = new Set(),
): Case[] {
  const drawn = families(cases)
    .map((members) => {
      const keys = members.map((member) => drawKey(member, caseFolder)).sort();
      // The lowest, so that a case which joins two families moves neither out of tuning.
      const draw = keys.reduce((lowest, key) => Math.min(lowest, seedFrom(seed, key)), Infinity);
      return { members, draw: members.some(({ id }) => seen.has(id)) ? -1 : draw, name: keys[0] ?? "" };
    })
    .sort((a, b) => a.draw - b.draw || compareText(a.name, b.name));

  const countBelow = (limit: number): number => drawn.filter(({ draw }) => draw < limit).length;
  const minSide = Math.max(1, Math.min(MIN_SIDE, Math.round(drawn.length / 3)));
  const forTuning = Math.min(countBelow(TUNING_BELOW), drawn.length - minSide);
  const unseen = drawn.slice(Math.max(minSide, countBelow(0), forTuning));
  const unseenCases = unseen.reduce((count, { members }) => count + members.length, 0);

  const splits = new Map<Case, Split>();
  for (const { members } of unseen) {
    const seals = cases.length >= MIN_CASES_TO_SEAL && splits.size >= Math.floor(unseenCases / 2);
    const split = seals && splits.size > 0 ? "sealed" : "held_out";
    for (const member of members) splits.set(member, split);
  }
  return cases.map((item) => ({ ...item, split: splits.get(item) ?? "tuning" }));
}
