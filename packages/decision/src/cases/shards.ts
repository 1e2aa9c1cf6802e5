import type { Case } from "@evalfarm/protocol";
import { UserError, listSome, pluralize } from "@evalfarm/util";

/** The cases that one shard of a suite recorded. */
export interface Shard {
  /** The shard's number, from 1. */
  number: number;
  cases: readonly Case[];
}

/**
 * Joins the shards of one repeat, in order. Throws a UserError if two shards share a case, since it would count as
 * repeated, unless `mayRecur` accepts its id (an excluded set-up test, for example).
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
