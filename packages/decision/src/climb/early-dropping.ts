import type { Rules } from "@evalfarm/protocol";
import { pluralize } from "@evalfarm/util";
import { pairUp, withoutRounding } from "../comparison.ts";
import { hasTooManyErrors } from "../error-rule.ts";
import { sum } from "../intervals.ts";
import { type Measurement, byId, inSplit } from "../measurement.ts";
import type { Lab, Measured, Order } from "./lab.ts";
import type { Judgement } from "./rule-set.ts";

/** A suite's repeats need not be its attempts, and a saving may be kept without a rise. */
export function dropsEarly({ early_dropping, rules, objective }: Rules, lab: Lab): boolean {
  return early_dropping && rules === "paired" && objective === "quality" && lab.canRerun && !lab.fromSuite;
}

function isHigher(candidate: Measurement, kept: Measurement): boolean {
  const gain = sum(pairUp(kept, candidate), ({ before, after }) => (after.score ?? 0) - (before.score ?? 0));
  return withoutRounding(gain) > 0;
}

/** Too many errors are no ground to drop, and none to stop the run: later repeats may dilute them. */
function canBeJudged(soFar: Measurement): boolean {
  return !hasTooManyErrors(inSplit(soFar, "tuning")) && !hasTooManyErrors(inSplit(soFar, "held_out"));
}

/**
 * Makes a candidate's attempts one repeat at a time, short of the last.
 * @param order for the candidate alone, with all its repeats.
 * @returns the repeat that left it no higher than the kept version, or null where it has earned them all.
 */
export async function repeatThatDrops(lab: Lab, order: Order, kept: Measured): Promise<number | null> {
  const { measurement, versions, repeats, label } = order;
  const [version = ""] = versions;
  for (let through = 1; through < (repeats ?? 0); through++) {
    await lab.advance({ ...order, through, label: `${label}, repeat ${through} of ${repeats}` });
    const soFar = await lab.firstRepeats({ measurement, version }, through);
    if (!canBeJudged(soFar) || isHigher(soFar, kept.tallies)) continue;
    // An app that follows its seeds shares their bad luck with the kept version, in every step alike.
    if (!isHigher(soFar, await lab.firstRepeats(kept, through))) return through;
  }
  return null;
}

/**
 * The kept version as a dropped candidate is compared with it. Against all its repeats, an edit that changed
 * nothing would be blamed for its seeds. A regression case stays whole, as it must have passed every attempt.
 */
export async function onSameRepeats(lab: Lab, kept: Measured, repeats: number): Promise<Measurement> {
  const early = byId(await lab.firstRepeats(kept, repeats));
  return kept.tallies.map((tally) => (tally.suite === "regression" ? tally : (early.get(tally.id) ?? tally)));
}

/** Stopping early may only roll back, even in a review that compares with another version or by other rules. */
export function asDropped({ decision, reason }: Judgement, repeats: number): Judgement {
  const dropped = `dropped after ${pluralize(repeats, "repeat")}`;
  return decision === "keep"
    ? { decision: "rollback_no_gain", reason: `${dropped}, so it was not measured in full` }
    : { decision, reason: `${dropped}: ${reason}` };
}
