import { seedFrom } from "@evalfarm/decision";
import { graderOf } from "@evalfarm/graders";
import { type Checks, type CommandSpec, wasGraded } from "@evalfarm/protocol";
import { pluralize } from "@evalfarm/util";
import type { Run } from "../../run.ts";
import { type PlannedAttempt, firstAttempts } from "../cases.ts";
import { type Pass, inWindow } from "../pass.ts";
import type { CaseRunner } from "./case-runner.ts";

const SECOND_GRADING = "second-grading";

function hasFlipped(first: Checks, second: Checks): boolean {
  return Object.entries(first).some(([name, { pass }]) => pass !== null && second[name]?.pass === !pass);
}

/** Grades a sample of outputs a second time. An inconsistent grader adds noise that no change to the app can remove. */
export async function gradeTwice(run: Run, spec: CommandSpec, pass: Pass, runner: CaseRunner): Promise<void> {
  let sample: { planned: PlannedAttempt; checks: Checks; rank: number }[] = [];
  for await (const { planned, attempt } of firstAttempts(run, pass)) {
    const { item, variant } = planned;
    if (item.split === "sealed" || !graderOf(item, spec.check).uses || !wasGraded(attempt)) continue;
    const rank = seedFrom(run.spec.seed, item.id, variant.name);
    if (rank > (sample[spec.grade_twice - 1]?.rank ?? Infinity)) continue;
    sample = [...sample, { planned, checks: attempt.checks, rank }]
      .sort((a, b) => a.rank - b.rank)
      .slice(0, spec.grade_twice);
  }

  const flipped: string[] = [];
  let outputs = 0;
  await inWindow(run, sample.values(), async ({ planned, checks }) => {
    const job = await runner.jobFor(planned);
    const ran = run.store.results.find("run", job.key);
    if (ran?.kind !== "run") return;
    const key = { ...job.key, measurement: SECOND_GRADING };
    const again = await runner.grade({ ...job, key }, planned.item, ran);
    outputs += Number(again.status !== "error");
    if (hasFlipped(checks, again.checks)) flipped.push(planned.item.id);
  });
  if (outputs === 0) return;
  run.update({ graded_twice: { outputs, flipped: flipped.sort() } });
  run.notice(
    `Of ${pluralize(outputs, "output")} that ${outputs === 1 ? "was" : "were"} graded twice, ${flipped.length} got another verdict.`,
  );
}
