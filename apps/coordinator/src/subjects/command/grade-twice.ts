import { SCORE_TOLERANCE, seedFrom } from "@evalfarm/decision";
import type { CaseGrader } from "@evalfarm/graders";
import {
  type CommandSpec,
  type GradeSources,
  type GraderVerdict,
  graderKey,
  wasGraded,
} from "@evalfarm/protocol";
import { pluralize } from "@evalfarm/util";
import type { WorkflowRun } from "../../workflow-run.ts";
import { type PlannedAttempt, firstAttempts } from "../cases.ts";
import { type Pass, inWindow } from "../pass.ts";
import type { CaseRunner } from "./case-runner.ts";
import { reusedVerdict } from "./verdict-reuse.ts";

const SECOND_GRADING = "second-grading";

interface Sampled {
  planned: PlannedAttempt;
  verdicts: GradeSources["verdicts"];
  rank: number;
}

function hasFlipped(first: GraderVerdict, second: GraderVerdict): boolean {
  return Object.entries(first.checks).some(([name, { pass, score }]) => {
    const again = second.checks[name];
    const scoreMoved = Math.abs((score ?? NaN) - (again?.score ?? NaN)) > SCORE_TOLERANCE;
    return scoreMoved || (typeof pass === "boolean" && again?.pass === !pass);
  });
}

/** A seeded sample of the outputs that a command or a judge graded. */
async function sampleOutputs(run: WorkflowRun, pass: Pass, size: number): Promise<Sampled[]> {
  let sample: Sampled[] = [];
  for await (const { planned, attempt } of firstAttempts(run, pass)) {
    const [{ item, variant }, { verdicts = {} } = {}] = [planned, attempt.sources];
    if (item.split === "sealed" || Object.keys(verdicts).length === 0 || !wasGraded(attempt)) continue;
    const rank = seedFrom(run.spec.seed, item.id, variant.name);
    if (rank > (sample[size - 1]?.rank ?? Infinity)) continue;
    sample = [...sample, { planned, verdicts, rank }].sort((a, b) => a.rank - b.rank).slice(0, size);
  }
  return sample;
}

/** Grades a sample of outputs a second time. An inconsistent grader adds noise that no change to the app can remove. */
export async function gradeTwice(
  run: WorkflowRun,
  spec: CommandSpec,
  pass: Pass,
  runner: CaseRunner,
): Promise<void> {
  const size = Math.max(
    ...spec.graders.map(({ program, model, grade_twice }) => ((program ?? model) ? grade_twice : 0)),
  );
  if (size === 0) return;
  const flipped: string[] = [];
  let outputs = 0;
  await inWindow(
    run,
    (await sampleOutputs(run, pass, size)).entries(),
    async ([place, { planned, verdicts }]) => {
      const job = await runner.jobFor(planned);
      if ("message" in job) return;
      const ran = await run.store.results.find("run", job.key);
      if (ran?.kind !== "run") return;
      const kept = await Promise.all(
        spec.graders.map(async ({ reuse }, index) => reuse && reusedVerdict(run, graderKey(job.key, index))),
      );
      const isDue = ({ grader, spec: { grade_twice } }: CaseGrader, index: number): boolean =>
        Boolean(grader.uses) && place < grade_twice && !kept[index];
      const key = { ...job.key, measurement: SECOND_GRADING };
      const { status, sources } = await runner.grader.grade({ ...job, key }, planned.item, ran, isDue);
      outputs += Number(status !== "error");
      const differs = ([id, second]: [string, GraderVerdict]): boolean =>
        hasFlipped(verdicts[id] ?? second, second);
      if (Object.entries(sources?.verdicts ?? {}).some(differs)) flipped.push(planned.item.id);
    },
  );
  if (outputs === 0) return;
  run.update({ graded_twice: { outputs, flipped: flipped.sort() } });
  run.notice(
    `Of ${pluralize(outputs, "output")} that ${outputs === 1 ? "was" : "were"} graded twice, ${flipped.length} got another verdict.`,
  );
}
