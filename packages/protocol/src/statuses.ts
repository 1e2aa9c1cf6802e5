// Apart from the schemas, so that a report's page can use these and bundle no zod.
import type { Mishap, Status } from "./attempts.ts";

/** The app's own ways to fail. Each counts as a failure and is never retried. */
export const MISHAPS = ["crashed", "timed_out", "out_of_memory", "output_too_large"] as const;

export function isMishap(status: Status): status is Mishap {
  return MISHAPS.some((mishap) => mishap === status);
}

export function wasGraded({ status }: { status: Status }): boolean {
  return status === "passed" || status === "failed";
}
