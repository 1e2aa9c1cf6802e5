// Kept apart from the schemas, so that browser code can import these without bundling zod.

/** The ways in which the app itself can fail. Each counts as a failed attempt and is never retried. */
export const APP_FAILURES = [
  "crashed",
  "timed_out",
  "out_of_memory",
  "output_too_large",
  "over_limit",
] as const;
export type AppFailure = (typeof APP_FAILURES)[number];

/** `error` is a fault of ours, a provider's or a grader's, and is left out of every score. */
export const STATUSES = ["passed", "failed", ...APP_FAILURES, "error"] as const;
export type Status = (typeof STATUSES)[number];

export function isAppFailure(status: Status): status is AppFailure {
  return status !== "error" && !wasGraded({ status });
}

export function wasGraded({ status }: { status: Status }): boolean {
  return status === "passed" || status === "failed";
}

/** The `error` of a model call whose client disconnected before the reply ended. */
export const HUNG_UP = "the sandbox hung up";
