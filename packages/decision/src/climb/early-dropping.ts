import { type Rules, isSaving } from "@evalfarm/protocol";
import { pairUp } from "../scores/comparison.ts";
import { hasTooManyErrors } from "../scores/error-limit.ts";
import { type Measurement, byId, inSplit } from "../scores/tally.ts";
import type { MeasurementSource, Measured, MeasureRequest } from "./measurement-source.ts";
import { meanGain } from "./objective.ts";

/**
 * Whether a measurement can stop part-way. Not for suites, whose repeats need not match their attempts, nor for cost or
 * latency, where a step is kept without a gain.
 */
export function canRunInParts({ rules, objective }: Rules, source: MeasurementSource): boolean {
  return rules === "paired" && !isSaving(objective) && source.canRerun && !source.fromSuite;
}

function isBetter(candidate: Measurement, kept: Measurement, rules: Rules): boolean {
  return meanGain(pairUp(kept, candidate), rules) > 0;
}

/** Too many errors so far neither drop the candidate nor stop the climb, since later repeats may dilute them. */
function isWithinErrorLimit(soFar: Measurement): boolean {
  return !hasTooManyErrors(inSplit(soFar, "tuning")) && !hasTooManyErrors(inSplit(soFar, "held_out"));
}

/**
 * Early stopping: runs a candidate one repeat at a time, up to the last but one. Returns the first repeat after which
 * it is no better than the kept version, or null if it should be measured in full.
 */
export async function runUntilDropped(
  source: MeasurementSource,
  request: MeasureRequest,
  kept: Measured,
  rules: Rules,
): Promise<number | null> {
  const { measurement, versions, repeats, label } = request;
  const [version = ""] = versions;
  for (let through = 1; through < (repeats ?? 0); through++) {
    await source.advance({ ...request, through, label: `${label}, repeat ${through} of ${repeats}` });
    const soFar = await source.firstRepeats({ measurement, version }, through);
    if (!isWithinErrorLimit(soFar) || isBetter(soFar, kept.tallies, rules)) continue;
    // Also compare on the same repeats: unlucky seeds hurt the kept version and every candidate alike.
    if (!isBetter(soFar, await source.firstRepeats(kept, through), rules)) return through;
  }
  return null;
}

/**
 * The kept version's first `repeats` repeats, to compare a dropped candidate with on equal seeds. A regression case
 * keeps all its repeats, since it is protected only if it passed every one.
 */
export async function onSameRepeats(
  source: MeasurementSource,
  kept: Measured,
  repeats: number,
): Promise<Measurement> {
  const early = byId(await source.firstRepeats(kept, repeats));
  return kept.tallies.map((tally) => (tally.suite === "regression" ? tally : (early.get(tally.id) ?? tally)));
}
