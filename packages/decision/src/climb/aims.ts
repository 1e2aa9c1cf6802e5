// Chooses the tuning failures that each of an iteration's proposers gets.
import { tagsOf } from "@evalfarm/protocol";
import { groupBy } from "@evalfarm/util";
import { seedFrom } from "../stats/seeds.ts";
import type { TuningCase } from "./decider.ts";
import { SHORT_RACE } from "./pace.ts";
import type { TriageEvidence } from "./triage.ts";

/** A longer expected answer is no label that failures could share. */
const MAX_LABEL_CHARS = 80;

export interface FailureTraits {
  id: string;
  /** Its tags, and the checks or mishaps that it failed by. */
  kind: string;
  label: string | null;
  /** How far below a full score it is expected to be, from 0 to 1. */
  shortfall: number;
}

export function traitsOf({ item, attempts, shortfall }: TuningCase<TriageEvidence>): FailureTraits {
  const causes = attempts.flatMap(({ status, checks }) =>
    status === "failed" ? Object.keys(checks).filter((name) => checks[name]?.pass === false) : status,
  );
  const own = [...new Set(causes)].filter((cause) => cause !== "passed" && cause !== "error").sort();
  const label = JSON.stringify(item.expected ?? null);
  return {
    id: item.id,
    shortfall,
    kind: JSON.stringify([tagsOf(item), own]),
    label: label.length > MAX_LABEL_CHARS ? null : label,
  };
}

/** Failures are alike if they have the same kind, and the same label or none that another failure has. */
function clustersOf(failures: readonly FailureTraits[]): string[][] {
  const byLabel = groupBy(failures, ({ kind, label }) => `${kind}${label}`);
  const clusters = groupBy(failures, ({ kind, label }) =>
    byLabel.get(`${kind}${label}`)?.[1] ? `${kind}${label}` : kind,
  );
  return [...clusters.values()].map((cluster) => cluster.map(({ id }) => id));
}

/** Splits the largest lists until there are `count`, or all have one id. */
function splitUp(lists: string[][], count: number): string[][] {
  while (lists.length < count) {
    const largest = lists.reduce((a, b) => (b.length > a.length ? b : a));
    if (largest.length < 2) break;
    lists.push(largest.splice(Math.ceil(largest.length / 2)));
  }
  return lists;
}

/** A weighted shuffle, which favours cases that keep failing: a pass of one says more than a pass of a flaky one. */
function rankOf({ id, shortfall }: FailureTraits, iteration: number): number {
  return -Math.log((seedFrom(iteration, id) + 1) / 2 ** 31) / Math.max(0.01, shortfall) ** 3;
}

/**
 * The failures for each of `count` proposers, or undefined for one that gets them all. Where proposals are few, the
 * proposers share all failures between them, by cluster. Where they are many, each gets a few from one cluster, so
 * that their edits differ and a race knows where to look first.
 */
export function chooseAims(
  failures: readonly FailureTraits[],
  count: number,
  iteration: number,
  isFrugal: boolean,
): (string[] | undefined)[] {
  if (failures.length === 0 || (count === 1 && !isFrugal)) return Array.from({ length: count });
  const shuffled = failures
    .map((failure) => ({ failure, rank: rankOf(failure, iteration) }))
    .sort((a, b) => a.rank - b.rank)
    .map(({ failure }) => failure);
  // In the order of their first failures, so a larger cluster is more often in front.
  const clusters = splitUp(clustersOf(shuffled), count);
  const aims = isFrugal
    ? clusters.map((cluster) => cluster.slice(0, SHORT_RACE.firstBatch))
    : dealt(clusters, count);
  return Array.from({ length: count }, (_, at) => aims[at % aims.length]);
}

/** Deals whole clusters, the largest first, each to the list that is shortest so far. */
function dealt(clusters: readonly string[][], count: number): string[][] {
  const bySize = clusters.toSorted((a, b) => b.length - a.length);
  const lists = bySize.slice(0, count);
  for (const cluster of bySize.slice(count)) {
    const shortest = lists.reduce((a, b) => (b.length < a.length ? b : a));
    for (const id of cluster) shortest.push(id);
  }
  return lists;
}
