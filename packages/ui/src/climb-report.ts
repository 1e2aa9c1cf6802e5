import type { ClimbOutcome, ClimbReport, FinalVerdict, RunState, Step } from "@evalfarm/protocol";
import { changeWithInterval, formatMeasure, rateNoun, rateWithInterval } from "@evalfarm/decision/figures";
import { formatCount, listSome } from "@evalfarm/util";
import { changeTable, describeBasis, describeCost } from "./changes.ts";
import {
  MAX_UNFOLDED,
  attemptsOf,
  countOutcomes,
  lostRace,
  nameOfStep,
  nameOfVersion,
  stepDelta,
  stepMeasure,
  stepOrigin,
  withParents,
} from "./climb-steps.ts";
import {
  describeLooks,
  describeSearch,
  describeSwitch,
  frontierTables,
  outcomeTables,
} from "./climb-story.ts";
import { guardrailStatus, guardrailTables } from "./guardrails.ts";
import { MAX_ROWS, decisionTone, tableOf, type Report, type Table } from "./report.ts";
import { spendTables } from "./spend.ts";
import { briefRate, climbVerdict, metricMovement } from "./verdicts.ts";

/** A long climb lists the steps that got past their race or, if those are still too many, the latest that led on. */
function listedSteps<Listed extends Step>(steps: Listed[]): Listed[] {
  if (steps.length <= MAX_UNFOLDED) return steps;
  const scored = steps.filter((step) => !lostRace(step));
  if (scored.length <= MAX_ROWS) return scored;
  return scored.filter(({ decision }) => decisionTone(decision) === "good").slice(-MAX_ROWS);
}

function stepTable(recorded: readonly Step[]): Table {
  const all = withParents(recorded);
  const steps = listedSteps(all);
  const unlisted = all.filter((step) => !steps.includes(step));
  const measure = stepMeasure(steps) ?? "";
  const metric = steps.find((step) => step.cost)?.cost?.metric;
  const table = tableOf("Steps", steps, {
    step: nameOfStep,
    "built on": (step) => [nameOfVersion(step.parent), ...stepOrigin(step)].join(", "),
    result: ({ result }) => result,
    decision: ({ decision }) => decision,
    [`tuning ${measure}`.trim()]: (step) => (lostRace(step) ? "lost the race" : stepDelta(step, "tuning")),
    [`held out ${measure}`.trim()]: (step) => stepDelta(step, "held_out"),
    [metric ?? "cost"]:
      metric !== undefined &&
      ((step) => (step.cost && !lostRace(step) ? `${step.cost.ratio.toFixed(2)}×` : null)),
    attempts:
      attemptsOf(steps) > 0 && (({ attempts }) => (attempts === undefined ? null : formatCount(attempts))),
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
  return unlisted.length > 0 ? { ...table, footer: `Not listed: ${countOutcomes(unlisted)}.` } : table;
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

/** @param climb absent from a review, which made no search. */
function reportOf(
  title: string,
  { steps, final, notices }: ClimbOutcome,
  otherwise: string,
  climb?: ClimbReport | null,
): Report {
  const search = climb ? [...frontierTables(climb), ...outcomeTables(climb)] : [];
  return {
    title,
    headline: final ? [finalSentence(final), ...(climb ? describeSwitch(climb) : [])].join(" ") : otherwise,
    tone: final ? climbVerdict(final).tone : "warning",
    tables: [...(final ? finalTables(final) : []), ...search, stepTable(steps)],
    notes: [
      ...(climb ? [describeSearch(climb)] : []),
      ...(final ? [...describeCost(final.cost), ...describeLooks(final), ...final.caveats] : []),
      ...notices,
    ],
  };
}

export function climbReport({ status, error, climb, spend, notices }: RunState): Report {
  const outcome = { noise: null, steps: [], final: null, ...climb, notices };
  const report = reportOf("Hill climb", outcome, `No verdict (${status}). ${error ?? ""}`.trim(), climb);
  return { ...report, tables: [...report.tables, ...spendTables(spend)] };
}

export function reviewReport(review: ClimbOutcome): Report {
  return reportOf("Review of a hill climb", review, "No verdict.");
}
