import { type Scores, countStatus, describeErrors } from "@evalfarm/decision";
import { APP_FAILURES, type Status } from "@evalfarm/protocol";
import { containerHint, pluralize } from "@evalfarm/util";
import { IncompleteError } from "../run.ts";
import type { WorkflowRun } from "../workflow-run.ts";
import type { Scope } from "../store/attempts.ts";

/** The cases that have attempts with this status. A skipped test does not count as an error. */
function withStatus(part: Scores, status: Status): Scores {
  return part.filter((tally) => (tally.statuses[status] ?? 0) > (status === "error" ? tally.skipped : 0));
}

/** The message of one such attempt. It comes from `part` alone, so that it reveals nothing of a sealed case. */
async function exampleOf(run: WorkflowRun, scope: Scope, part: Scores, status: Status): Promise<string> {
  const first = withStatus(part, status)[0];
  return (
    (first && (await run.store.attempts.firstWith(scope, first.id, status))?.message) ??
    "no check was assessed"
  );
}

export async function explainErrors(
  run: WorkflowRun,
  scope: Scope,
  part: Scores,
  partName: string,
): Promise<string> {
  const example = await exampleOf(run, scope, part, "error");
  return `${describeErrors(part, partName)} The first: ${example}.${containerHint(example)}`;
}

/** The error that stops a run when too many attempts in `part` are errors for the rest to be trusted. */
export async function tooManyErrors(
  run: WorkflowRun,
  scope: Scope,
  part: Scores,
  partName: string,
): Promise<IncompleteError> {
  // A suite's attempts cannot be retried one by one, so a resume runs all of it again.
  await run.store.results.redoOnResume(scope, "evaluate");
  return new IncompleteError(await explainErrors(run, scope, part, partName));
}

/** One notice for each status other than passed and failed, with a count and an example. */
export async function ungradedNotices(
  run: WorkflowRun,
  scope: Scope,
  part: Scores,
  name: string,
): Promise<string[]> {
  const notices: string[] = [];
  for (const status of [...APP_FAILURES, "error" as const]) {
    const count = countStatus(withStatus(part, status), status);
    if (count === 0) continue;
    const example = await exampleOf(run, scope, part, status);
    notices.push(`${name}: ${pluralize(count, "attempt")} ended as ${status}. The first: ${example}`);
  }
  return notices;
}
