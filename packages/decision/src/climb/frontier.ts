// Reports import this too, so it must not need the rest of the engine.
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
