import { NEXT_STEPS, OutOfAttempts, TooManyErrors, bitsRevealed } from "@evalfarm/decision";
import {
  BASELINE,
  type ClimbSpec,
  type FinalPlan,
  type Step,
  type StopReason,
  type TriageCategory,
  lastKept,
  recommendsMerge,
  versionOf,
} from "@evalfarm/protocol";
import { asText, pluralize } from "@evalfarm/util";
import { IncompleteError } from "../../run.ts";
import type { WorkflowRun } from "../../workflow-run.ts";
import type { Subject } from "../../subjects/subject.ts";
import { tooManyErrors } from "../attempt-errors.ts";
import type { Images } from "../prepare.ts";
import { type ClimbBudget, budgetsOf, planRound } from "./budget.ts";
import { type Climb, beginClimb, publishJson, saveClimb, saveSteps } from "./climb-state.ts";
import { editableText, runIteration, tryVariants, untriedVariants } from "./iteration.ts";
import { LiveSource } from "./live-source.ts";

/** A climb that only attempts limit would never end if its proposer had run out of edits. */
const MAX_IDLE_ITERATIONS = 10;

/** Lists the tuning cases that still fail, each with its likely cause. */
async function publishTriage({ run, decider }: Climb, step: Step): Promise<void> {
  const failures: { case_id: string; category: TriageCategory; next_step: string }[] = [];
  for await (const { item, attempts, categoryOf } of decider.tuningCases()) {
    const category = categoryOf(attempts);
    if (category) failures.push({ case_id: item.id, category, next_step: NEXT_STEPS[category] });
  }
  await publishJson(run, `steps/${versionOf(step)}/triage.json`, { failures });
}

/** Makes iterations until a limit is reached, and says which. */
async function search(climb: Climb): Promise<StopReason> {
  const { spec, decider } = climb;
  for (let left = untriedVariants(climb); left.length > 0; left = untriedVariants(climb)) {
    const { candidates, limitedBy } = await tryVariants(climb, decider.steps.at(-1)?.iteration ?? 0, left);
    if (candidates === 0) return limitedBy;
    await saveSteps(climb);
  }
  for (;;) {
    const done = decider.steps.at(-1)?.iteration ?? 0;
    if (decider.hasStalledBelowNoise) return "stopped_below_noise";
    if (spec.propose.length === 0) return "variants_tried";
    if (done >= spec.max_iterations) return "max_iterations";
    const idle = done - (decider.steps.findLast(({ attempts }) => attempts)?.iteration ?? 0);
    if (spec.max_attempts !== undefined && idle >= MAX_IDLE_ITERATIONS) return "no_proposals";

    const plan = await planRound(climb, spec.candidates, "proposer");
    if (plan.candidates === 0) return plan.limitedBy;
    await runIteration(climb, done + 1, plan);
    const stalled = decider.steps.slice(climb.report.steps.length).find(({ stall }) => stall);
    if (stalled) await publishTriage(climb, stalled);
    await saveSteps(climb);
  }
}

function finalPlanOf(climb: Climb, { left }: ClimbBudget): FinalPlan {
  const consulted = climb.inherited.history.filter(({ tuning_delta }) => tuning_delta !== null);
  return {
    limit: left === Infinity ? null : left,
    earlier_bits: bitsRevealed(consulted.map(({ decision }) => asText(decision ?? null))),
  };
}

async function conclude(climb: Climb, stopped: StopReason): Promise<void> {
  const { run, filter, decider, report, inherited } = climb;
  const kept = lastKept(report);
  const leaks = filter.detector.unseenIn(await editableText(climb, kept.tree));
  const [budget] = await budgetsOf(climb, "final test");
  const final_plan = finalPlanOf(climb, budget);
  await saveClimb(climb, { spent: report.spent && { ...report.spent, is_last: true } });
  const final = await decider.finish(leaks, final_plan).catch(async (error: unknown) => {
    if (!(error instanceof OutOfAttempts)) throw error;
    const [{ key }] = await budgetsOf(climb, "final test");
    throw new IncompleteError(`${key} leaves too little for the final test. Raise it.`);
  });

  const { measurement } = final.headline;
  const tested =
    measurement === null ? [] : [BASELINE, kept.name].map((version) => ({ measurement, version }));
  const finals = Object.fromEntries(tested.map((ref) => [`final/${ref.version}.json`, ref]));
  // Another budget can give the same measurement other looks, and those are another test.
  const test = [measurement ?? kept.name, ...(final.looks ?? []).map(({ repeats }) => repeats)].join(" ");
  const sealed_tests = [...new Set([...report.sealed_tests, ...(final.sealed ? [test] : [])])];
  const earlier = inherited.sealed_tests + sealed_tests.length - 1;
  if (final.sealed && earlier > 0) {
    run.notice(
      `The sealed cases have already been used for ${pluralize(earlier, "verdict")}. Each further one is another chance of a lucky merge, so seal new cases before you rely on this one.`,
    );
  }
  if (recommendsMerge(final)) {
    const { forecast } = await decider.advice();
    run.update({ notices: run.state.notices.filter((notice) => !forecast.includes(notice)) });
  }
  const results = { ...report.results, ...finals };
  await saveClimb(climb, {
    stopped,
    final,
    final_plan,
    final_sources: decider.finalSources,
    leaks,
    sealed_tests,
    results,
  });
  run.metrics.climbs.inc({ recommendation: final.recommendation });
}

export async function hillclimb(
  run: WorkflowRun,
  subject: Subject,
  spec: ClimbSpec,
  images: Images,
): Promise<void> {
  const source = new LiveSource(run, subject);
  try {
    const climb = await beginClimb(run, spec, source, images);
    await conclude(climb, await search(climb));
  } catch (error) {
    if (!(error instanceof TooManyErrors && error.source)) throw error;
    throw await tooManyErrors(run, source.scopeOf(error.source), error.part, error.partName);
  } finally {
    await subject.publishFiles();
  }
}
