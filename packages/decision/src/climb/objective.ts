import { type Measure, type MetricChange, type Rules, measureOf } from "@evalfarm/protocol";
import { pValue, sum } from "@evalfarm/util";
import { type Pair, differencesOf, pairUp, side } from "../scores/comparison.ts";
import { type Measurement, hasScoredChecks } from "../scores/tally.ts";
import { SCORE, pairedValues } from "../slices/paired-values.ts";
import { type Gain, type Reading, readMeasure } from "../slices/slice-change.ts";
import { SIGNIFICANCE_LEVEL, withoutRounding } from "../stats/intervals.ts";

// What a climb tries to raise: the metric that is its objective, or else the score.

export function objectiveMeasure({ objective }: Rules): Measure {
  return typeof objective === "object" ? measureOf(objective) : SCORE;
}

export function readObjective(pairs: readonly Pair[], rules: Rules): Reading {
  return readMeasure(pairs, objectiveMeasure(rules));
}

/** The mean improvement. For the score it skips the tests, since early dropping asks after every repeat. */
export function meanGain(pairs: readonly Pair[], rules: Rules): number {
  if (typeof rules.objective === "object") return readObjective(pairs, rules).gain.delta;
  return withoutRounding(sum(differencesOf(pairs), ({ value }) => value)) / Math.max(1, pairs.length);
}

/** The ids of the cases that are worse than the median in the objective's metric, if it has one. */
export function casesBehind(tallies: Measurement, rules: Rules): Set<string> {
  if (typeof rules.objective !== "object") return new Set();
  const sign = rules.objective.direction === "max" ? 1 : -1;
  const values = pairedValues(pairUp(tallies, tallies), measureOf(rules.objective))
    .map(({ pair, after }) => ({ id: pair.after.id, value: sign * after.mean }))
    .sort((a, b) => a.value - b.value);
  // Ties with the median count too, or equal values would leave the proposer with nothing to read.
  const median = values[Math.floor((values.length - 1) / 2)]?.value ?? 0;
  const isAllEqual = values[0]?.value === values.at(-1)?.value;
  const isBehind = (value: number): boolean =>
    value <= median && (isAllEqual || value < (values.at(-1)?.value ?? 0));
  return new Set(values.flatMap(({ id, value }) => (isBehind(value) ? id : [])));
}

/** Undefined unless the objective is a metric. */
export function metricChangeOf(pairs: readonly Pair[], rules: Rules): MetricChange | undefined {
  return typeof rules.objective === "object" ? readObjective(pairs, rules).change : undefined;
}

/** The words for the objective in a reason. */
export interface Wording {
  noun: string;
  /** The tuning and the held-out figure together. */
  both: string;
  rise: string;
  rose: string;
  fell: string;
}

export const RATE_WORDS: Wording = {
  noun: "rate",
  both: "both rates",
  rise: "rise",
  rose: "rose",
  fell: "fell",
};

export function wordingOf(pairs: readonly Pair[], { objective }: Rules): Wording {
  if (typeof objective === "object") {
    const noun = objective.metric;
    return {
      noun,
      both: `the tuning and held-out ${noun}`,
      rise: "improve",
      rose: "improved",
      fell: "worsened",
    };
  }
  const hasScores = hasScoredChecks(side(pairs, "before")) || hasScoredChecks(side(pairs, "after"));
  return hasScores ? { ...RATE_WORDS, noun: "score", both: "both scores" } : RATE_WORDS;
}

/** Describes the change if it is a regression under the `paired` rules: a significant drop, or a drop with no case up. */
export function describeFall(
  { delta, rose, p_fall }: Gain,
  cases: string,
  words: Wording,
): string | undefined {
  if (delta >= 0) return undefined;
  const fall = `the ${cases} ${words.noun} ${words.fell}`;
  if (p_fall <= SIGNIFICANCE_LEVEL) return `${fall} beyond noise (${pValue(p_fall)})`;
  return rose === 0 ? `${fall} while no case ${words.rose}` : undefined;
}
