// One iteration of a climb: its proposals, then each winner's edit on top of the best, then any cheaper variants.
import { type RoundEntry, checkPatch, chooseAims, frontierOf } from "@evalfarm/decision";
import {
  type Hash,
  type Pace,
  type Step,
  type Variant,
  BASELINE,
  stepName,
  versionOf,
} from "@evalfarm/protocol";
import { combineTrees, patchBetween, readTree, writeTree } from "@evalfarm/workspace";
import { writeBrief } from "./brief.ts";
import { type RoundPlan, planRound } from "./budget.ts";
import type { Climb } from "./climb-state.ts";
import { allowedFiles } from "./handover.ts";
import { parentTree, propose, proposerView } from "./propose.ts";
import { readTuningEvidence } from "./tuning-evidence.ts";

type Place = Pick<Step, "iteration" | "candidate">;

/** The names and content of all the files that the proposer may edit, as one text. */
export async function editableText({ run, spec, filter }: Climb, tree: Hash): Promise<string> {
  let text = "";
  for (const { path, hash } of allowedFiles(await readTree(tree, run.blobs), spec)) {
    if (!filter.hidden.has(path)) text += `${path}\n${(await run.blobs.read(hash)).toString()}\n`;
  }
  return text;
}

/** Makes a tree a version that can be measured, on its parent's variant unless it has its own. */
async function toMeasure(
  { source, decider }: Climb,
  entry: RoundEntry,
  tree: Hash,
  pace: Pace,
): Promise<RoundEntry> {
  const version = versionOf(entry);
  source.trees.set(version, tree);
  source.variants.set(version, entry.variant ?? source.variantOf(decider.parent.version).name);
  return { ...entry, pace, result: await source.subject.resultName(version) };
}

/** Refuses an edit that copies a case. Any other is to be measured. */
async function vetted(climb: Climb, entry: RoundEntry, tree: Hash, pace: Pace): Promise<RoundEntry> {
  const { spec, filter, source, decider } = climb;
  const before = await editableText(climb, source.treeOf(decider.parent.version));
  const refusal = checkPatch(before, await editableText(climb, tree), filter.detector, spec);
  return refusal ? { ...entry, ...refusal } : toMeasure(climb, entry, tree, pace);
}

async function proposeAll(climb: Climb, iteration: number, plan: RoundPlan): Promise<RoundEntry[]> {
  const [view, evidence] = [await proposerView(climb), await readTuningEvidence(climb)];
  const byId = new Map(evidence.failures.map((failure) => [failure.item.id, failure]));
  const aims = chooseAims(
    evidence.failures.map(({ traits }) => traits),
    plan.candidates,
    iteration,
    plan.isFrugal,
  );
  // Each may already be paid for, so all finish.
  const proposals = await Promise.allSettled(
    aims.map(async (aim, at) => {
      const entry = { iteration, candidate: at + 1, aim };
      const failures = aim?.flatMap((id) => byId.get(id) ?? []);
      const brief = await writeBrief(climb, {
        iteration,
        view,
        evidence,
        failures,
        folder: `steps/${versionOf(entry)}`,
      });
      return { entry, proposal: await propose(climb, entry, view, brief) };
    }),
  );

  const entries: RoundEntry[] = [];
  const firstWith = new Map<Hash, string>();
  for (const settled of proposals) {
    if (settled.status === "rejected") throw settled.reason;
    const { entry, proposal } = settled.value;
    const twin = "tree" in proposal && firstWith.get(proposal.tree);
    if ("decision" in proposal) entries.push({ ...entry, ...proposal });
    else if (twin) {
      entries.push({ ...entry, decision: "no_change", reason: `it is the same edit as step ${twin}` });
    } else {
      const checked = await vetted(climb, entry, proposal.tree, plan.pace);
      // The twin of a refused edit is refused too, which keeps a leaking patch out of the history.
      if (checked.result) firstWith.set(proposal.tree, stepName(versionOf(entry)));
      entries.push(checked);
    }
  }
  return entries;
}

function nextPlace({ decider }: Climb, iteration: number, offset = 0): Place {
  const last = decider.steps.at(-1);
  return { iteration, candidate: (last?.iteration === iteration ? last.candidate : 0) + 1 + offset };
}

/** Tries an outranked winner's edit on top of what has been kept since, unless both change the same lines. */
async function combine(climb: Climb, runnerUp: Step): Promise<void> {
  const { run, source, decider } = climb;
  const [{ blobs }, combines] = [run, versionOf(runnerUp)];
  const { candidates, pace } = await planRound(climb, 1, "climb");
  if (candidates === 0) return;
  const [common = [], edited = []] = await Promise.all(
    [runnerUp.parent ?? BASELINE, combines].map((version) => readTree(source.treeOf(version), blobs)),
  );
  const parent = await parentTree(climb);
  const tree = await combineTrees(common, parent, edited, blobs);
  const hash = tree && (await writeTree(tree, blobs));
  if (!tree || !hash || hash === source.treeOf(decider.parent.version)) return;
  const entry = { ...nextPlace(climb, runnerUp.iteration), combines };
  run.publish({
    [`steps/${versionOf(entry)}/patch.diff`]: await blobs.write(await patchBetween(parent, tree, blobs)),
  });
  await decider.decideRound([await vetted(climb, entry, hash, pace)]);
}

/** Tries the kept files on other variants, side by side. A short budget goes to the last of them. */
export async function tryVariants(
  climb: Climb,
  iteration: number,
  variants: readonly Variant[],
): Promise<RoundPlan> {
  const { source, decider } = climb;
  const plan = await planRound(climb, variants.length, "climb");
  const { candidates, pace } = plan;
  const tree = source.treeOf(decider.kept.version);
  const entries = variants
    .toReversed()
    .slice(0, candidates)
    .map(({ name }, at) =>
      toMeasure(climb, { ...nextPlace(climb, iteration, at), variant: name }, tree, pace),
    );
  if (entries.length > 0) await decider.decideRound(await Promise.all(entries));
  return plan;
}

/** The variants besides the baseline's that no step has been on, as after a short budget. */
export function untriedVariants({ run, decider }: Climb): Variant[] {
  const tried = new Set(decider.steps.map(({ variant }) => variant));
  return run.spec.variants.slice(0, -1).filter(({ name }) => !tried.has(name));
}

/** The variants that have been seen to cost less than the kept one. */
function cheaperVariants({ run, source, decider }: Climb): Variant[] {
  const points = frontierOf(decider.steps, decider.noise, source.variantOf(BASELINE).name);
  const kept = source.variantOf(decider.kept.version).name;
  const cheaper = points.slice(
    0,
    points.findIndex(({ variant }) => variant === kept),
  );
  return run.spec.variants.filter(({ name }) => cheaper.some(({ variant }) => variant === name));
}

export async function runIteration(climb: Climb, iteration: number, plan: RoundPlan): Promise<void> {
  const { source, decider } = climb;
  const variantBefore = source.variantOf(decider.kept.version);
  const steps = await decider.decideRound(await proposeAll(climb, iteration, plan));
  for (const step of steps) if (step.decision === "rollback_outranked") await combine(climb, step);
  // An edit that closed one variant's gap may close the next one's too.
  const cheaper = source.variantOf(decider.kept.version) === variantBefore ? [] : cheaperVariants(climb);
  if (cheaper.length > 0) await tryVariants(climb, iteration, cheaper);
}
