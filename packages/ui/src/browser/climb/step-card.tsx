import type { Stall } from "@evalfarm/protocol";
import { pluralize, groupBy, percent } from "@evalfarm/util";
import type { JSX } from "preact";
import { describeCost } from "../../changes.ts";
import { describeDrop, nameOfStep, nameOfVersion, stepOrigin } from "../../climb-steps.ts";
import type { PageStep, TriagedCase } from "../../pages/page.ts";
import { decisionTone } from "../../report.ts";
import { metricMovement } from "../../verdicts.ts";
import { GuardrailTable } from "../cases/guardrail-table.tsx";
import { CaseLinks, CasesLink } from "../cases/links.tsx";
import { Badge, BulletList, Collapsible } from "../parts/basics.tsx";
import { ChangeTable } from "../cases/change-table.tsx";
import { ExcerptView } from "./excerpt-view.tsx";

const MAX_HITS = 20;

function Triage({ stall, triaged }: { stall: Stall; triaged: readonly TriagedCase[] }): JSX.Element {
  const byCategory = groupBy(triaged, ({ category }): string => category);
  return (
    <>
      <h4>Triage</h4>
      <p>
        {percent(stall.tuning_headroom)} of the tuning score is left to gain
        {stall.headroom_below_noise ? ", which is below the noise." : "."}
      </p>
      <ul class="lines">
        {Object.entries(stall.categories).map(([category, count]) => {
          const own = byCategory.get(category);
          return (
            <li>
              <b>{category}</b>, {pluralize(count, "case")}. {own?.[0].next_step}{" "}
              {own && <CaseLinks ids={own.map(({ case_id }) => case_id)} />}
            </li>
          );
        })}
      </ul>
    </>
  );
}

/** @param baseline the baseline's column. */
export function StepCard({ step, baseline }: { step: PageStep; baseline: string }): JSX.Element {
  const { decision, reason, columns, patch, rationale, stall, objective, racedCases } = step;
  const name = nameOfStep(step);
  const rows =
    columns && (["tuning", "held_out"] as const).map((split) => ({ split, change: step[split], columns }));
  const hitIds = [...new Set(step.hits.map(({ case_id }) => case_id))].slice(0, MAX_HITS);
  const hasLeaked = decision === "rollback_leakage";
  const caution = hasLeaked ? " (closed, as it may quote held-out or sealed cases)" : "";
  return (
    <article class="card" aria-label={`Step ${name}`}>
      <h3>
        Step {name} <Badge tone={decisionTone(decision)}>{decision}</Badge>{" "}
        {describeDrop(step).map((text) => (
          <Badge tone="plain">{text}</Badge>
        ))}{" "}
        {stall && <Badge tone="plain">stalled</Badge>}{" "}
        <span class="hint name">
          {[`from ${nameOfVersion(step.parent)}`, ...stepOrigin(step), step.result ?? []].flat().join(" · ")}
        </span>
      </h3>
      <p>
        Why: {reason}
        {reason.endsWith(".") || "."} {describeCost(step.cost, "before this step")}
      </p>
      {columns && racedCases !== undefined && (
        <p>
          It has no score, as it lost its race on{" "}
          <CasesLink to={{ column: columns.later, against: columns.earlier, show: "paired" }}>
            {pluralize(racedCases, "tuning case")}
          </CasesLink>
          , chosen to tell it from the kept version.
        </p>
      )}
      {hitIds.length > 0 && (
        <p>
          <CaseLinks ids={hitIds} />
        </p>
      )}
      {columns && (
        <GuardrailTable
          name={`Guardrails of step ${name}`}
          results={step.guardrails}
          columnsOf={({ max_drop }) => (max_drop === null ? columns : { ...columns, earlier: baseline })}
        />
      )}
      {Boolean(step.guardrails?.length) && columns?.earlier !== baseline && (
        <p class="hint">
          Guardrails are tested against the baseline, and default ones also against the kept version.
        </p>
      )}
      {objective && (
        <BulletList
          lines={[
            `The tuning ${objective.tuning.name} ${metricMovement(objective.tuning)}.`,
            ...(objective.held_out
              ? [`The held-out ${objective.held_out.name} ${metricMovement(objective.held_out)}.`]
              : []),
          ]}
        />
      )}
      {rows && (
        <ChangeTable
          name={`Scores of step ${name}`}
          sides={["Before", "After"]}
          rows={rows}
          isNamed={objective !== undefined}
        />
      )}
      {rationale && (
        <Collapsible summary={`The proposer's rationale${caution}`} isOpen={!hasLeaked}>
          <ExcerptView {...rationale} />
        </Collapsible>
      )}
      {patch && (
        <Collapsible summary={`Patch${caution}`} isOpen={!hasLeaked}>
          <ExcerptView {...patch} />
        </Collapsible>
      )}
      {stall && <Triage stall={stall} triaged={step.triaged} />}
    </article>
  );
}
