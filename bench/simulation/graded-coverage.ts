import {
  type Measurement,
  breakdownOf,
  changeOf,
  compareSlices,
  pairUp,
  rateOf,
  tallyCase,
} from "@evalfarm/decision";
import { covers } from "./coverage.ts";
import { METRIC, gradedAttempt } from "./graded-app.ts";
import { Random } from "./random.ts";

export const GRADED_SIZES = [30, 60, 120] as const;

/** The values of a score or a metric, in two versions. Each case has one attempt, which is the hardest to cover. */
export interface Shape {
  name: string;
  kind: "score" | "metric";
  /** The true mean before, and its true change. */
  truth: [mean: number, change: number];
  draw(random: Random): [before: number, after: number];
}

/** The edit closes a fifth of each case's gap to 1, on average. */
function improving(name: string, mean: number, scoreOf: (random: Random) => number): Shape {
  const draw: Shape["draw"] = (random) => {
    const before = scoreOf(random);
    return [before, before + (1 - before) * 0.4 * random.uniform()];
  };
  return { name, kind: "score", truth: [mean, (1 - mean) / 5], draw };
}

/** Scores from `lowest` to 1, but for a share of zeros, which a small sample may lack. The edit adds as many again. */
function rareZeros(name: string, lowest: number, share: number): Shape {
  const mean = ((1 + lowest) / 2) * (1 - share);
  const draw: Shape["draw"] = (random) => {
    const before = random.uniform() < share ? 0 : lowest + (1 - lowest) * random.uniform();
    return [before, random.uniform() < share ? 0 : before];
  };
  return { name, kind: "score", truth: [mean, -mean * share], draw };
}

/** The logarithm has a deviation of `sigma`, of which 0.3 is drawn anew for each attempt. The edit saves 30%. */
function lognormal(name: string, sigma: number, zeros = 0): Shape {
  const mean = Math.exp(sigma ** 2 / 2) * (1 - zeros);
  const draw: Shape["draw"] = (random) => {
    const size = random.uniform() < zeros ? 0 : Math.exp(random.normal(0, Math.sqrt(sigma ** 2 - 0.3 ** 2)));
    return [size * Math.exp(random.normal(0, 0.3)), 0.7 * size * Math.exp(random.normal(0, 0.3))];
  };
  return { name, kind: "metric", truth: [mean, -0.3 * mean], draw };
}

export const SHAPES: readonly Shape[] = [
  improving("symmetric scores", 0.5, (random) => (random.uniform() + random.uniform()) / 2),
  improving("skewed scores", 0.8, (random) => 1 - random.uniform() ** 4),
  rareZeros("scores from 0.98 to 1, with 8% zeros", 0.98, 0.08),
  rareZeros("scores from 0.8 to 1, with 5% zeros", 0.8, 0.05),
  rareZeros("passes, with 8% fails", 1, 0.08),
  lognormal("a lognormal metric, σ = 1", 1),
  lognormal("the same, with 50% zeros", 1, 0.5),
  lognormal("a lognormal metric, σ = 1.5", 1.5),
];

function measurementOf({ kind }: Shape, values: readonly number[]): Measurement {
  return values.map((value, index) =>
    tallyCase({ id: String(index) }, [
      kind === "score"
        ? gradedAttempt({ similarity: { pass: value >= 0.5, score: value } })
        : gradedAttempt({ exact: { pass: true } }, { [METRIC]: value }),
    ]),
  );
}

/** How often the 95% intervals that a report shows, of a mean and of its change, contain the true value. */
export function gradedCoverage(
  shape: Shape,
  cases: number,
  trials: number,
): { mean: number; change: number } {
  const random = new Random("coverage", shape.name, cases);
  const covered = { mean: 0, change: 0 };
  for (let trial = 0; trial < trials; trial++) {
    const values = Array.from({ length: cases }, () => shape.draw(random));
    const before = measurementOf(
      shape,
      values.map(([value]) => value),
    );
    const after = measurementOf(
      shape,
      values.map(([, value]) => value),
    );
    const [mean, change] =
      shape.kind === "score"
        ? [rateOf(before).score_interval_95, changeOf(pairUp(before, after))]
        : [breakdownOf(before).metrics[0]?.interval_95, compareSlices(before, after)[0]];
    covered.mean += covers(mean ?? null, shape.truth[0]);
    covered.change += covers(change?.delta_interval_95 ?? null, shape.truth[1]);
  }
  return { mean: covered.mean / trials, change: covered.change / trials };
}
