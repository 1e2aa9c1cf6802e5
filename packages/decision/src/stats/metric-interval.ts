import type { Interval } from "@evalfarm/protocol";
import { sum } from "@evalfarm/util";
import { type Cluster, cachedTQuantile, meanOfClusters } from "./intervals.ts";

/** A sample of n understates a long tail's skewness, so 1 + this / n times it is allowed for. Chosen by simulation. */
const SKEW_BIAS = 5;

function shapeOf(values: readonly number[]): { deviation: number; skew: number; max: number } {
  const count = values.length;
  const mean = sum(values, Number) / count;
  const deviation = Math.sqrt(sum(values, (value) => (value - mean) ** 2) / (count - 1));
  const cubes = deviation && sum(values, (value) => ((value - mean) / deviation) ** 3);
  return {
    deviation,
    skew: (cubes * count) / ((count - 1) * Math.max(1, count - 2)),
    max: values.reduce((max, value) => Math.max(max, value)),
  };
}

/** How far above `mean`, which is that of the values, the true mean may lie. */
function upperMargin(values: readonly number[], mean: number, level: number): number {
  const count = values.length;
  const own = shapeOf(values);
  // One large case that went the other way hides the long tail of a change, which the sizes of the changes still show.
  const sizes = mean > 0 ? shapeOf(values.map(Math.abs)) : own;
  const plain = cachedTQuantile(level, count - 1) / Math.sqrt(count);
  // The transformation is not monotonic in the skewness, so each is tried.
  const extended = [own.skew, own.skew * (1 + SKEW_BIAS / count), sizes.skew].map((skew) =>
    skew < 1e-6 ? plain : (3 / skew) * (1 - Math.cbrt(1 - skew * (plain + skew / (6 * count)))),
  );
  return own.deviation * Math.max(plain, ...extended) + Math.max(0, sizes.max - mean) / count;
}

/**
 * A confidence interval for the mean of unbounded values, or null for a single cluster. It is the t interval, extended
 * on the side of the longer tail by Hall's (1992) transformation, since a sample of skewed values tends to lack its
 * largest ones. Each end also moves as far as one more case like the most extreme on its side would move the mean.
 * `level` is per bound.
 */
export function skewAwareInterval(clusters: readonly Cluster[], level: number): Interval | null {
  if (clusters.length < 2) return null;
  const mean = meanOfClusters(clusters);
  const size = sum(clusters, ({ cases }) => cases) / clusters.length;
  const values = clusters.map(({ score, cases }) => mean + (score - mean * cases) / size);
  const mirrored = values.map((value) => -value);
  return [mean - upperMargin(mirrored, -mean, level), mean + upperMargin(values, mean, level)];
}
