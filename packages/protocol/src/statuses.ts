// Apart from the schemas, so that a report's page can use these and bundle no zod.
import type { AppFailure, Status } from "./attempts.ts";

/** The app's own ways to fail. Each counts as a failure and is never retried. */
export const APP_FAILURES = ["crashed", "timed_out", "out_of_memory", "output_too_large"] as const;

export function isAppFailure(status: Status): status is AppFailure {
  return APP_FAILURES.some((failure) => failure === status);
}

export function wasGraded({ status }: { status: Status }): boolean {
  return status === "passed" || status === "failed";
}
