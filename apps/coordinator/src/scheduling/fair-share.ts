import { groupBy, sum } from "@evalfarm/util";

/** The jobs, running or not, that one run has for one queue. */
export interface ShareClaim {
  user: string;
  run: string;
  queue: string;
  jobs: number;
}

/** For one worker: how many jobs of each queue it could run at once, if it ran nothing else. */
export type Capacities = ReadonlyMap<string, number>;

/** A claim's part of one worker, as fractions of that worker. */
interface Part {
  claim: ShareClaim;
  wanted: number;
  given: number;
}

const LEVELS: readonly ((claim: ShareClaim) => unknown)[] = [
  ({ user }) => user,
  ({ run }) => run,
  (claim) => claim,
];

/** Max-min: each gets an equal part, and what one does not want is shared among the rest. */
function divide(whole: number, parts: Part[], [level, ...lower]: typeof LEVELS): void {
  if (!level) return parts.forEach((part) => (part.given = whole));
  const groups = [...groupBy(parts, ({ claim }) => level(claim)).values()]
    .map((members) => ({ members, wanted: sum(members, ({ wanted }) => wanted) }))
    .sort((a, b) => a.wanted - b.wanted);
  let left = whole;
  for (const [index, { members, wanted }] of groups.entries()) {
    const given = Math.min(wanted, left / (groups.length - index));
    divide(given, members, lower);
    left -= given;
  }
}

/** How many jobs each claim may have running, if workers are shared among users, and then among each user's runs. */
export function fairShares(claims: readonly ShareClaim[], workers: readonly Capacities[]): number[] {
  const shares = new Map(claims.map((claim) => [claim, 0]));
  // Workers that few can use go first, which leaves more of the others to the claims that have no choice.
  for (const capacities of workers.toSorted((a, b) => a.size - b.size)) {
    const parts = [...shares].flatMap(([claim, share]) => {
      const capacity = capacities.get(claim.queue);
      return capacity ? { claim, share, capacity, wanted: (claim.jobs - share) / capacity, given: 0 } : [];
    });
    divide(1, parts, LEVELS);
    for (const { claim, share, capacity, given } of parts) shares.set(claim, share + given * capacity);
  }
  // Removes floating-point error, or `Math.ceil` would turn 3.0000001 into 4.
  return [...shares.values()].map((share) => Number(share.toFixed(6)));
}
