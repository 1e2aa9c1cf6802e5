// Computations over a case set that need not fit in memory.
import type { Case } from "@evalfarm/protocol";

export type CaseVisitor = (item: Case, position: number) => void;

/** Yields a visitor for each pass that it needs over the cases, and returns its result. */
export type SetScan<Result> = Generator<CaseVisitor, Result, void>;

/** Runs a scan over cases that are in memory. */
export function scanCases<Result>(cases: readonly Case[], scan: SetScan<Result>): Result {
  for (let step = scan.next(); ; step = scan.next()) {
    if (step.done) return step.value;
    cases.forEach(step.value);
  }
}

/** Several scans that share their passes. */
export function* together<Results extends unknown[]>(
  ...scans: { [At in keyof Results]: SetScan<Results[At]> }
): SetScan<Results> {
  let steps = scans.map((scan) => scan.next());
  for (;;) {
    const visitors = steps.flatMap((step) => (step.done ? [] : step.value));
    if (visitors.length === 0) return steps.map(({ value }) => value) as Results;
    yield (item, position) => {
      for (const visit of visitors) visit(item, position);
    };
    steps = steps.map((step, at) => (step.done ? step : (scans[at]?.next() ?? step)));
  }
}

export function* casesWhere(isWanted: (item: Case, position: number) => boolean): SetScan<Case[]> {
  const cases: Case[] = [];
  yield (item, position) => {
    if (isWanted(item, position)) cases.push(item);
  };
  return cases;
}

export function* countWhere(isCounted: (item: Case) => boolean): SetScan<number> {
  let count = 0;
  yield (item) => void (count += Number(isCounted(item)));
  return count;
}

/** A 53-bit hash. The chance that any two of a million texts share one is 1 in 18,000. */
function fingerprintOf(text: string): number {
  let [high, low] = [0x811c9dc5, 0x2545f491];
  for (let at = 0; at < text.length; at++) {
    const unit = text.charCodeAt(at);
    high = Math.imul(high ^ unit, 0x85ebca6b);
    low = Math.imul(low ^ unit, 0xc2b2ae35);
    high ^= low >>> 15;
    low ^= high >>> 13;
  }
  return (high >>> 11) * 2 ** 32 + (low >>> 0);
}

/** The cases grouped by a key, in a few bytes each. A group is named by the position of its first case. */
export interface Grouping {
  /** Each case's group, or -1 if it has no key. */
  groups: Int32Array;
  /** How many cases each group has. */
  sizes: Int32Array;
}

function groupingOf(fingerprints: readonly number[], count: number): Grouping {
  const [groups, sizes] = [new Int32Array(count).fill(-1), new Int32Array(count)];
  // A hash table with linear probing, since a Map takes six times the memory.
  const table = new Int32Array(2 * fingerprints.length).fill(-1);
  fingerprints.forEach((fingerprint, position) => {
    for (let slot = (fingerprint >>> 0) % table.length; ; slot = (slot + 1) % table.length) {
      if (table[slot] === -1) table[slot] = position;
      const first = table[slot] ?? position;
      if (fingerprints[first] !== fingerprint) continue;
      groups[position] = first;
      sizes[first] = (sizes[first] ?? 0) + 1;
      return;
    }
  });
  return { groups, sizes };
}

export function* groupScan(keyOf: (item: Case, position: number) => string | null): SetScan<Grouping> {
  const fingerprints: number[] = [];
  let count = 0;
  yield (item, position) => {
    const key = keyOf(item, position);
    if (key !== null) fingerprints[position] = fingerprintOf(key);
    count += 1;
  };
  return groupingOf(fingerprints, count);
}

/** How many cases have the key of the case at this position. */
export function sizeAt({ groups, sizes }: Grouping, position: number): number {
  return sizes[groups[position] ?? -1] ?? 0;
}

/** Like `groupScan`, but a group's size is the number of different values in it. */
export function* distinctScan(
  pairOf: (item: Case) => [key: string, value: string] | null,
): SetScan<Grouping> {
  let pair: ReturnType<typeof pairOf>;
  const [{ groups }, pairs] = yield* together(
    groupScan((item) => (pair = pairOf(item)) && pair[0]),
    groupScan(() => pair && `${pair[0].length} ${pair[0]}${pair[1]}`),
  );
  const sizes = new Int32Array(groups.length);
  groups.forEach((group, position) => {
    if (pairs.groups[position] === position) sizes[group] = (sizes[group] ?? 0) + 1;
  });
  return { groups, sizes };
}

/** The cases of the groups whose size is more than one. */
export function* casesOfLargeGroups(scan: SetScan<Grouping>): SetScan<Case[]> {
  const grouping = yield* scan;
  if (!grouping.sizes.some((size) => size > 1)) return [];
  return yield* casesWhere((_, position) => sizeAt(grouping, position) > 1);
}

/** The key that the most cases have, if any has one. Of equals, the first to reach that count. */
export function* mostCommon(
  keyOf: (item: Case) => string | null,
): SetScan<{ key: string | null; count: number }> {
  const { groups } = yield* groupScan(keyOf);
  const counts = new Int32Array(groups.length);
  let [best, count] = [-1, 0];
  for (const group of groups) {
    if (group === -1) continue;
    const reached = (counts[group] = (counts[group] ?? 0) + 1);
    if (reached > count) [best, count] = [group, reached];
  }
  const [item] = yield* casesWhere((_, position) => position === best);
  return { key: item ? keyOf(item) : null, count };
}
