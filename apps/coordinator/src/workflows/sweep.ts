import {
  callFindings,
  caseSetFindings,
  graderFlips,
  hasTooManyErrors,
  ladderOf,
  reportOnSweep,
  type SurveyedAttempt,
  sweepSurvey,
  warningsFirst,
} from "@evalfarm/decision";
import { BASELINE, type Finding, type ImagePin, MAIN, gradesFiles, runFormOf } from "@evalfarm/protocol";
import { LIMITS } from "@evalfarm/util";
import { filesOf, readTree, bytesOf } from "@evalfarm/workspace";
import type { Run } from "../run.ts";
import type { Scope, StoredAttempt } from "../store/attempts.ts";
import { suiteCalls } from "./metered-calls.ts";
import { performPass, tooManyErrors } from "./measure.ts";
import { type Pass, scopeOf } from "./pass.ts";
import { loadOutputs, reportMoves } from "./regrade.ts";
import { publishSuiteFiles } from "./suite-files.ts";

/** All that the app could have been told, or null where the workspace is too large to be read for that. */
async function promptsOf({ spec, blobs }: Run): Promise<string | null> {
  const files = filesOf(await readTree(spec.workspace, blobs));
  if (bytesOf(files) > LIMITS.harnessBytes) return null;
  const texts = [...spec.evaluation.command, ...spec.variants.flatMap(({ values }) => Object.values(values))];
  for (const { hash } of files) texts.push((await blobs.read(hash)).toString());
  return texts.join("\n");
}

async function findingsOnCases(run: Run): Promise<Finding[]> {
  const { evaluation } = run.spec;
  const cases = await run.store.cases.all(run.id);
  if (evaluation.form === "evaluate") return caseSetFindings(cases, { splitsKnown: false, prompts: null });
  const checked = cases.map((item) => ({ check: evaluation.check, ...item }));
  return caseSetFindings(checked, { splitsKnown: true, prompts: await promptsOf(run) });
}

/** A suite's calls belong to none of its attempts, so they are looked at by themselves. */
function findingsOnSuiteCalls(run: Run, scopes: readonly Scope[], known: readonly Finding[]): Finding[] {
  if (run.spec.evaluation.form === "run") return [];
  const runs = scopes.map((scope) => ({ name: scope.variant, calls: suiteCalls(run, scope) }));
  return callFindings(runs, ladderOf(run.spec.variants)).filter(({ id }) =>
    known.every((other) => other.id !== id),
  );
}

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
async function report(run: Run, scopes: readonly Scope[], isWhole: boolean): Promise<Error[]> {
  const { store, spec } = run;
  const survey = sweepSurvey(spec.variants, spec.min_effect, isWhole);
  for await (const { position, item } of store.cases.inOrder(run.id)) {
    const attempts = scopes.map((scope) =>
      Array.from(store.attempts.ofCase(scope, position), (attempt) => surveyed(attempt, gradesFiles(spec))),
    );
    survey.add(item, attempts);
  }
  const scored = reportOnSweep(survey);
  const findings = [
    ...graderFlips(run.state.graded_twice),
    ...scored.findings,
    ...findingsOnSuiteCalls(run, scopes, scored.findings),
    ...(await findingsOnCases(run)),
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
export async function sweep(run: Run, image: ImagePin): Promise<void> {
  const { workspace, repeats, variants } = run.spec;
  const versions = [{ name: BASELINE, tree: workspace }];
  const pass: Pass = { measurement: MAIN, versions, repeats, image, includes: () => true, label: "sweep" };
  const { replay, judging } = runFormOf(run.spec) ?? {};
  // A judge's verdicts are no scores. Only the packet's key gives them a meaning.
  if (judging) return performPass(run, { ...pass, label: "judging" });
  if (replay) await loadOutputs(run, replay);
  const obstacles: unknown[] = [];
  await performPass(run, pass).catch((error: unknown) => obstacles.push(error));
  await publishSuiteFiles(run);
  if (replay) await reportMoves(run, replay);
  const scopes = variants.map((variant) => scopeOf(run, MAIN, BASELINE, variant));
  obstacles.push(...(await report(run, scopes, obstacles.length === 0)));
  if (obstacles.length > 0) throw obstacles[0];
}
