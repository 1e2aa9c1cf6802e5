import { type Scores, countStatus, describeErrors } from "@evalfarm/decision";
import { APP_FAILURES, type Status } from "@evalfarm/protocol";
import { containerHint, pluralize } from "@evalfarm/util";
import { Incomplete, type Run } from "../run.ts";
import type { Scope } from "../store/attempts.ts";

/** A test that its suite skipped is no fault. */
function withStatus(part: Scores, status: Status): Scores {
  return part.filter((tally) => (tally.statuses[status] ?? 0) > (status === "error" ? tally.skipped : 0));
}

/** Taken from `part` alone, so that it tells nothing of a sealed case. */
function exampleOf(run: Run, scope: Scope, part: Scores, status: Status): string {
  const first = withStatus(part, status)[0];
  return (first && run.store.attempts.firstWith(scope, first.id, status)?.message) ?? "no check was assessed";
}

export function explainErrors(run: Run, scope: Scope, part: Scores, partName: string): string {
  const example = exampleOf(run, scope, part, "error");
  return `${describeErrors(part, partName)} The first: ${example}.${containerHint(example)}`;
}

/** What ends a run where too much of `part` is `error` to draw anything from the rest. */
export function tooManyErrors(run: Run, scope: Scope, part: Scores, partName: string): Incomplete {
  // A suite's attempts cannot be run again one by one.
  run.store.results.redoOnResume(scope, "evaluate");
  return new Incomplete(explainErrors(run, scope, part, partName));
}

/** One line for each way in which attempts went ungraded, with an example. */
export function ungradedNotices(run: Run, scope: Scope, part: Scores, name: string): string[] {
  return [...APP_FAILURES, "error" as const].flatMap((status) => {
    const count = countStatus(withStatus(part, status), status);
    if (count === 0) return [];
    return `${name}: ${pluralize(count, "attempt")} ended as ${status}. The first: ${exampleOf(run, scope, part, status)}`;
  });
}
