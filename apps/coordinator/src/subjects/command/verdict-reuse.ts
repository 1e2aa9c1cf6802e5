import type { CaseGrader } from "@evalfarm/graders";
import type { Attempt, Case, GraderVerdict, JobKey } from "@evalfarm/protocol";
import { hashOf } from "@evalfarm/workspace";
import type { WorkflowRun } from "../../workflow-run.ts";

// Lets a regrade keep the verdicts of the commands and judges that have not changed.

/** The measurement under which a regrade stores the verdicts that it keeps, as if their jobs had run. */
export const REUSED_VERDICTS = "reused-verdicts";

/** A hash of all that decides a grader's verdict on an output. Its name, weight and threshold only apply afterwards. */
export function verdictKey(
  run: WorkflowRun,
  { grader, spec: { settings, program, model, column } }: CaseGrader,
  { split, check, baselines, ...item }: Case,
  variant: string,
  folder = program?.folder,
): string {
  const { image, build, env, mounts } = run.spec.sandbox;
  const values = run.spec.variants.find(({ name }) => name === variant)?.values;
  const command = grader.uses === "command" && [program?.command, folder, values, image, build, env, mounts];
  const frozen = typeof settings["baseline"] === "string" ? [baselines?.[settings["baseline"]]] : [];
  return hashOf(
    JSON.stringify([grader.name, settings, model, command, item, ...frozen, ...(column ? [column] : [])]),
  ).slice(0, 20);
}

/** The verdict that this grader gave in an earlier run, if neither it nor the case has changed and it was complete. */
export function earlierVerdict(
  run: WorkflowRun,
  prepared: CaseGrader,
  item: Case,
  { sources, variant }: Attempt,
): GraderVerdict | undefined {
  const { reuse, program } = prepared.spec;
  if (!reuse || !prepared.grader.uses) return undefined;
  return [program?.folder, ...reuse.earlier_folders]
    .map((folder) => sources?.verdicts[verdictKey(run, prepared, item, variant, folder)])
    .find((verdict) => verdict && Object.values(verdict.checks).every(({ pass }) => pass !== null));
}

/** @param key the key of the grader's own job. */
export async function reusedVerdict({ store }: WorkflowRun, key: JobKey): Promise<GraderVerdict | undefined> {
  const result = await store.results.find("grade", { ...key, measurement: REUSED_VERDICTS });
  return result?.kind === "grade" ? { checks: result.checks, metrics: result.metrics } : undefined;
}
