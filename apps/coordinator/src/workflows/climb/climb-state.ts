import { ClimbDecider, callFindings, splitFileOf, splitHistory } from "@evalfarm/decision";
import {
  type Attempt,
  BASELINE,
  type ClimbReport,
  type ClimbSpec,
  MAIN,
  type Step,
  appUpstreams,
  lastKept,
  versionAt,
} from "@evalfarm/protocol";
import { asJsonFile } from "@evalfarm/util";
import { patchBetween, readTree } from "@evalfarm/workspace";
import { inheritanceOf } from "../../inheritance.ts";
import type { Run } from "../../run.ts";
import type { Subject } from "../../subjects/subject.ts";
import type { Images } from "../prepare.ts";
import { type HandoverInputs, allowedFiles, handoverFiles } from "./handover.ts";
import type { LiveSource } from "./live-source.ts";
import { type ProposerFilter, buildProposerFilter } from "./proposer-filter.ts";

/** A climb between two iterations. */
export interface Climb extends HandoverInputs {
  images: Images;
  source: LiveSource;
  decider: ClimbDecider<Attempt>;
  filter: ProposerFilter;
}

export async function publishJson(run: Run, path: string, value: unknown): Promise<void> {
  run.publish({ [path]: await run.blobs.write(asJsonFile(value)) });
}

/** Records the report and the files that follow from it together, so that a resume finds them in agreement. */
export async function saveClimb(climb: Climb, changes: Partial<ClimbReport>): Promise<void> {
  const { run } = climb;
  const { blobs } = run;
  const report = { ...climb.report, ...changes };
  const baseline = await readTree(run.spec.workspace, blobs);
  const kept = await readTree(lastKept(report).tree, blobs);
  const diff = await blobs.write(await patchBetween(baseline, kept, blobs));
  const handover = await handoverFiles({ ...climb, report }, baseline, kept);
  const others = Object.entries(run.state.files).filter(([path]) => !path.startsWith("kept/"));
  run.update({ files: { ...Object.fromEntries(others), ...handover, "final.diff": diff }, climb: report });
  climb.report = report;
}

export function saveStep(climb: Climb, step: Step): Promise<void> {
  const { steps, kept, results } = climb.report;
  const { result, measurement } = step;
  if (result === null || measurement === null) return saveClimb(climb, { steps: [...steps, step] });
  const name = versionAt(step.iteration);
  return saveClimb(climb, {
    steps: [...steps, step],
    kept: step.decision === "keep" ? [...kept, { name, tree: climb.source.treeOf(name), result }] : kept,
    results: { ...results, [`results/${result}`]: { measurement, version: name } },
  });
}

/** The report to start or resume from. A climb that has decided no step starts over. */
function reportSoFar(run: Run, subject: Subject): ClimbReport {
  const open = { stopped: null, final: null, final_sources: undefined, leaks: [] };
  const earlier = run.state.climb;
  if (earlier?.steps.length) {
    const results = Object.entries(earlier.results).filter(([path]) => path.startsWith("results/"));
    return { ...earlier, ...open, results: Object.fromEntries(results) };
  }
  const result = subject.resultName(BASELINE);
  return {
    ...open,
    noise: null,
    hidden: [],
    steps: [],
    kept: [{ name: BASELINE, tree: run.spec.workspace, result }],
    results: { [`results/${result}`]: { measurement: MAIN, version: BASELINE } },
    sealed_tests: [],
  };
}

/** Measures the baseline. On a resume, also replays the steps that were already decided. */
export async function beginClimb(
  run: Run,
  spec: ClimbSpec,
  source: LiveSource,
  images: Images,
): Promise<Climb> {
  const { subject } = source;
  const report = reportSoFar(run, subject);
  run.update({ climb: report });
  const original = allowedFiles(await readTree(run.spec.workspace, run.blobs), spec);
  run.publish(Object.fromEntries(original.map((file) => [`original/${file.path}`, file.hash])));

  for (const { name, tree } of report.kept) source.trees.set(name, tree);
  source.isReplaying = report.steps.length > 0;
  const decider = await ClimbDecider.begin(source, spec, report.steps[0]?.repeats ?? run.spec.repeats);
  await decider.replay(report.steps);
  source.isReplaying = false;
  await decider.useRepeats(run.spec.repeats);

  const cases = await run.store.cases.all(run.id);
  await publishJson(run, "split.json", splitFileOf(cases));
  const { figures, forecast } = await decider.advice();
  run.notice(...figures, ...forecast);
  const baseline = source.scopeOf({ measurement: MAIN, version: BASELINE });
  const calls = appUpstreams(run.spec).length > 0 ? await subject.tuningCalls(baseline) : [];
  run.notice(
    ...callFindings([{ name: "the baseline", calls }]).map(({ id, message }) => `${id}: ${message}`),
  );
  const filter = await buildProposerFilter(run, spec, subject, cases);
  const inherited = await inheritanceOf(run);
  const splits = splitHistory(inherited.splits, cases);
  const climb = { run, spec, images, source, decider, filter, inherited, splits, report };
  await saveClimb(climb, { noise: decider.noise, hidden: [...filter.hidden] });
  return climb;
}
