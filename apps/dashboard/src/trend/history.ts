import type { Trend, TrendPoint } from "@evalfarm/protocol";
import { compareText, groupBy, sum } from "@evalfarm/util";

/** How many runs on either side of a fall show whether it lasted. */
const WINDOW = 5;
/** A fall of less than this share of the largest is not worth a look. */
const MIN_SHARE = 0.5;

export interface Series {
  variant: string;
  /** The points on the main branch, and the rest. */
  line: TrendPoint[];
  others: TrendPoint[];
}

export interface TrendHistory {
  /** One point of each run, oldest first. */
  runs: TrendPoint[];
  /** `main` or `master`, or else the branch with the most runs, which the lines follow. */
  branch: string | null;
  series: Series[];
}

export function historyOf({ variants }: Pick<Trend, "variants">): TrendHistory {
  const byRun = new Map(variants.flatMap(({ points }) => points.map((point) => [point.run, point] as const)));
  const runs = [...byRun.values()].sort((a, b) => compareText(a.created_at, b.created_at));
  const branches = [...groupBy(runs, (run) => run.branch)].sort((a, b) => b[1].length - a[1].length);
  const [branch = null] =
    branches.find(([name]) => name === "main" || name === "master") ?? branches[0] ?? [];
  const series = variants.map(({ variant, points }) => ({
    variant,
    line: points.filter((point) => point.branch === branch),
    others: points.filter((point) => point.branch !== branch),
  }));
  return { runs, branch, series };
}

/** The run before it on its own branch, or else on the main one. */
export function runBefore({ runs, branch }: TrendHistory, index: number): TrendPoint | undefined {
  const earlier = runs.slice(0, index);
  return (
    earlier.findLast((run) => run.branch === runs[index]?.branch) ??
    earlier.findLast((run) => run.branch === branch)
  );
}

export interface Fall {
  variant: string;
  before: TrendPoint;
  after: TrendPoint;
}

/** A trial with `--limit` says little about a whole sweep. */
function hasSimilarSize(a: TrendPoint, b: TrendPoint): boolean {
  return Math.max(a.cases, b.cases) <= 2 * Math.min(a.cases, b.cases);
}

function meanScore(points: readonly TrendPoint[]): number {
  return sum(points, ({ score }) => score) / points.length;
}

/**
 * The runs at which a score fell most. A fall counts together with the change of the mean around it, or among
 * hundreds of noisy runs some chance dip would outrank a lasting fall.
 */
export function largestFalls(series: readonly Series[], count: number): Fall[] {
  const falls = series.flatMap(({ variant, line }) =>
    line.flatMap((after, index) => {
      const similar = (start: number, end: number): TrendPoint[] =>
        line.slice(Math.max(0, start), end).filter((point) => hasSimilarSize(point, after));
      const earlier = similar(index - WINDOW, index);
      const before = earlier.at(-1);
      if (!before || after.score >= before.score) return [];
      const lasting = meanScore(earlier) - meanScore(similar(index, index + WINDOW));
      const own = before.score - after.score;
      // Capped, or a small dip next to a large fall would share in it.
      return { variant, before, after, size: own + Math.min(own, lasting) };
    }),
  );
  const [largest] = falls.sort((a, b) => b.size - a.size);
  const notable = falls.filter(({ size }) => size > MIN_SHARE * Math.max(0, largest?.size ?? 0));
  return [...groupBy(notable, ({ after }) => after.run).values()]
    .slice(0, count)
    .flatMap((own) => own.slice(0, 1));
}
