import { BASELINE, MAIN, runKindOf } from "@evalfarm/protocol";
import type { WorkflowRun } from "../workflow-run.ts";
import { subjectOf } from "../subjects/index.ts";
import type { Pass } from "../subjects/pass.ts";
import { audit } from "./audit.ts";
import { hillclimb } from "./climb/climb.ts";
import { dryRun } from "./dry-run.ts";
import { judge } from "./judge.ts";
import { type Images, prepare } from "./prepare.ts";
import { regrade } from "./regrade.ts";
import { withSources } from "./reuse-sources.ts";
import { sweep } from "./sweep.ts";

/**
 * Takes a run from its spec to its end. A workflow is plain sequential code that resumes by starting over:
 * the store answers each job that it already has, so the same work must always get the same key.
 */
export async function runWorkflow(run: WorkflowRun): Promise<void> {
  const images = await prepare(run);
  return withSources(run, () => runPrepared(run, images));
}

function runPrepared(run: WorkflowRun, images: Images): Promise<void> {
  const kind = runKindOf(run.spec);
  const subject = subjectOf(run, kind);
  const baseline: Pass = {
    label: "sweep",
    measurement: MAIN,
    versions: [{ name: BASELINE, tree: run.spec.workspace }],
    repeats: run.spec.repeats,
    includes: () => true,
  };
  if (run.spec.reuse?.dry_run) return dryRun(run, subject, baseline);
  switch (kind.name) {
    case "sweep":
      return sweep(run, subject, baseline);
    case "audit":
      return audit(run, subject, baseline, kind.audit);
    case "hillclimb-run":
      return hillclimb(run, subject, kind.climb, images);
    case "regrade":
      return regrade(run, subject, baseline, kind.outputs);
    case "judge-run":
      return judge(run, baseline);
  }
}
