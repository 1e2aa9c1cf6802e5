import { versionOf } from "@evalfarm/protocol";
import { pluralize, truncate } from "@evalfarm/util";
import type { JSX } from "preact";
import {
  MAX_UNFOLDED,
  attemptsOf,
  countOutcomes,
  nameOfStep,
  stepDeltas,
  stepOrigin,
} from "../../climb-steps.ts";
import type { PageStep } from "../../pages/page.ts";
import { decisionTone } from "../../report.ts";
import { Badge, Collapsible, Section } from "../parts/basics.tsx";
import { capitalised } from "../parts/format.ts";
import { usePages } from "../parts/pager.tsx";
import { Link, useHashParams } from "../router.tsx";
import { type Fork, lineageOf } from "./lineage.ts";

export const STEPS_ID = "steps";
const ROWS_PER_PAGE = 15;
const RATIONALE_CHARS = 140;

function Candidate({ step }: { step: PageStep }): JSX.Element {
  const { decision, reason, rationale, attempts, cost } = step;
  const facts = [
    stepDeltas(step) ?? [],
    cost && cost.ratio.toFixed(2) !== "1.00" ? `${cost.metric} ${cost.ratio.toFixed(2)}×` : [],
    attempts && !step.racedCases ? pluralize(attempts, "attempt") : [],
  ].flat();
  // The rationale of a leak may quote unseen cases.
  const idea = decision !== "rollback_leakage" && rationale?.text.trim().split("\n", 1)[0];
  return (
    <div class={`node ${decision}`}>
      <Link to={{ ...useHashParams(), step: versionOf(step) }} at={STEPS_ID}>
        Step {nameOfStep(step)}
      </Link>{" "}
      <b>{stepOrigin(step).join(", ")}</b> <Badge tone={decisionTone(decision)}>{decision}</Badge>{" "}
      <span class="hint">{facts.join(" · ")}</span>
      {idea && <q dir="auto">{truncate(idea, RATIONALE_CHARS)}</q>}
      {decision !== "keep" && <span class="hint under">{capitalised(reason)}</span>}
    </div>
  );
}

function Leaves({ steps }: { steps: readonly PageStep[] }): JSX.Element {
  const { shown, pager } = usePages(steps, ROWS_PER_PAGE, "candidates");
  return (
    <div>
      <ol class="leaves">
        {shown.map((step) => (
          <li key={versionOf(step)}>
            <Candidate step={step} />
          </li>
        ))}
      </ol>
      {pager}
    </div>
  );
}

function FoldedLeaves({ steps }: { steps: readonly PageStep[] }): JSX.Element {
  const attempts = attemptsOf(steps);
  const spent = attempts > 0 ? `, in ${pluralize(attempts, "attempt")}` : "";
  return (
    <Collapsible summary={`${steps.length} not kept${spent}: ${countOutcomes(steps)}`}>
      <Leaves steps={steps} />
    </Collapsible>
  );
}

function Line({ forks, folds }: { forks: readonly Fork<PageStep>[]; folds: boolean }): JSX.Element {
  const { shown, pager } = usePages(forks, ROWS_PER_PAGE, "versions");
  return (
    <div>
      <ol class="lineage">
        {shown.map(({ step, leaves, branches }) => (
          <li key={step && versionOf(step)}>
            {step ? <Candidate step={step} /> : <div class="node keep">Baseline</div>}
            {leaves.length > 0 && (folds ? <FoldedLeaves steps={leaves} /> : <Leaves steps={leaves} />)}
            {branches.map((branch) => (
              <Line forks={branch} folds={folds} />
            ))}
          </li>
        ))}
      </ol>
      {pager}
    </div>
  );
}

export function CandidateTree({ steps }: { steps: readonly PageStep[] }): JSX.Element {
  return (
    <Section
      title="Candidates"
      hint="The trunk leads from the baseline to the kept version. Every other candidate branches from the version that it was built on. A change is against the version that was kept at the time."
    >
      <Line forks={lineageOf(steps)} folds={steps.length > MAX_UNFOLDED} />
    </Section>
  );
}
