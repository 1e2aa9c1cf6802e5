import { reviewSeconds } from "../review-scaling.ts";
import { MIN_SAVING, MAX_MERGE_SHIFT, droppingFigures } from "../simulation/dropping.ts";
import { type Figure, medians } from "./figure.ts";

const CASES = { small: 10_000, large: 100_000 };
const CLIMBS = 2000;

export async function reviewFigures(): Promise<Figure[]> {
  const seconds = await medians({
    baseline: () => reviewSeconds(CASES.small),
    ours: () => reviewSeconds(CASES.large),
  });
  return [
    { measure: "reviews of 100,000 cases against 10,000", unit: " s", ...seconds, target: { most: 12 } },
  ];
}

/** The worst row for each target. The simulation is seeded, so one round gives the median. */
export async function earlyDroppingFigures(): Promise<Figure[]> {
  const rows = await droppingFigures(CLIMBS);
  const leastSaved = rows.reduce((least, row) => (row.saving < least.saving ? row : least));
  const shifts = rows.map((row) => Math.abs(row.withDropping.mergeRate - row.withoutDropping.mergeRate));
  return [
    {
      measure: "attempts on useless edits with early dropping against without, in the worst row",
      unit: "",
      ours: leastSaved.withDropping.uselessAttempts,
      baseline: leastSaved.withoutDropping.uselessAttempts,
      target: { most: 1 - MIN_SAVING },
    },
    {
      measure: "the largest shift in merges that it causes, against the bound",
      unit: " points",
      ours: 100 * Math.max(...shifts),
      baseline: 100 * MAX_MERGE_SHIFT,
      target: { most: 1 },
    },
  ];
}
