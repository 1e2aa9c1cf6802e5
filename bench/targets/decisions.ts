import { reviewSeconds } from "../review-scaling.ts";
import { type Figure, medians } from "./figure.ts";

const CASES = { small: 10_000, large: 100_000 };

export async function reviewFigures(): Promise<Figure[]> {
  const seconds = await medians({
    baseline: () => reviewSeconds(CASES.small),
    ours: () => reviewSeconds(CASES.large),
  });
  return [
    { measure: "reviews of 100,000 cases against 10,000", unit: " s", ...seconds, target: { most: 12 } },
  ];
}
