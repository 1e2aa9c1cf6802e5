import { type Interval, RULES_VERSION } from "@evalfarm/protocol";
import { memoize, sum } from "@evalfarm/util";
import tQuantile from "@stdlib/stats-base-dists-t-quantile";

/** The significance level: a change is "beyond noise" if its p-value is at most this. */
export const SIGNIFICANCE_LEVEL = 0.05;
export const Z_95 = 1.959963984540054;

/** Snaps floating-point error to zero, so that sums of thirds and the like do not count as a rise or a fall. */
export function withoutRounding(difference: number): number {
  return Math.abs(difference) < 1e-10 ? 0 : difference;
}

/** The Wilson score interval for a proportion. */
export function wilson(rate: number, size: number, quantile: number = Z_95): Interval {
  const spread = quantile ** 2 / size;
  const centre = (rate + spread / 2) / (1 + spread);
  const half = Math.sqrt(spread * rate * (1 - rate) + spread ** 2 / 4) / (1 + spread);
  return [rate === 0 ? 0 : Math.max(0, centre - half), rate === 1 ? 1 : Math.min(1, centre + half)];
}

/** One independent sample: a group of related cases, or a single case. `score` is the sum of their scores. */
export interface Cluster {
  cases: number;
  score: number;
}

/** One case's score or change of score, with the case's group. */
export interface GroupedValue {
  group: string | undefined;
  value: number;
}

const MAX_SHARED_CLUSTERS = 100;

/** Sums each group's values. A case without a group is a cluster of its own. */
export function clustersBy<Item extends { group?: string | undefined }>(
  items: readonly Item[],
  valueOf: (item: Item) => number,
): Cluster[] {
  const clusters: Cluster[] = [];
  const byGroup = new Map<string, Cluster>();
  // Single cases with one value share a cluster, since most scores are one of a few.
  const byValue = new Map<number, Cluster>();
  for (const item of items) {
    const { group } = item;
    // Adding 0 turns -0 into 0.
    const score = valueOf(item) + 0;
    const known = group === undefined ? byValue.get(score) : byGroup.get(group);
    if (known && group !== undefined) {
      known.cases += 1;
      known.score += score;
      continue;
    }
    const cluster = known ?? { cases: 1, score };
    clusters.push(cluster);
    if (group !== undefined) byGroup.set(group, cluster);
    else if (!known && byValue.size < MAX_SHARED_CLUSTERS) byValue.set(score, cluster);
  }
  return clusters;
}

export function clustersOf(values: readonly GroupedValue[]): Cluster[] {
  return clustersBy(values, ({ value }) => value);
}

const quantileOf = memoize((key) => tQuantile(...(JSON.parse(key) as [number, number])));

/** A quantile of Student's t distribution. Cached, since each is found by a numerical search. */
export function cachedTQuantile(level: number, degreesOfFreedom: number): number {
  return quantileOf(`[${level},${degreesOfFreedom}]`);
}

/** The size of a sample of equal clusters that is as informative as these. */
export function kishSize(clusters: readonly Cluster[]): number {
  return sum(clusters, ({ cases }) => cases) ** 2 / sum(clusters, ({ cases }) => cases ** 2);
}

/**
 * How far beyond a net change of `share` the truth may lie, if whole cases flipped one way: Wilson's bound. A t interval
 * is too narrow where few did. The rules before version 3 did not allow for that.
 */
export function flipMargin(share: number, size: number, quantile: number, rulesVersion: number): number {
  return rulesVersion > 2 ? wilson(share, size, quantile)[1] - share : 0;
}

/**
 * A cluster-robust t confidence interval for the mean paired difference, widened to `flipMargin`. Half a pseudo-cluster
 * at +1 and half at −1 are added, or all-zero differences would give a zero-width interval. `level` is per bound: 0.975
 * for a two-sided 95% interval.
 */
export function differenceInterval(
  clusters: readonly Cluster[],
  level: number,
  rulesVersion: number = RULES_VERSION,
): Interval {
  if (clusters.length === 0) return [-1, 1];
  const padding = sum(clusters, (cluster) => cluster.cases) / clusters.length;
  const cases = padding * (clusters.length + 1);
  const mean = sum(clusters, (cluster) => cluster.score) / cases;
  const squares =
    sum(clusters, (cluster) => (cluster.score - mean * cluster.cases) ** 2) + padding ** 2 * (1 + mean ** 2);
  const error = Math.sqrt((squares * (clusters.length + 1)) / clusters.length) / cases;
  const quantile = cachedTQuantile(level, clusters.length);
  const [net, size] = [meanOfClusters(clusters), kishSize(clusters)];
  const reach = (sign: number): number => {
    const margin = flipMargin(Math.max(0, sign * net), size, quantile, rulesVersion);
    return Math.min(1, Math.max(sign * mean + quantile * error, margin > 0 ? sign * net + margin : -1));
  };
  return [-reach(-1), reach(1)];
}

/**
 * A 95% Wilson interval for a mean over cases, using the effective sample size of the clusters. Only case scores enter,
 * so duplicating attempts cannot narrow it.
 */
export function clusteredInterval(clusters: readonly Cluster[], rate: number): Interval {
  const cases = sum(clusters, (cluster) => cluster.cases);
  // One pseudo-cluster with the maximum variance keeps a few equal scores from giving a narrow interval.
  const pseudo = 0.25 * (cases / clusters.length) ** 2;
  const variance =
    (sum(clusters, (cluster) => (cluster.score - rate * cluster.cases) ** 2) + pseudo) / cases ** 2;
  const size = Math.max(kishSize(clusters), (rate * (1 - rate)) / variance);
  return wilson(rate, size, cachedTQuantile(0.975, Math.max(1, clusters.length - 1)));
}

export function meanOfClusters(clusters: readonly Cluster[]): number {
  return sum(clusters, (cluster) => cluster.score) / sum(clusters, (cluster) => cluster.cases);
}

/** The mean of values from 0 to 1, with its 95% interval, by default a pass rate's. Both are null if there are no values. */
export function boundedMean(
  clusters: readonly Cluster[],
  intervalOf: typeof clusteredInterval = clusteredInterval,
): {
  mean: number | null;
  interval: Interval | null;
} {
  if (clusters.length === 0) return { mean: null, interval: null };
  const mean = meanOfClusters(clusters);
  return { mean, interval: intervalOf(clusters, mean) };
}
