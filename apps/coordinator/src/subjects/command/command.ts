import { type SetScan, caseSetScan, selfJudgedChecks } from "@evalfarm/decision";
import { BASELINE, type CommandSpec, MAIN, appWords } from "@evalfarm/protocol";
import { LIMITS } from "@evalfarm/util";
import { bytesOf, filesOf, readTree } from "@evalfarm/workspace";
import type { WorkflowRun } from "../../workflow-run.ts";
import { caseLeakGuard, tuningCalls } from "../case-climb.ts";
import { attemptCases, firstAttempts } from "../cases.ts";
import type { Pass } from "../pass.ts";
import type { Subject } from "../subject.ts";
import { CaseRunner, type OutputSource } from "./case-runner.ts";
import { gradeTwice } from "./grade-twice.ts";
import { graderFailureReporter } from "./grader-failures.ts";
import { trivialBaselines } from "./trivial-baselines.ts";

/** All the text that could be in the app's prompts, or null if the workspace is too large to read. */
async function promptsOf({ spec, blobs }: WorkflowRun, { command }: CommandSpec): Promise<string | null> {
  const files = filesOf(await readTree(spec.workspace, blobs));
  if (bytesOf(files) > LIMITS.harnessBytes) return null;
  const texts = [...appWords(command), ...spec.variants.flatMap(({ values }) => Object.values(values))];
  for (const { hash } of files) texts.push((await blobs.read(hash)).toString());
  return texts.join("\n");
}

/**
 * Warns if the judge is the model under test. Checked after every pass of a climb, since any edit may switch models. A
 * sweep's health findings cover this.
 */
async function warnOfSelfGrading(run: WorkflowRun, pass: Pass): Promise<void> {
  for await (const { attempt } of firstAttempts(run, pass)) {
    const [check] = selfJudgedChecks({ ...attempt, output: "" });
    if (!check) continue;
    return run.notice(
      `self_graded (warning): ${check.judge} is the model under test and its own judge. Name another model as the judge, since models favour their own answers.`,
    );
  }
}

/** Shows a scan each case with the config's check, unless it has its own. */
function* withCheck<Result>(scan: SetScan<Result>, check: string | undefined): SetScan<Result> {
  for (let step = scan.next(); ; step = scan.next()) {
    if (step.done) return step.value;
    const visit = step.value;
    yield (item, position) => visit({ check, ...item }, position);
  }
}

/** The `run` form: each attempt gets an output from `source`, and is then graded. */
export function commandSubject(run: WorkflowRun, spec: CommandSpec, source: OutputSource): Subject {
  return {
    async measure(pass) {
      const runner = new CaseRunner(run, spec, pass, source);
      await attemptCases(run, pass, (planned) => runner.attempt(planned), {
        onRecorded: graderFailureReporter(run, pass.label),
        isGraderBroken: (attempt, other) => runner.failsToGrade(attempt, other),
      });
      const isBaseline = pass.measurement === MAIN && pass.versions[0]?.name === BASELINE;
      if (isBaseline) await gradeTwice(run, spec, pass, runner);
      if (run.spec.climb && spec.graders.some(({ model }) => model)) await warnOfSelfGrading(run, pass);
    },
    async findings() {
      const scan = caseSetScan({ splitsKnown: true, prompts: await promptsOf(run, spec) });
      return run.store.cases.scan(run.id, withCheck(scan, spec.graders[0]?.check));
    },
    baselines: (pass) => trivialBaselines(run, spec, pass, new CaseRunner(run, spec, pass, source)),
    publishFiles: () => Promise.resolve(),
    resultName: (version) => Promise.resolve(`${version}.json`),
    tuningCalls: (scope) => tuningCalls(run, scope),
    leakGuard: (climb, cases) => caseLeakGuard(run, climb, cases),
  };
}
