import { reviewSeconds } from "../review-scaling.ts";
import { type Figure, medians } from "./figure.ts";
import { COMMAND } from "./sweep.ts";

const CASES = { small: 10_000, large: 100_000 };

/** Another build's `apps/cli/bin/evalfarm.js`, to compare with. */
const OTHER_COMMAND = process.env.BENCH_COMPARE;

export async function reviewFigures(): Promise<Figure[]> {
  const { small, ours, other } = await medians({
    small: () => reviewSeconds(COMMAND, CASES.small),
    ours: () => reviewSeconds(COMMAND, CASES.large),
    other: async () => (OTHER_COMMAND ? reviewSeconds(OTHER_COMMAND, CASES.large) : NaN),
  });
  const figure = (against: string, baseline: number, most: number): Figure => ({
    measure: `reviews of 100,000 cases against ${against}`,
    unit: " s",
    ours,
    baseline,
    target: { most },
  });
  return [figure("10,000", small, 12), ...(OTHER_COMMAND ? [figure("another build", other, 0.2)] : [])];
}
