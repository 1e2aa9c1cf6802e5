import { NEXT_STEPS, TooManyErrors, checkPatch } from "@evalfarm/decision";
import {
  BASELINE,
  type ClimbSpec,
  type Step,
  type TriageCategory,
  lastKept,
  recommendsMerge,
  versionAt,
} from "@evalfarm/protocol";
import { pluralize } from "@evalfarm/util";
import type { Run } from "../../run.ts";
import type { Subject } from "../../subjects/subject.ts";
import { tooManyErrors } from "../attempt-errors.ts";
import type { Images } from "../prepare.ts";
import { writeBrief } from "./brief.ts";
import { type Climb, beginClimb, publishJson, saveClimb, saveStep } from "./climb-state.ts";
import { LiveLab } from "./live-lab.ts";
import { propose, proposerView } from "./propose.ts";
import { editableText } from "./proposer-filter.ts";

/** One step of a climb: brief the proposer, run it, check its patch, then measure the edit and decide on it. */
async function tryOneEdit(climb: Climb, iteration: number): Promise<Step> {
  const { run, spec, filter, lab, decider, report } = climb;
  const view = await proposerView(climb);
  const brief = await writeBrief(climb, iteration, view);

  const proposal = await propose(climb, iteration, view, brief);
  if (proposal.kind === "failed") {
    return decider.rejectStep({ decision: "propose_failed", reason: proposal.reason });
  }
  if (proposal.kind === "unchanged") {
    return decider.rejectStep({ decision: "no_change", reason: "the proposer changed nothing" });
  }

  const before = await editableText(run, spec, filter, lastKept(report).tree);
  const after = await editableText(run, spec, filter, proposal.tree);
  const refusal = checkPatch(before, after, filter.caseText, spec);
  if (refusal) return decider.rejectStep(refusal);

  const version = versionAt(iteration);
  lab.trees.set(version, proposal.tree);
  const step = await decider.measureStep(lab.subject.resultName(version));
  step.result &&= lab.subject.resultName(version, step.measurement);
  return step;
}

/** Lists the tuning cases that still fail, each with its likely cause. */
async function publishTriage({ run, decider }: Climb, iteration: number): Promise<void> {
  const failures: { case_id: string; category: TriageCategory; next_step: string }[] = [];
  for await (const { item, attempts, categoryOf } of decider.tuningCases()) {
    const category = categoryOf(attempts);
    if (category) failures.push({ case_id: item.id, category, next_step: NEXT_STEPS[category] });
  }
  await publishJson(run, `steps/${versionAt(iteration)}/triage.json`, { failures });
}

async function conclude(climb: Climb): Promise<void> {
  const { run, spec, filter, decider, report, inherited } = climb;
  const kept = lastKept(report);
  const leaks = filter.caseText.unseenIn(await editableText(run, spec, filter, kept.tree));
  const final = await decider.finish(leaks);

  const { measurement } = final.headline;
  const tested =
    measurement === null ? [] : [BASELINE, kept.name].map((version) => ({ measurement, version }));
  const finals = Object.fromEntries(tested.map((source) => [`final/${source.version}.json`, source]));
  const sealed_tests = [
    ...new Set([...report.sealed_tests, ...(final.sealed ? [measurement ?? kept.name] : [])]),
  ];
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
  const stopped = decider.hasStalledBelowNoise ? "stopped_below_noise" : "max_iterations";
  await saveClimb(climb, {
    stopped,
    final,
    final_sources: decider.finalSources,
    leaks,
    sealed_tests,
    results: { ...report.results, ...finals },
  });
  run.metrics.climbs.inc({ recommendation: final.recommendation });
}

export async function hillclimb(run: Run, subject: Subject, spec: ClimbSpec, images: Images): Promise<void> {
  const lab = new LiveLab(run, subject, images.app);
  try {
    const climb = await beginClimb(run, spec, lab, images);
    while (climb.report.steps.length < spec.max_iterations && !climb.decider.hasStalledBelowNoise) {
      const step = await tryOneEdit(climb, climb.report.steps.length + 1);
      if (step.stall) await publishTriage(climb, step.iteration);
      await saveStep(climb, step);
      run.metrics.steps.inc({ decision: step.decision });
    }
    await conclude(climb);
  } catch (error) {
    if (!(error instanceof TooManyErrors && error.source)) throw error;
    throw tooManyErrors(run, lab.scopeOf(error.source), error.part, error.partName);
  } finally {
    await subject.publishFiles();
  }
}
