import { NEXT_STEPS, TooManyErrors, checkPatch } from "@evalfarm/decision";
import {
  BASELINE,
  type ClimbSpec,
  type Hash,
  type Step,
  type TriageCategory,
  lastKept,
  recommendsMerge,
  versionAt,
} from "@evalfarm/protocol";
import { pluralize } from "@evalfarm/util";
import { readTree } from "@evalfarm/workspace";
import type { Run } from "../../run.ts";
import type { Subject } from "../../subjects/subject.ts";
import { tooManyErrors } from "../attempt-errors.ts";
import type { Images } from "../prepare.ts";
import { writeBrief } from "./brief.ts";
import { type Climb, beginClimb, publishJson, saveClimb, saveStep } from "./climb-state.ts";
import { LiveSource } from "./live-source.ts";
import { propose, proposerView } from "./propose.ts";
import { allowedFiles } from "./handover.ts";
import { readTuningEvidence } from "./tuning-evidence.ts";

/** The names and content of all the files that the proposer may edit, as one text. */
async function editableText({ run, spec, filter }: Climb, tree: Hash): Promise<string> {
  let text = "";
  for (const { path, hash } of allowedFiles(await readTree(tree, run.blobs), spec)) {
    if (!filter.hidden.has(path)) text += `${path}\n${(await run.blobs.read(hash)).toString()}\n`;
  }
  return text;
}

/** One step of a climb: brief the proposer, run it, check its patch, then measure the edit and decide on it. */
async function tryOneEdit(climb: Climb, iteration: number): Promise<Step> {
  const { spec, filter, source, decider, report } = climb;
  const view = await proposerView(climb);
  const brief = await writeBrief(climb, { iteration, view, evidence: await readTuningEvidence(climb) });

  const proposal = await propose(climb, iteration, view, brief);
  if ("decision" in proposal) return decider.rejectStep(proposal);

  const before = await editableText(climb, lastKept(report).tree);
  const after = await editableText(climb, proposal.tree);
  const refusal = checkPatch(before, after, filter.detector, spec);
  if (refusal) return decider.rejectStep(refusal);

  const version = versionAt(iteration);
  source.trees.set(version, proposal.tree);
  const step = await decider.measureStep(source.subject.resultName(version));
  step.result &&= source.subject.resultName(version, step.measurement);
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
  const { run, filter, decider, report, inherited } = climb;
  const kept = lastKept(report);
  const leaks = filter.detector.unseenIn(await editableText(climb, kept.tree));
  const final = await decider.finish(leaks);

  const { measurement } = final.headline;
  const tested =
    measurement === null ? [] : [BASELINE, kept.name].map((version) => ({ measurement, version }));
  const finals = Object.fromEntries(tested.map((ref) => [`final/${ref.version}.json`, ref]));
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
  const results = { ...report.results, ...finals };
  await saveClimb(climb, {
    stopped,
    final,
    final_sources: decider.finalSources,
    leaks,
    sealed_tests,
    results,
  });
  run.metrics.climbs.inc({ recommendation: final.recommendation });
}

export async function hillclimb(run: Run, subject: Subject, spec: ClimbSpec, images: Images): Promise<void> {
  const source = new LiveSource(run, subject);
  try {
    const climb = await beginClimb(run, spec, source, images);
    while (climb.report.steps.length < spec.max_iterations && !climb.decider.hasStalledBelowNoise) {
      const step = await tryOneEdit(climb, climb.report.steps.length + 1);
      if (step.stall) await publishTriage(climb, step.iteration);
      await saveStep(climb, step);
      run.metrics.steps.inc({ decision: step.decision });
    }
    await conclude(climb);
  } catch (error) {
    if (!(error instanceof TooManyErrors && error.source)) throw error;
    throw tooManyErrors(run, source.scopeOf(error.source), error.part, error.partName);
  } finally {
    await subject.publishFiles();
  }
}
