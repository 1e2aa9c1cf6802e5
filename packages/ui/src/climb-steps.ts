// What every report of a climb says about its steps. This runs in the browser too.
import { BASELINE, type Step, stepName, versionOf } from "@evalfarm/protocol";
import { formatDelta, rateNoun } from "@evalfarm/decision/figures";
import { groupBy, pluralize, points, sum } from "@evalfarm/util";

/** Up to this many steps are each listed. A longer climb's reports fold the candidates that lost. */
export const MAX_UNFOLDED = 20;

export function nameOfStep(step: Step): string {
  return stepName(versionOf(step));
}

export function nameOfVersion(version: string): string {
  return version === BASELINE ? "baseline" : `step ${stepName(version)}`;
}

/** Such a step ran on a few chosen tuning cases, so its figures are no score of the split. */
export function lostRace({ measurement, held_out }: Step): boolean {
  return measurement !== null && held_out === null;
}

/** Version 0.1.0 recorded no parent, which was always the kept version. */
export function withParents(steps: readonly Step[]): (Step & { parent: string })[] {
  let kept = BASELINE;
  return steps.map((step) => {
    const parent = step.parent ?? kept;
    if (step.decision === "keep") kept = versionOf(step);
    return { ...step, parent };
  });
}

/** What the steps took themselves. 0 in a review, and in a climb of version 0.1.0. */
export function attemptsOf(steps: readonly Step[]): number {
  return sum(steps, ({ attempts = 0 }) => attempts);
}

/** The steps by decision, with lost races apart. The largest group is first. */
export function byOutcome(steps: readonly Step[]): [outcome: string, steps: Step[]][] {
  const groups = groupBy(steps, (step): string => (lostRace(step) ? "lost the race" : step.decision));
  return [...groups].sort(([, a], [, b]) => b.length - a.length);
}

/** As in "38 lost the race, 2 rollback_overfit". */
export function countOutcomes(steps: readonly Step[]): string {
  return byOutcome(steps)
    .map(([outcome, { length }]) => `${length} ${outcome}`)
    .join(", ");
}

/** What the steps' changes are of. Undefined for a plain pass rate, which goes without saying. */
export function stepMeasure(steps: readonly Step[]): string | undefined {
  const isScored =
    rateNoun(steps.flatMap(({ tuning, held_out }) => [tuning ?? [], held_out ?? []].flat())) === "score";
  return steps.find(({ objective }) => objective)?.objective?.tuning.name ?? (isScored ? "score" : undefined);
}

/** The change of the objective's metric, or else of the score. Null if the step was not evaluated. */
export function stepDelta(step: Step, split: "tuning" | "held_out"): string | null {
  const [metric, delta] = [step.objective?.[split], step[`${split}_delta`]];
  return metric ? formatDelta(metric, metric.delta) : delta === null ? null : points(delta);
}

/** As in "tuning +12.5 pp, held out +0.0 pp". Null if the step was not evaluated. */
export function stepDeltas(step: Step): string | null {
  const [measure, tuning, heldOut] = [
    stepMeasure([step]),
    stepDelta(step, "tuning"),
    stepDelta(step, "held_out"),
  ];
  // A lost race ran only some cases, so its change is not that of the split.
  const rest = heldOut ? `, held out ${heldOut}` : ` on ${pluralize(step.tuning?.cases ?? 0, "case")}`;
  return tuning && `${measure ? `${measure}: ` : ""}tuning ${tuning}${rest}`;
}

/** What a step adds to its parent, if not a proposal: another variant, or another step's edit. */
export function stepOrigin({ variant, combines }: Step): string[] {
  return [
    ...(variant === undefined ? [] : [`on ${variant}`]),
    ...(combines === undefined ? [] : [`with the edit of ${stepName(combines)}`]),
  ];
}

export function describeDrop({ dropped_after, held_out, attempts }: Step): string[] {
  if (!dropped_after) return [];
  const after = held_out || !attempts ? pluralize(dropped_after, "repeat") : pluralize(attempts, "attempt");
  return [`dropped after ${after}`];
}
