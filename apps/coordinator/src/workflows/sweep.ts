import {
  type SurveyedAttempt,
  graderFlips,
  hasTooManyErrors,
  reportOnSweep,
  sweepSurvey,
  warningsFirst,
} from "@evalfarm/decision";
import { subjectTraits } from "@evalfarm/protocol";
import type { Run } from "../run.ts";
import type { Scope, StoredAttempt } from "../store/attempts.ts";
import { type Pass, scopesOf } from "../subjects/pass.ts";
import type { Subject } from "../subjects/subject.ts";
import { tooManyErrors } from "./attempt-errors.ts";

/** Without its logs, as all the attempts at a case are held at once. */
function surveyed(attempt: StoredAttempt, isGradedOnFiles: boolean): SurveyedAttempt {
  const { status, checks, message, output, calls, usage, cost_usd, duration_ms, stop_reason, model } =
    attempt;
  const standIn = isGradedOnFiles ? "" : typeof output === "string" ? output : output.blob;
  return {
    status,
    checks,
    message,
    output: standIn,
    calls,
    usage,
    cost_usd,
    duration_ms,
    stop_reason,
    model,
  };
}

/** Reports on what the store has. Returns what keeps the sweep from being complete. */
async function report(
  run: Run,
  subject: Subject,
  scopes: readonly Scope[],
  isWhole: boolean,
): Promise<Error[]> {
  const { store, spec } = run;
  const { gradesFiles } = subjectTraits(spec);
  const survey = sweepSurvey(spec.variants, spec.min_effect, isWhole);
  for await (const { position, item } of store.cases.inOrder(run.id)) {
    const attempts = scopes.map((scope) =>
      Array.from(store.attempts.ofCase(scope, position), (attempt) => surveyed(attempt, gradesFiles)),
    );
    survey.add(item, attempts);
  }
  const scored = reportOnSweep(survey);
  const findings = [
    ...graderFlips(run.state.graded_twice),
    ...scored.findings,
    ...(await subject.findings(scopes, scored.findings)),
  ];
  // Part of the data gives no verdict on which variant is better.
  const comparisons = isWhole ? scored.comparisons : [];
  run.update({ sweep: { ...scored, comparisons, findings: warningsFirst(findings) } });
  const { measurements } = survey;
  return scopes.flatMap((scope, index) => {
    const measurement = measurements[index] ?? [];
    return hasTooManyErrors(measurement)
      ? tooManyErrors(run, scope, measurement, `variant ${scope.variant}`)
      : [];
  });
}

/** Every case, repeat and variant of the workspace as it is. A sweep that stops early still reports what it has. */
export async function sweep(run: Run, subject: Subject, pass: Pass): Promise<void> {
  const obstacles: unknown[] = [];
  await subject.measure(pass).catch((error: unknown) => obstacles.push(error));
  await subject.publishFiles();
  obstacles.push(...(await report(run, subject, scopesOf(run, pass), obstacles.length === 0)));
  if (obstacles.length > 0) throw obstacles[0];
}
