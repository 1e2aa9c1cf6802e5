import {
  type CaseTally,
  hasTooManyErrors,
  mostCommon,
  rateOf,
  sampleScan,
  tallyCase,
  together,
} from "@evalfarm/decision";
import type { CaseGrader } from "@evalfarm/graders";
import { type CommandSpec, type TrivialBaseline, hasScores, subjectTraits } from "@evalfarm/protocol";
import { asText, truncate } from "@evalfarm/util";
import { type WorkflowRun, comparable } from "../../workflow-run.ts";
import { firstAttempts } from "../cases.ts";
import { NO_OUTPUT, errorAttempt, type Pass, inWindow } from "../pass.ts";
import { plainOutput } from "./attempt-grader.ts";
import type { CaseRunner } from "./case-runner.ts";

/** How many cases a trivial answer is graded on: fewer if each takes a sandbox. */
const SAMPLE = { builtIn: 10_000, commands: 20 };

/**
 * Whether to spend sandboxes on the graders' commands: not if they call a model or read the app's files, and not for
 * a plain pass or fail, which needs no baseline to be read.
 */
async function runsCommands(run: WorkflowRun, spec: CommandSpec, pass: Pass): Promise<boolean> {
  if (spec.graders.every(({ program }) => !program) || subjectTraits(run.spec).gradesFiles) return false;
  let isScored = false;
  for await (const { attempt } of firstAttempts(run, pass)) {
    if (run.spec.sandbox.upstreams.length > 0 && attempt.calls.some(({ by }) => by === "grader")) {
      return false;
    }
    isScored ||= hasScores(attempt.checks) || Object.keys(attempt.checks).length > 1;
  }
  return isScored;
}

/** What an app would score that always gave the most common expected answer, or an empty one. It calls no model. */
export async function trivialBaselines(
  run: WorkflowRun,
  spec: CommandSpec,
  pass: Pass,
  runner: CaseRunner,
): Promise<TrivialBaseline[]> {
  const [[version], [variant]] = [pass.versions, run.spec.variants];
  if (!version || !variant) return [];
  const withCommands = await runsCommands(run, spec, pass);
  const { cases } = run.store;
  const [sample, common] = await cases.scan(
    run.id,
    together(
      sampleScan(await cases.count(run.id), withCommands ? SAMPLE.commands : SAMPLE.builtIn, run.spec.seed),
      mostCommon(({ expected = null }) => (expected === null ? null : asText(expected))),
    ),
  );
  const answers = [
    ["most_common", common.key],
    ["empty", ""],
  ] as const;

  const baselines: TrivialBaseline[] = [];
  for (const [name, output] of answers) {
    if (output === null) continue;
    const without = new Set<string>();
    const isUsed = ({ grader, spec: own }: CaseGrader): boolean => {
      // A regrade's kept verdicts are on the app's outputs, and it has promised not to run that grader again.
      const mayRun = withCommands && grader.uses === "command" && !own.reuse;
      if (grader.readsTranscript || (grader.uses && !mayRun)) without.add(own.name ?? grader.name);
      return !without.has(own.name ?? grader.name);
    };
    const tallies: CaseTally[] = [];
    await inWindow(run, sample.entries(), async ([position, item]) => {
      const planned = await runner.jobFor({ item, position, version, variant, repeat: 1 });
      if ("message" in planned) {
        tallies[position] = tallyCase(item, [errorAttempt(1, planned)]);
        return;
      }
      const { key, sandbox, ...job } = planned;
      const offline = {
        key: { ...key, measurement: `trivial-${name}` },
        sandbox: { ...sandbox, upstreams: [] },
        ...job,
      };
      const graded = comparable(run, await runner.grader.grade(offline, item, plainOutput(output), isUsed));
      tallies[position] = tallyCase(item, [{ ...NO_OUTPUT, ...graded }]);
    });
    const { score, score_interval_95 = null, pass_rate } = rateOf(tallies);
    if (hasTooManyErrors(tallies) || typeof score !== "number" || pass_rate === null) continue;
    const figures = { cases: tallies.length, score, score_interval_95, pass_rate };
    baselines.push({ name, output: truncate(output, 80), ...figures, without: [...without] });
  }
  return baselines;
}
