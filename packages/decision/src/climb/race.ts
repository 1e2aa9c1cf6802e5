// The first stage of a step: a sequential test of a candidate on the tuning cases that can best tell it from the kept
// version. Each batch is fixed before it runs, so the order in which results arrive cannot matter.
import { stepName } from "@evalfarm/protocol";
import { sum } from "@evalfarm/util";
import { hasTooManyErrors } from "../scores/error-limit.ts";
import { inSplit } from "../scores/tally.ts";
import { clustersOf, withoutRounding } from "../stats/intervals.ts";
import { seedFrom } from "../stats/seeds.ts";
import type { CaseEstimates, Observation } from "./case-estimates.ts";
import type { Measured } from "./measurement-source.ts";
import type { Measurer } from "./measurer.ts";
import type { RaceSize } from "./pace.ts";

/** The priority of a case that always passes or always fails, where one that passes half the time has 1. */
const BASE_PRIORITY = 0.1;
/** What a result far from the expected one adds to a case's priority, for each variance between cases. */
const SURPRISE_PRIORITY = 1;
/** How fast a case's priority falls with each attempt. */
const REPEAT_PENALTY = 0.4;

export interface RaceEntry {
  version: string;
  /** The failures that the proposer aimed at. They go first. */
  aim: readonly string[];
}

export interface RaceResult {
  measured: Measured;
  /** The standardised lead over the kept version. */
  lead: number;
  hasWon: boolean;
}

/** The sum of the differences from the estimates over its standard error: a z-score, as in the sign-flip test. */
export function leadOf(observed: readonly Observation[], estimates: CaseEstimates): number {
  const clusters = clustersOf(
    observed.map((seen) => {
      const expected = estimates.of(seen);
      // More repeats of a case add less and less, since its estimate is uncertain too.
      const weight = (seen.attempts * expected.attempts) / (seen.attempts + expected.attempts);
      const difference = withoutRounding((seen.mean - expected.mean) / Math.sqrt(estimates.variance));
      return { group: seen.group, value: weight * difference };
    }),
  );
  return sum(clusters, ({ score }) => score) / Math.sqrt(sum(clusters, ({ score }) => score ** 2) || 1);
}

/** How much one more attempt at a case is likely to tell. */
function priorityOf(
  id: string,
  seen: Observation | undefined,
  tries: number,
  estimates: CaseEstimates,
): number {
  const expected = estimates.of({ id });
  const { mean = expected.mean, attempts = 0 } = seen ?? {};
  const rate = expected.mean + ((mean - expected.mean) * attempts) / (expected.attempts + attempts || 1);
  const uncertainty = estimates.isBounded ? (4 * rate * (1 - rate)) ** 2 : 1;
  const surprise = (SURPRISE_PRIORITY * (mean - expected.mean) ** 2) / estimates.variance;
  return (BASE_PRIORITY + uncertainty + surprise) / (1 + REPEAT_PENALTY * tries);
}

export async function race(
  { version, aim }: RaceEntry,
  kept: Measured,
  estimates: CaseEstimates,
  measurer: Measurer,
  { firstBatch, length, bound }: RaceSize,
): Promise<RaceResult> {
  const aimed = new Set(aim);
  // Near ties are broken differently for each candidate, or all would share the errors of a few estimates.
  const cases = inSplit(kept.tallies, "tuning").map(({ id }) => ({
    id,
    luck: 1 + seedFrom(version, id) / 2 ** 34,
  }));
  const counts = new Map<string, number>();
  let [attempts, observed] = [0, [] as Observation[]];
  for (let batch = 0; ; batch++) {
    const seen = new Map(observed.map((one) => [one.id, one]));
    const next = cases
      .filter(({ id }) => estimates.noise > 0 || !seen.has(id))
      .map(({ id, luck }) => {
        const tries = counts.get(id) ?? 0;
        const isDue = aimed.has(id) && tries === 0;
        return { id, priority: luck * (isDue ? 1e9 : priorityOf(id, seen.get(id), tries, estimates)) };
      })
      .sort((a, b) => b.priority - a.priority)
      .slice(0, Math.min(length - attempts, Math.max(firstBatch, attempts)));
    for (const { id } of next) counts.set(id, (counts.get(id) ?? 0) + 1);
    attempts += next.length;
    const measured = await measurer.measureVersion(version, null, {
      // Seeds of its own: on the kept version's, an aimed case would fail again for the same bad luck.
      measurement: `race-${version}`,
      counts: new Map(counts),
      includes: ({ id }) => counts.has(id),
      errors: "failed",
      label: `step ${stepName(version)}, racing`,
    });
    observed = estimates.observe(measured.tallies);
    const lead = leadOf(observed, estimates);
    const isOver =
      attempts >= length || (estimates.noise === 0 && observed.length === cases.length) || next.length === 0;
    // Errors must not pass for a loss. If they last, the whole measurement finds their cause.
    const hasWon = lead > bound(batch, isOver) || hasTooManyErrors(measured.tallies);
    if (isOver || !hasWon) return { measured, lead, hasWon };
  }
}
