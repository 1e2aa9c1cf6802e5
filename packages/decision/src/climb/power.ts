import type { Settling } from "@evalfarm/protocol";
import { pluralize } from "@evalfarm/util";
import { type Pair, differencesOf, side } from "../comparison.ts";
import { clustersOf, quantileOf, sum } from "../intervals.ts";
import { varianceOfScores } from "../noise.ts";

/** The sign-flip test cannot reach 5% on fewer: 1/2⁴ is above it. */
export const MIN_RISES = 5;

const Z_ONE_SIDED = 1.6448536269514722;
/** For four chances in five that a test finds what is there. */
const Z_POWER = 0.8416212335729143;
const MAX_CASES = 1_000_000;
const MAX_REPEATS_FACTOR = 20;

/** What a test would be run on. Cases of one group count as one. */
export interface Design {
  clusters: number;
  casesPerCluster: number;
  /** Of one cluster's mean change of score. */
  variance: number;
  /** The part of `variance` that repeats shrink. */
  sampling: number;
}

export function designOf(pairs: readonly Pair[]): Design {
  const clusters = clustersOf(differencesOf(pairs));
  const casesPerCluster = pairs.length / clusters.length;
  const mean = sum(clusters, (cluster) => cluster.score) / pairs.length;
  const squares = sum(clusters, (cluster) => ((cluster.score - mean * cluster.cases) / casesPerCluster) ** 2);
  const variance = squares / Math.max(1, clusters.length - 1);
  const within = varianceOfScores(side(pairs, "before")) + varianceOfScores(side(pairs, "after"));
  return {
    clusters: clusters.length,
    casesPerCluster,
    variance,
    sampling: Math.min(variance, within / casesPerCluster),
  };
}

/** Whether the sign-flip test would be likely to find a gain of this size. */
export function findsGain({ clusters, variance }: Design, gain: number): boolean {
  const needed = Z_ONE_SIDED * Math.sqrt(variance + gain ** 2) + Z_POWER * Math.sqrt(variance);
  const rises = (clusters * gain ** 2) / (variance + gain ** 2);
  return rises >= MIN_RISES - 1e-9 && gain * Math.sqrt(clusters) >= needed;
}

/** The padded bound on the loss, were the observed change exactly zero. */
export function boundAtNoChange({ clusters, variance }: Design): number {
  return quantileOf(0.95, clusters) * Math.sqrt((variance * clusters + 1) / (clusters * (clusters + 1)));
}

/** Whether the bound on the loss would be likely to stay within `room`. */
export function boundsLoss(design: Design, room: number): boolean {
  return boundAtNoChange(design) + Z_POWER * Math.sqrt(design.variance / design.clusters) <= room;
}

/** The least whole number in the range that suffices, given that all above it do. */
function leastSufficient(least: number, most: number, suffices: (count: number) => boolean): number | null {
  if (!suffices(most)) return null;
  let [low, high] = [least, most];
  while (low < high) {
    const middle = Math.floor((low + high) / 2);
    if (suffices(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** The cases, or else the repeats, with which a design would suffice. Null where no number within reason would. */
export function sizeFor(
  design: Design,
  suffices: (design: Design) => boolean,
): Pick<Settling, "cases" | "repeats_factor"> {
  const clusters = leastSufficient(design.clusters + 1, MAX_CASES, (count) =>
    suffices({ ...design, clusters: count }),
  );
  const repeats_factor = leastSufficient(2, MAX_REPEATS_FACTOR, (factor) =>
    suffices({ ...design, variance: design.variance - design.sampling * (1 - 1 / factor) }),
  );
  return {
    cases: clusters && Math.ceil(clusters * design.casesPerCluster),
    repeats_factor: design.sampling > 0 ? repeats_factor : null,
  };
}

/** As in "about 40 sealed cases, or 3× the repeats". Empty where nothing would do. */
export function describeSettling(
  { cases, repeats_factor, max_quality_drop }: Settling,
  kind: string,
): string {
  return [
    cases && `about ${pluralize(cases, `${kind} case`)}`,
    repeats_factor && `${repeats_factor}× the repeats`,
    max_quality_drop && `max_quality_drop = ${max_quality_drop}`,
  ]
    .filter(Boolean)
    .join(", or ");
}

/** Upward to a tenth of a point, so that the figure, copied into a config, is enough. */
export function roundedUp(share: number): number {
  return Math.ceil(share * 1000) / 1000;
}
