import {
  type ClimbOutcome,
  type FinalVerdict,
  type RunState,
  type Step,
  stepName,
  versionOf,
} from "@evalfarm/protocol";
import {
  changeWithInterval,
  formatDelta,
  formatMeasure,
  rateNoun,
  rateWithInterval,
} from "@evalfarm/decision/figures";
import { listSome, pluralize, points } from "@evalfarm/util";
import { changeTable, describeBasis, describeCost } from "./changes.ts";
import { guardrailStatus, guardrailTables } from "./guardrails.ts";
import { tableOf, type Report, type Table } from "./report.ts";
import { spendTables } from "./spend.ts";
import { briefRate, climbVerdict, metricMovement } from "./verdicts.ts";

/** What the steps' changes are of. Undefined for a plain pass rate, which goes without saying. */
export function stepMeasure(steps: readonly Step[]): string | undefined {
  const isScored =
    rateNoun(steps.flatMap(({ tuning, held_out }) => [tuning ?? [], held_out ?? []].flat())) === "score";
  return steps.find(({ objective }) => objective)?.objective?.tuning.name ?? (isScored ? "score" : undefined);
}

/** The change of the objective's metric, or else of the score. Null if the step was not evaluated. */
export function stepDelta(step: Step, split: "tuning" | "held_out"): string | null {
  const [metric, delta] = [step.objective?.[split], step[`${split}_delta`]];
  return metric ? formatDelta(metric, metric.delta) : delta === null ? null : points(delta);
}

/** What sets a step apart: its variant, the edit that it combines, and where it was dropped. */
export function stepRemarks({ variant, combines, dropped_after, held_out, attempts }: Step): string[] {
  const after =
    held_out || !attempts ? pluralize(dropped_after ?? 0, "repeat") : pluralize(attempts, "attempt");
  return [
    ...(variant === undefined ? [] : [`on ${variant}`]),
    ...(combines === undefined ? [] : [`with the edit of ${stepName(combines)}`]),
    ...(dropped_after ? [`dropped after ${after}`] : []),
  ];
}

function stepTable(steps: readonly Step[]): Table {
  const measure = stepMeasure(steps) ?? "";
  const metric = steps.find((step) => step.cost)?.cost?.metric;
  return tableOf("Steps", steps, {
    step: (step) => stepName(versionOf(step)),
    result: ({ result }) => result,
    decision: ({ decision }) => decision,
    [`tuning ${measure}`.trim()]: (step) => stepDelta(step, "tuning"),
    [`held out ${measure}`.trim()]: (step) => stepDelta(step, "held_out"),
    [metric ?? "cost"]: metric !== undefined && (({ cost }) => cost && `${cost.ratio.toFixed(2)}×`),
    reason: ({ reason }) => reason,
    guardrails:
      steps.some(({ guardrails }) => guardrails?.length) &&
      (({ guardrails = [] }) =>
        listSome(guardrails.map((result) => `${result.name} ${guardrailStatus(result, false).text}`))),
    triage: ({ stall }) =>
      Object.entries(stall?.categories ?? {})
        .map(([category, count]) => `${count} ${category}`)
        .join(", "),
  });
}

export function finalTables({ sealed, held_out, tuning, objective, guardrails }: FinalVerdict): Table[] {
  const changes = { sealed, "held out": held_out, tuning };
  return [
    changeTable(
      "Kept version against the baseline",
      ["split", "baseline", "kept"],
      changes,
      objective !== undefined,
    ),
    ...guardrailTables(guardrails, true),
  ];
}

/** States the recommendation with the figure that it is based on, which is never the tuning one. */
export function finalSentence({ recommendation, headline, reason, objective }: FinalVerdict): string {
  const { baseline } = headline;
  const basis = describeBasis(headline);
  const named = rateNoun([headline]) === "score" ? "a score of " : "";
  if (recommendation === "no_change_kept") {
    const level = objective
      ? `${objective.name} ${formatMeasure(objective, objective.baseline_mean)}`
      : `${named}${rateWithInterval(baseline)}`;
    return `no_change_kept: the baseline stays at ${level} on ${basis}, as ${reason}.`;
  }
  if (objective) {
    return `${recommendation}: ${objective.name} ${metricMovement(objective)} on ${basis}. Why: ${reason}.`;
  }
  const change = `against ${briefRate(baseline)} at the baseline: ${changeWithInterval(headline)}`;
  return `${recommendation}: ${named}${rateWithInterval(headline)} on ${basis}, ${change}. Why: ${reason}.`;
}

function reportOf(title: string, { steps, final, notices }: ClimbOutcome, otherwise: string): Report {
  return {
    title,
    headline: final ? finalSentence(final) : otherwise,
    tone: final ? climbVerdict(final).tone : "warning",
    tables: [...(final ? finalTables(final) : []), stepTable(steps)],
    notes: [...(final ? [...describeCost(final.cost), ...final.caveats] : []), ...notices],
  };
}

export function climbReport({ status, error, climb, spend, notices }: RunState): Report {
  const outcome = { noise: null, steps: [], final: null, ...climb, notices };
  const report = reportOf("Hill climb", outcome, `No verdict (${status}). ${error ?? ""}`.trim());
  return { ...report, tables: [...report.tables, ...spendTables(spend)] };
}

export function reviewReport(review: ClimbOutcome): Report {
  return reportOf("Review of a hill climb", review, "No verdict.");
}
