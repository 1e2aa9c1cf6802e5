import type { Finding } from "@evalfarm/protocol";
import { formatCount, listSome, pValue, pluralize, points } from "@evalfarm/util";
import { changeOf, differencesOf, pairUp } from "../../scores/comparison.ts";
import { hasLeftOut } from "../../scores/left-out.ts";
import { SIGNIFICANCE_LEVEL } from "../../stats/intervals.ts";
import type { NamedScores } from "../detector.ts";
import { MAX_NAMED, finding } from "../finding.ts";

export type CapabilityPairs = readonly (readonly [weaker: number, stronger: number])[];

interface Inversion {
  p_fall: number;
  figures: string;
  /** The ids of the cases that fell. */
  fallen: string[];
}

function inversionOf(weaker: NamedScores, stronger: NamedScores): Inversion | null {
  const pairs = pairUp(weaker.measurement, stronger.measurement);
  const { delta, p_fall: pLeftOut, fell, rose } = changeOf(pairs);
  if (delta >= 0) return null;
  // The weaker run's lead must also hold with its errors counted as failures.
  const p_fall = weaker.measurement.some(hasLeftOut)
    ? Math.max(pLeftOut, changeOf(pairUp(stronger.measurement, weaker.measurement, "failed")).p_rise)
    : pLeftOut;
  const differences = differencesOf(pairs);
  return {
    p_fall,
    figures: `${stronger.name} is ${points(delta)} against ${weaker.name} (${pluralize(fell, "case")} fell, ${formatCount(rose)} rose, ${pValue(p_fall)})`,
    fallen: pairs.flatMap(({ before }, at) => ((differences[at]?.value ?? 0) < 0 ? before.id : [])),
  };
}

export function capabilityInversion(runs: readonly NamedScores[], pairs: CapabilityPairs): Finding[] {
  const inversions = pairs
    .flatMap(([lower, upper]) => {
      const [weaker, stronger] = [runs[lower], runs[upper]];
      return (weaker && stronger && inversionOf(weaker, stronger)) ?? [];
    })
    .sort((a, b) => a.p_fall - b.p_fall);
  if (inversions.length === 0) return [];
  const isSignificant = inversions.some(({ p_fall }) => p_fall <= SIGNIFICANCE_LEVEL);
  const steps = inversions.map(({ figures }) => figures);
  const nextStep = isSignificant
    ? "Read its answers to the cases that fell: the grader may be refusing better ones."
    : "That is within noise. Add cases or repeats to learn whether it is real.";
  const message = `A run that should be stronger scores lower: ${listSome(steps, MAX_NAMED)}. ${nextStep}`;
  const ids = inversions.flatMap(({ fallen }) => fallen);
  return [finding("capability_inversion", isSignificant ? "warning" : "info", message, ids)];
}
