import { ClimbDecider, callFindings, splitFileOf, splitHistory, variantsByVersion } from "@evalfarm/decision";
import {
  type Attempt,
  BASELINE,
  type ClimbReport,
  type ClimbSpec,
  MAIN,
  appUpstreams,
  lastKept,
  versionOf,
} from "@evalfarm/protocol";
import { asJsonFile } from "@evalfarm/util";
import { patchBetween, readTree } from "@evalfarm/workspace";
import { inheritanceOf } from "../../inheritance.ts";
import type { WorkflowRun } from "../../workflow-run.ts";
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
  /** The decider's count of attempts when `report.spent` was taken. */
  attemptsAtSave: number;
}

export async function publishJson(run: WorkflowRun, path: string, value: unknown): Promise<void> {
  run.publish({ [path]: await run.blobs.write(asJsonFile(value)) });
}

/** Records the report and the files that follow from it together, so that a resume finds them in agreement. */
export async function saveClimb(climb: Climb, changes: Partial<ClimbReport>): Promise<void> {
  const { run } = climb;
  const { blobs } = run;
  const report = { ...climb.report, ...changes, attempts: await run.store.attempts.countInRun(run.id) };
  const baseline = await readTree(run.spec.workspace, blobs);
  const kept = await readTree(lastKept(report).tree, blobs);
  const diff = await blobs.write(await patchBetween(baseline, kept, blobs));
  const handover = await handoverFiles({ ...climb, report }, baseline, kept);
  const others = Object.entries(run.state.files).filter(([path]) => !path.startsWith("kept/"));
  run.update({ files: { ...Object.fromEntries(others), ...handover, "final.diff": diff }, climb: report });
  climb.report = report;
}

type Spent = NonNullable<ClimbReport["spent"]>;

async function spentSoFar({ store, id }: WorkflowRun, { kept }: ClimbDecider<Attempt>): Promise<Spent> {
  const { cost_usd, parts } = await store.calls.spendOf(id);
  const meanCost = async (version: string): Promise<number> =>
    cost_usd
      ? (await store.calls.attemptsCost(id, version)) /
        ((await store.attempts.countOfVersion(id, version)) || 1)
      : 0;
  return {
    attempts: await store.attempts.countInRun(id),
    usd: cost_usd ?? 0,
    proposer_usd: parts.proposer?.cost_usd ?? 0,
    attempt_usd: { baseline: await meanCost(BASELINE), kept: await meanCost(kept.version) },
  };
}

/** If a higher budget lets the search go on, the attempts of the final test that followed it are spent too. */
async function withFinalAttempts({ store, id }: WorkflowRun, { is_last, ...spent }: Spent): Promise<Spent> {
  return is_last
    ? { ...spent, final_attempts: (await store.attempts.countInRun(id)) - spent.attempts }
    : spent;
}

/** Saves the steps that were decided since the last call. An iteration is saved whole, or a resume redoes it. */
export async function saveSteps(climb: Climb): Promise<void> {
  const { run, source, decider, report } = climb;
  const steps = decider.steps.slice(report.steps.length);
  const [kept, results]: [ClimbReport["kept"], ClimbReport["results"]] = [
    [...report.kept],
    { ...report.results },
  ];
  for (const step of steps) {
    const [version, { measurement, decision }] = [versionOf(step), step];
    run.metrics.steps.inc({ decision });
    if (step.result === null || measurement === null) continue;
    const result = (step.result = await source.subject.resultName(version, measurement));
    results[`results/${result}`] = { measurement, version };
    if (decision === "keep") kept.push({ ...source.versionNamed(version), result });
  }
  const behind = decider.parent === decider.kept ? undefined : source.versionNamed(decider.parent.version);
  await saveClimb(climb, {
    steps: [...report.steps, ...steps],
    kept,
    results,
    behind,
    spent: await spentSoFar(run, decider),
  });
  climb.attemptsAtSave = decider.attempts;
}

/** The report to start or resume from. A climb that has decided no step starts over. */
async function reportSoFar(run: WorkflowRun, source: LiveSource): Promise<ClimbReport> {
  const open = { stopped: null, final: null, final_sources: undefined, final_plan: undefined, leaks: [] };
  const earlier = run.state.climb;
  if (earlier?.steps.length) {
    const results = Object.entries(earlier.results).filter(([path]) => path.startsWith("results/"));
    return { ...earlier, ...open, results: Object.fromEntries(results) };
  }
  const result = await source.subject.resultName(BASELINE);
  return {
    ...open,
    noise: null,
    hidden: [],
    steps: [],
    kept: [{ name: BASELINE, tree: run.spec.workspace, variant: source.variantOf(BASELINE).name, result }],
    spent: earlier?.spent,
    results: { [`results/${result}`]: { measurement: MAIN, version: BASELINE } },
    sealed_tests: [],
  };
}

/** Measures the baseline. On a resume, also replays the steps that were already decided. */
export async function beginClimb(
  run: WorkflowRun,
  spec: ClimbSpec,
  source: LiveSource,
  images: Images,
): Promise<Climb> {
  const { subject } = source;
  const report = await reportSoFar(run, source);
  run.update({ climb: report });
  const original = allowedFiles(await readTree(run.spec.workspace, run.blobs), spec);
  run.publish(Object.fromEntries(original.map((file) => [`original/${file.path}`, file.hash])));

  for (const { name, tree } of [...report.kept, ...(report.behind ? [report.behind] : [])]) {
    source.trees.set(name, tree);
  }
  for (const entry of variantsByVersion(report.steps, source.variantOf(BASELINE).name)) {
    source.variants.set(...entry);
  }
  source.isReplaying = report.steps.length > 0;
  const decider = await ClimbDecider.begin(source, spec, report.steps[0]?.repeats ?? run.spec.repeats);
  await decider.replay(report.steps);
  source.isReplaying = false;
  const spent = await (report.spent ? withFinalAttempts(run, report.spent) : spentSoFar(run, decider));
  // With no step saved, the baseline may have had more repeats since.
  const attemptsAtSave =
    report.steps.length > 0 ? decider.attempts : Math.min(decider.attempts, spent.attempts);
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
  const climb = { run, spec, images, source, decider, filter, inherited, splits, report, attemptsAtSave };
  await saveClimb(climb, { noise: decider.noise, hidden: [...filter.hidden], spent });
  return climb;
}
