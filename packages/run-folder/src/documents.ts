import { frontierOf } from "@evalfarm/decision";
import { type ClimbOutcome, type RunState, lastKept, recommendsMerge } from "@evalfarm/protocol";

export const MAIN_DOCUMENT = {
  sweep: "summary.json",
  "hillclimb-run": "hillclimb.json",
  "hillclimb-review": "hillclimb.json",
  diff: "diff.json",
  "eval-health": "health.json",
} as const;

export function summaryJson(state: RunState, options: object): object {
  const { id, status, error, sweep, graded_twice, regrade, spend, images, notices } = state;
  const { variants = [], comparisons = [], findings = [], baselines = [] } = sweep ?? {};
  return {
    schema_version: "evalfarm.summary.v1",
    run_id: id,
    status,
    error,
    variants,
    comparisons,
    baselines,
    findings,
    graded_twice,
    regrade,
    spend,
    reused: state.reused,
    options,
    image: images?.app ?? null,
    notices,
  };
}

export function auditJson({ id, status, error, audit, spend, notices }: RunState): object {
  return { schema_version: "evalfarm.audit.v1", run_id: id, status, error, ...audit, spend, notices };
}

/** The part of `loop.json` and `hillclimb.json` that the decision engine gives. */
export function verdictsOf(
  { steps, final }: Pick<ClimbOutcome, "steps" | "final">,
  kept: string | null,
): object {
  const recommendation = final?.recommendation ?? null;
  return { recommendation, merge_recommended: recommendsMerge(final), kept, steps };
}

export function keptResult({ climb }: RunState): string | null {
  return climb?.noise ? lastKept(climb).result : null;
}

export function loopJson(state: RunState): object {
  const { id, status, error, climb, spend, images, notices } = state;
  return {
    schema_version: "evalfarm.loop.v1",
    run_id: id,
    status,
    status_reason: climb?.stopped ?? status,
    error,
    ...verdictsOf(climb ?? { steps: [], final: null }, keptResult(state)),
    kept_variant: (climb && lastKept(climb).variant) ?? null,
    frontier: climb ? frontierOf(climb.steps, climb.noise, climb.kept[0].variant ?? "") : [],
    attempts: climb?.attempts ?? null,
    spend,
    reused: state.reused,
    graded_twice: state.graded_twice,
    hidden_from_proposer: climb?.hidden ?? [],
    image: images?.app ?? null,
    notices,
  };
}

export function hillclimbJson(outcome: ClimbOutcome, kept: string | null, options: object): object {
  const { noise, final, notices } = outcome;
  const verdicts = verdictsOf(outcome, kept);
  return { schema_version: "evalfarm.hillclimb.v1", ...verdicts, noise, final, options, notices };
}
