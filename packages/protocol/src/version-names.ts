// Apart from the schemas, so that a page can name a version without bundling them.
import type { Step } from "./verdicts.ts";

/** The name of the version that was submitted. A sweep has no other. */
export const BASELINE = "00-baseline";

/** The name of a sweep's only measurement, and of a climb's first measurement of each version. */
export const MAIN = "main";

/** Names a step's version, as in `03`, and `03-2` for the same iteration's second candidate. */
export function versionOf({ iteration, candidate }: Pick<Step, "iteration" | "candidate">): string {
  return `${String(iteration).padStart(2, "0")}${candidate > 1 ? `-${candidate}` : ""}`;
}

/** Names a version for the reader, as in `3` or `3-2`. */
export function stepName(version: string): string {
  return version.replace(/^0(?=\d)/, "");
}

/** The name of the measurement in which the `strict` rules run the sealed cases, for the baseline and the kept version. */
export function sealedMeasurement(kept: string): string {
  return `sealed-${kept}`;
}
