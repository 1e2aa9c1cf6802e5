import {
  type ObservedAttempt,
  graderFlips,
  hasTooManyErrors,
  reportOnSweep,
  findUnknownMeasure,
  sweepHealthCheck,
  warningsFirst,
} from "@evalfarm/decision";
import { type SweepReport, subjectTraits } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import type { WorkflowRun } from "../workflow-run.ts";
import type { Scope, StoredAttempt } from "../store/attempts.ts";
import { type Pass, scopesOf } from "../subjects/pass.ts";
import type { Subject } from "../subjects/subject.ts";
import { tooManyErrors } from "./attempt-errors.ts";

/** Drops an attempt's logs and long output, since all the attempts at a case are held in memory at once. */
function observed(attempt: StoredAttempt, isGradedOnFiles: boolean): ObservedAttempt {
  const {
    output,
    stderr: _stderr,
    transcript: _transcript,
    bodies: _bodies,
    fetches: _fetches,
    sources: _sources,
    ...rest
  } = attempt;
  return { output: isGradedOnFiles ? "" : typeof output === "string" ? output : output.blob, ...rest };
}

/** The only part of a report that keeps something of every case, which is freed when it returns. */
async function scoreAttempts(
  run: WorkflowRun,
  scopes: Scope[],
  isFinished: boolean,
): Promise<{ scored: SweepReport; errors: Error[] }> {
  const { store, spec } = run;
  const { gradesFiles } = subjectTraits(spec);
  const healthCheck = sweepHealthCheck(spec.variants, spec.min_effect, isFinished);
  const readers = scopes.map((scope) => store.attempts.readerOf(scope, scopes.length));
  for await (const { position, item } of store.cases.inOrder(run.id)) {
    const attempts: ObservedAttempt[][] = [];
    for (const ofCase of readers) {
      attempts.push((await ofCase(position)).map((attempt) => observed(attempt, gradesFiles)));
    }
    healthCheck.add(item, attempts);
  }
  const scored = reportOnSweep(healthCheck);
  const { measurements } = healthCheck;
  const unknown = isFinished && spec.gate && findUnknownMeasure(measurements.flat(), spec.gate);
  const errors: Error[] = [];
  for (const [index, scope] of scopes.entries()) {
    const measurement = measurements[index] ?? [];
    if (!hasTooManyErrors(measurement)) continue;
    errors.push(await tooManyErrors(run, scope, measurement, `variant ${scope.variant}`));
  }
  if (unknown) errors.push(new UserError(`${unknown} Correct the config, and add --resume.`));
  return { scored, errors };
}

/** Reports on the stored attempts. Returns what keeps the sweep from being complete, such as a variant's errors. */
export async function reportOnAttempts(
  run: WorkflowRun,
  subject: Subject,
  scopes: Scope[],
  isFinished: boolean,
): Promise<Error[]> {
  const { scored, errors } = await scoreAttempts(run, scopes, isFinished);
  const findings = [
    ...graderFlips(run.state.graded_twice),
    ...scored.findings,
    ...(await subject.findings(scopes, scored.findings)),
  ];
  // An unfinished sweep does not compare its variants.
  const comparisons = isFinished ? scored.comparisons : [];
  run.update({ sweep: { ...scored, comparisons, findings: warningsFirst(findings) } });
  return errors;
}

/** Measures every case, repeat and variant of the workspace. A sweep that stops early still reports what it has. */
export async function sweep(run: WorkflowRun, subject: Subject, pass: Pass): Promise<void> {
  const errors: unknown[] = [];
  await subject.measure(pass).catch((error: unknown) => errors.push(error));
  await subject.publishFiles();
  errors.push(...(await reportOnAttempts(run, subject, scopesOf(run, pass), errors.length === 0)));
  if (errors.length > 0) throw errors[0];
  const baselines = await subject.baselines(pass);
  if (run.state.sweep) run.update({ sweep: { ...run.state.sweep, baselines } });
}
