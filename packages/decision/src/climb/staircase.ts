// A cost or latency climb over several variants steps down to the cheapest that holds quality.
import {
  type FrontierPoint,
  type Noise,
  type Rate,
  type Step,
  versionOf,
  BASELINE,
} from "@evalfarm/protocol";
import { sum } from "@evalfarm/util";
import { scoreOf } from "../figures.ts";
import type { Measured } from "./measurement-source.ts";
import type { Measurer } from "./measurer.ts";
import { decideOnGain } from "./paired-step.ts";
import { compare } from "./rule-set.ts";
import type { Trial } from "./trial.ts";

/** A variant whose tuning score is at most this much lower than is allowed may be within an edit's reach. */
const MAX_GAP = 0.3;

/** The best of the variants that are cheaper than the kept version, and lost only by a gap that an edit may close. */
export function closestBehind(
  trials: readonly Trial[],
  baseline: Measured,
  kept: Measured,
  measurer: Measurer,
): Measured | null {
  const withinReach = trials.flatMap(({ outcome: { decision }, measured }) => {
    if (!measured || (decision !== "rollback_regression" && decision !== "rollback_guardrail")) return [];
    const { cost } = compare(kept.tallies, measured.tallies, measurer);
    const { delta } = compare(baseline.tallies, measured.tallies, measurer).tuning;
    return cost && cost.ratio < 1 && -delta <= measurer.rules.max_quality_drop + MAX_GAP
      ? { measured, delta }
      : [];
  });
  return withinReach.sort((a, b) => b.delta - a.delta)[0]?.measured ?? null;
}

/** Marks an edit that lifts the variant that is behind, though not far enough to be kept. */
export function markIfNarrowing(trial: Trial, behind: Measured, measurer: Measurer): Trial {
  const { outcome, measured } = trial;
  if (!measured || outcome.decision === "keep" || !outcome.cost || outcome.cost.ratio >= 1) return trial;
  const gain = decideOnGain(compare(behind.tallies, measured.tallies, measurer), measurer.rules);
  if (gain.decision !== "keep") return trial;
  return {
    ...trial,
    outcome: { ...outcome, decision: "narrows_gap", reason: `${gain.reason}, but ${outcome.reason}` },
  };
}

/** Each version's variant: its own, or else its parent's. */
export function variantsByVersion(steps: readonly Step[], baselineVariant: string): Map<string, string> {
  const variants = new Map([[BASELINE, baselineVariant]]);
  for (const step of steps) {
    variants.set(versionOf(step), step.variant ?? variants.get(step.parent ?? BASELINE) ?? baselineVariant);
  }
  return variants;
}

/** The baseline, each variant that was tried and each edit that was built on, from the cheapest up. Empty without variants. */
export function frontierOf(
  steps: readonly Step[],
  noise: Noise | null,
  baselineVariant: string,
): FrontierPoint[] {
  const first = steps.find(({ variant, cost }) => variant !== undefined && cost)?.cost;
  if (!first || !noise) return [];
  const variants = variantsByVersion(steps, baselineVariant);
  const pointOf = (version: string, rates: Rate[], cost: number): Omit<FrontierPoint, "on_frontier"> => ({
    variant: variants.get(version) ?? baselineVariant,
    version,
    score: sum(rates, (rate) => rate.cases * (scoreOf(rate).mean ?? 0)) / sum(rates, ({ cases }) => cases),
    cost,
  });
  const points = [
    pointOf(BASELINE, [noise.tuning, noise.held_out], first.baseline_mean),
    ...steps.flatMap((step) => {
      const { variant, decision, tuning, held_out, cost } = step;
      const isShown = variant !== undefined || decision === "keep" || decision === "narrows_gap";
      return isShown && tuning && held_out && cost
        ? pointOf(versionOf(step), [tuning, held_out], cost.current_mean)
        : [];
    }),
  ].sort((a, b) => a.cost - b.cost || b.score - a.score);
  return points.map((point, at) => ({
    ...point,
    on_frontier: points.slice(0, at).every(({ score }) => score < point.score),
  }));
}
