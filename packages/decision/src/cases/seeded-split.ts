import type { Case, Split } from "@evalfarm/protocol";
import { compareText } from "@evalfarm/util";
import { seedFrom } from "../stats/seeds.ts";
import { families, foldedInput } from "./families.ts";
import { withSplit } from "./splits.ts";

const MIN_CASES_TO_SEAL = 40;
/** The minimum number of case families for tuning, and for the unseen splits. A small set keeps a third on each side. */
const MIN_SIDE = 6;
/** A case whose hash is below this, half the range of `seedFrom`, goes to tuning. */
const TUNING_BELOW = 2 ** 30;

/**
 * The key that is hashed to place a case. Uses its content, since an id may be a row number that shifts when rows are
 * added.
 */
function drawKey(item: Case, caseFolder: string): string {
  if (item.group !== undefined) return `group ${item.group}`;
  const input = foldedInput(item);
  if (input === null) return `id ${item.id}`;
  // A relative path, so that moving the project does not change the split.
  const files = item.files?.replace(`${caseFolder}/`, "");
  return JSON.stringify([input, files, item.image]) + (item.script ?? "");
}

/**
 * A hash-based split: about 50/25/25, or 50/50 with nothing sealed for a small set. Whether a case is for tuning
 * depends only on the seed and that case, since with exact proportions a new case could push one that a proposer
 * has read into an unseen split. Sizes are adjusted only if a side would be too small.
 * @param caseFolder the folder that absolute `files` paths are relative to.
 * @param seen the ids of cases that must go to tuning.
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
      // The minimum hash, so that a new case which joins two families moves neither out of tuning.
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
  return cases.map((item) => withSplit(item, splits.get(item) ?? "tuning"));
}
