import { UserError } from "@evalfarm/util";
import { IncompleteError } from "../run.ts";
import type { WorkflowRun } from "../workflow-run.ts";
import type { Pass } from "../subjects/pass.ts";
import type { Subject } from "../subjects/subject.ts";

/** Goes through the baseline's jobs, of which all that are not reused end in error at once. */
export async function dryRun(run: WorkflowRun, subject: Subject, baseline: Pass): Promise<void> {
  const includes: Pass["includes"] = ({ split }) => !run.spec.climb || split !== "sealed";
  await subject.measure({ ...baseline, includes }).catch((error: unknown) => {
    if (!(error instanceof IncompleteError || error instanceof UserError)) throw error;
  });
  // It ends as interrupted, so that nothing takes it for a measurement.
  run.stop();
  run.signal.throwIfAborted();
}
