import type { Finding } from "@evalfarm/protocol";
import { pluralize, formatCount, listSome, points, pValue } from "@evalfarm/util";
import { SIGNIFICANT, changeOf, differencesOf, pairUp } from "../../comparison.ts";
import { hasLeftOut } from "../../left-out.ts";
import { MAX_NAMED, finding } from "../finding.ts";
import type { SurveyedRun } from "../surveyed.ts";

export type Ladder = readonly (readonly [weaker: number, stronger: number])[];

interface Inversion {
  p_fall: number;
  figures: string;
  /** The ids of the cases that fell. */
  fallen: string[];
}

function inversionOf(weaker: SurveyedRun, stronger: SurveyedRun): Inversion | null {
  const pairs = pairUp(weaker.measurement, stronger.measurement);
  const { delta, p_fall: pLeftOut, fell, rose } = changeOf(pairs);
  if (delta >= 0) return null;
  // The weaker run's lead must not rest on its own errors.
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

export function capabilityInversion(runs: readonly SurveyedRun[], ladder: Ladder): Finding[] {
  const inversions = ladder
    .flatMap(([lower, upper]) => {
      const [weaker, stronger] = [runs[lower], runs[upper]];
      return (weaker && stronger && inversionOf(weaker, stronger)) ?? [];
    })
    .sort((a, b) => a.p_fall - b.p_fall);
  if (inversions.length === 0) return [];
  const isReal = inversions.some(({ p_fall }) => p_fall <= SIGNIFICANT);
  const steps = inversions.map(({ figures }) => figures);
  const nextStep = isReal
    ? "Read its answers to the cases that fell: the grader may be refusing better ones."
    : "That is within noise. Add cases or repeats to learn whether it is real.";
  const message = `A run that should be stronger scores lower: ${listSome(steps, MAX_NAMED)}. ${nextStep}`;
  const ids = inversions.flatMap(({ fallen }) => fallen);
  return [finding("capability_inversion", isReal ? "warning" : "info", message, ids)];
}
