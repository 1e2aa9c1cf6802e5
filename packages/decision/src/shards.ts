import type { Case } from "@evalfarm/protocol";
import { UserError, pluralize, listSome } from "@evalfarm/util";

/** The cases that one run of a suite recorded. */
export interface Shard {
  /** Counts from 1. */
  number: number;
  cases: readonly Case[];
}

/**
 * The cases of one repeat, in the order of its shards.
 * @param mayRecur true of an id that is left out anyway, such as a set-up test's.
 * @throws UserError where two shards share a case, which would then weigh as if it had been repeated.
 */
export function casesOfShards(
  shards: readonly Shard[],
  mayRecur: (id: string) => boolean,
  name: string,
): Case[] {
  const firstSeen = new Map<string, { item: Case; number: number }>();
  const overlaps = new Map<string, string>();
  for (const { number, cases } of shards) {
    for (const item of cases) {
      const first = firstSeen.get(item.id);
      if (!first) firstSeen.set(item.id, { item, number });
      else if (!mayRecur(item.id) && !overlaps.has(item.id)) {
        overlaps.set(item.id, `"${item.id}" is in shards ${first.number} and ${number}`);
      }
    }
  }
  if (overlaps.size > 0) {
    throw new UserError(
      `The shards of ${name} overlap in ${pluralize(overlaps.size, "case")}: ${listSome([...overlaps.values()], 3)}. Have each run its own cases, chosen by {shard} (from 1) and {shards}, under ids that do not start again in each shard.`,
    );
  }
  return [...firstSeen.values()].map(({ item }) => item);
}
