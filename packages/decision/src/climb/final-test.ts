// Measures the baseline and the kept version afresh, in as many looks as it takes.
import type { Look, Split } from "@evalfarm/protocol";
import { isSteady } from "../guardrails/outcome.ts";
import { pairUp, pairsIn } from "../scores/comparison.ts";
import type { ErrorPolicy } from "../scores/left-out.ts";
import type { Reading } from "../slices/slice-change.ts";
import { SIGNIFICANCE_LEVEL } from "../stats/intervals.ts";
import {
  FINAL_REPEATS_FACTORS,
  type PlannedLook,
  boundsLoss,
  finalSplits,
  isInFinalTest,
  objectiveSplits,
  planLooks,
  stagesOf,
} from "./final-looks.ts";
import type { CaseLabels, Measured } from "./measurement-source.ts";
import { type Measurer, isSealed } from "./measurer.ts";
import { readObjective } from "./objective.ts";
import type { ClimbVersions } from "./rule-set.ts";

/** The held-out cases may add to a gain that the sealed ones show this clearly, and never stand in for it. */
const POOLING_P_VALUE = 0.25;

export interface FinalTest {
  /** The splits on which the objective is judged. */
  splits: Split[];
  /** The p-value that a gain needs. */
  level: number;
  includes(this: void, item: CaseLabels): boolean;
  before: Measured;
  after: Measured;
  /** The measurements that the steps were decided on. */
  climbed: ClimbVersions;
}

/** Whether the final test can stop as soon as it is sure. A bound on a loss needs all its repeats. */
export function hasSequentialTest(measurer: Measurer): boolean {
  return measurer.isSequential && !boundsLoss(measurer.rules);
}

async function takeLook(look: PlannedLook, climbed: ClimbVersions, measurer: Measurer): Promise<FinalTest> {
  const { baseline, kept } = climbed;
  const { splits, through, level } = look;
  const measuredSplits = [
    ...splits,
    ...finalSplits(await measurer.source.countCases(isSealed), measurer.rules),
  ];
  const includes = (item: CaseLabels): boolean => isInFinalTest(item, measuredSplits);
  const request = { measurement: `final-${kept.version}`, includes, through, label: "final test" };
  const { before, after } = measurer.source.canRerun
    ? await measurer.measureWithBaseline(kept.version, {
        ...request,
        repeatsFactor: FINAL_REPEATS_FACTORS.single,
      })
    : { before: baseline, after: kept };
  for (const measured of [before, after]) measurer.requireAssessed(measured, request);
  return {
    splits,
    level,
    includes,
    before: { ...before, tallies: before.tallies.filter(includes) },
    after,
    climbed,
  };
}

function readLook({ before, after, splits }: FinalTest, { rules }: Measurer, errors?: ErrorPolicy): Reading {
  return readObjective(pairsIn(pairUp(before.tallies, after.tallies, errors), ...splits), rules);
}

async function looksFor(climbed: ClimbVersions, bits: number, measurer: Measurer): Promise<PlannedLook[]> {
  const sealedCases = await measurer.source.countCases(isSealed);
  const splits = objectiveSplits(sealedCases, measurer.rules);
  if (!hasSequentialTest(measurer)) return [{ splits, level: SIGNIFICANCE_LEVEL }];
  const affordable = async (tested: Split[]): Promise<number> =>
    Math.floor(measurer.attemptsLeft / 2 / (await measurer.passSize((item) => isInFinalTest(item, tested))));
  const [alone, pooled] = [await affordable(splits), await affordable(["held_out", "sealed"])];
  const varies = measurer.isWorthRepeating(climbed.kept);
  const wanted = (measurer.repeats ?? 1) * (varies ? FINAL_REPEATS_FACTORS.sequential : 1);
  const repeats = Math.max(1, Math.min(wanted, alone));
  const all = varies ? stagesOf(repeats) : [repeats];
  // If no repeat has differed, more would tell nothing. That is blind to which version is ahead, so it costs no level.
  const first = await takeLook({ splits, through: all[0], level: 0 }, climbed, measurer);
  const stages = isSteady(readLook(first, measurer)) ? all.slice(0, 1) : all;
  return planLooks(stages, splits, sealedCases > 0 && stages.every((stage) => stage <= pooled) ? bits : null);
}

/**
 * Takes looks until one shows a gain, or none at all. If all fall short, the last that had only sealed cases stands.
 * @param bits what the climb has revealed of the held-out cases.
 */
export async function runFinalTest(
  climbed: ClimbVersions,
  bits: number,
  measurer: Measurer,
): Promise<{ test: FinalTest; looks: Look[] }> {
  const looks: Look[] = [];
  let test: FinalTest | undefined;
  for (const planned of await looksFor(climbed, bits, measurer)) {
    const { splits, level, through } = planned;
    const isPooled = splits.length > 1;
    if (isPooled && (looks.at(-1)?.p_rise ?? 0) > POOLING_P_VALUE) break;
    const latest = await takeLook(planned, climbed, measurer);
    const { delta, p_rise } = readLook(latest, measurer).gain;
    const hasPassed =
      p_rise <= level &&
      (!measurer.needsErrorCheck(latest.after) || readLook(latest, measurer, "failed").gain.p_rise <= level);
    if (through) looks.push({ splits, repeats: through, level, p_rise });
    if (!test || hasPassed || !isPooled) test = latest;
    if (hasPassed || delta <= 0) break;
  }
  if (!test) throw new Error("The final test has no look");
  return { test, looks };
}
