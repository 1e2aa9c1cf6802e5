import type { Noise, Rules, SplitNoise } from "@evalfarm/protocol";
import { sum } from "@evalfarm/util";
import { Z_95, withoutRounding } from "../stats/intervals.ts";
import { pooledChecks, rateOf } from "./rates.ts";
import { type Measurement, type ScoreTally, type Scores, inSplit } from "./tally.ts";

export function headroomOf(measurement: Scores): number {
  return 1 - (rateOf(measurement).pass_rate ?? 0);
}

/** Whether any case has two assessed attempts, without which the variance within cases is unknown. */
export function hasRepeats(measurement: Scores): boolean {
  return measurement.some((tally) => tally.moments.count > 1);
}

/** The sample variance of the attempts' scores within one case. */
export function withinCaseVariance({ moments }: ScoreTally): number {
  return withoutRounding(moments.squares - moments.sum ** 2 / moments.count) / (moments.count - 1);
}

/** The mean sampling variance of a case's score, from the pooled within-case variance. */
export function samplingVariance(measurement: Scores): number {
  const assessed = measurement.filter((tally) => tally.moments.count > 0);
  const repeated = assessed.filter((tally) => tally.moments.count > 1);
  if (repeated.length === 0) return 0;
  const variance = sum(repeated, withinCaseVariance) / repeated.length;
  return sum(assessed, (tally) => variance / tally.moments.count) / assessed.length;
}

export function countAssessed(measurement: Scores): number {
  return sum(measurement, (tally) => Number(tally.moments.count > 0));
}

/**
 * The smallest detectable change: the 95% half-width of the difference between two measurements of one version, and at
 * least one case.
 */
export function resolvableChange(measurement: Scores): number {
  const cases = Math.max(1, countAssessed(measurement));
  return Math.max(1 / cases, Z_95 * Math.sqrt((2 * samplingVariance(measurement)) / cases));
}

function pooledResolvableChange(measurement: Scores): number {
  const { passed, assessed } = pooledChecks(measurement);
  const share = passed / assessed;
  return 2 * Z_95 * Math.sqrt((share * (1 - share)) / assessed);
}

export function noiseOf(baseline: Measurement, rules: Rules): Noise {
  const resolvable = rules.rules === "strict" ? pooledResolvableChange : resolvableChange;
  const noiseIn = (part: Measurement): SplitNoise => ({
    ...rateOf(part),
    headroom: headroomOf(part),
    resolvable_change: resolvable(part),
  });
  return {
    tuning: noiseIn(inSplit(baseline, "tuning")),
    held_out: noiseIn(inSplit(baseline, "held_out")),
    min_effect: rules.min_effect ?? null,
  };
}
