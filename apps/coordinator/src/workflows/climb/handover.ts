import { consultedHeldOut } from "@evalfarm/decision";
import {
  type ClimbReport,
  type ClimbSpec,
  type FileEntry,
  HANDOVER_FILE,
  type Handover,
  type Hash,
  type Inheritance,
  type Tree,
  lastKept,
  nameMeasure,
  recommendsMerge,
  versionOf,
} from "@evalfarm/protocol";
import { asJsonFile } from "@evalfarm/util";
import { allowMatcher, filesOf, readTree } from "@evalfarm/workspace";
import type { WorkflowRun } from "../../workflow-run.ts";
import { describeOutcome } from "./step-outcome.ts";

const RATIONALE_CHARS = 2000;
/** Every brief has the history, so older steps stay in it only if they got as far as the held-out cases. */
const RECENT_STEPS = 50;

export interface HandoverInputs {
  run: WorkflowRun;
  spec: ClimbSpec;
  inherited: Inheritance;
  /** Every split assignment so far, for a later climb to inherit. */
  splits: Inheritance["splits"];
  /** As last saved. */
  report: ClimbReport;
}

export function allowedFiles(tree: Tree, { allow }: ClimbSpec): FileEntry[] {
  const allowed = allowMatcher(allow);
  return filesOf(tree).filter((file) => allowed(file.path));
}

/**
 * The climb's steps as the proposer may read them. Reasons, held-out figures and patches that quote an unseen case are
 * left out, as are guardrails that no tuning case shows, whose very names may come from unseen cases.
 */
export function historyOf({
  run,
  spec,
  report,
  splits,
}: Omit<HandoverInputs, "inherited">): Promise<Inheritance["history"]> {
  const tuningIds = new Set(splits.flatMap(({ id, split }) => (split === "tuning" ? id : [])));
  return Promise.all(
    report.steps
      .filter(({ variant }) => variant === undefined)
      .filter((step, at, { length }) => length - at <= RECENT_STEPS || consultedHeldOut(step))
      .map(async (step) => {
        const { iteration, candidate, decision, tuning, tuning_delta, objective, guardrails = [] } = step;
        const read = async (name: string): Promise<string | null> => {
          const hash = run.state.files[`steps/${versionOf(step)}/${name}`];
          if (hash === undefined || decision === "rollback_leakage") return null;
          return (await run.blobs.read(hash)).toString();
        };
        const breached = guardrails
          .filter(({ status, fallen }) => status === "breached" && fallen.some((id) => tuningIds.has(id)))
          .map(nameMeasure);
        return {
          iteration,
          candidate,
          decision,
          outcome: describeOutcome(step, spec.objective, breached),
          tuning_pass_rate: tuning?.pass_rate ?? null,
          tuning_score: tuning?.score ?? null,
          tuning_delta,
          ...(objective && { tuning_metric_delta: objective.tuning.delta }),
          ...(breached.length > 0 && { breached }),
          rationale: (await read("rationale.txt"))?.slice(0, RATIONALE_CHARS) ?? null,
          patch: await read("patch.diff"),
        };
      }),
  );
}

/** The files that a later climb needs for `--from`, by their paths in the run folder. */
export async function handoverFiles(
  { run, spec, inherited, splits, report }: HandoverInputs,
  baseline: Tree,
  keptTree: Tree,
): Promise<Record<string, Hash>> {
  const { origin } = run.spec;
  const kept = allowedFiles(keptTree, spec);
  // In a chain of climbs, `original` is what the user's folder has, so that edits that were never applied are handed
  // on too.
  const original = origin.from === null ? baseline : await readTree(origin.expected, run.blobs);
  const handover: Handover = {
    schema_version: "evalfarm.handover.v1",
    original: allowedFiles(original, spec),
    kept,
    merge_recommended: recommendsMerge(report.final) && !origin.unmerged_edits,
    kept_variant: lastKept(report).variant,
    splits,
    history: [...inherited.history, ...(await historyOf({ run, spec, report, splits }))],
    sealed_tests: inherited.sealed_tests + report.sealed_tests.length,
  };
  return {
    ...Object.fromEntries(kept.map((file) => [`kept/${file.path}`, file.hash])),
    [HANDOVER_FILE]: await run.blobs.write(asJsonFile(handover)),
  };
}
