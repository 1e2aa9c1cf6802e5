import type { ClimbOutcome, FinalVerdict, RunState, Step } from "@evalfarm/protocol";
import { changeWithInterval, rateWithInterval } from "@evalfarm/decision/figures";
import { points } from "@evalfarm/util";
import { changeTable, describeBasis, describeCost } from "./changes.ts";
import { tableOf, type Report, type Table } from "./report.ts";
import { spendTables } from "./spend.ts";
import { briefRate, climbVerdict } from "./verdicts.ts";

function stepTable(steps: readonly Step[]): Table {
  const metric = steps.find((step) => step.cost)?.cost?.metric;
  return tableOf("Steps", steps, {
    step: ({ iteration }) => iteration,
    result: ({ result }) => result,
    decision: ({ decision }) => decision,
    tuning: ({ tuning_delta }) => (tuning_delta === null ? null : points(tuning_delta)),
    "held out": ({ held_out_delta }) => (held_out_delta === null ? null : points(held_out_delta)),
    [metric ?? "cost"]: metric !== undefined && (({ cost }) => cost && `${cost.ratio.toFixed(2)}×`),
    reason: ({ reason }) => reason,
    triage: ({ stall }) =>
      Object.entries(stall?.categories ?? {})
        .map(([category, count]) => `${count} ${category}`)
        .join(", "),
  });
}

export function finalTable({ sealed, held_out, tuning }: FinalVerdict): Table {
  const changes = { sealed, "held out": held_out, tuning };
  return changeTable("Kept version against the baseline", ["split", "baseline", "kept"], changes);
}

/** States the recommendation with the pass rate that it is based on, which is never the tuning score. */
export function finalSentence({ recommendation, headline, reason }: FinalVerdict): string {
  const { baseline } = headline;
  const basis = describeBasis(headline);
  if (recommendation === "no_change_kept") {
    return `no_change_kept: the baseline stays at ${rateWithInterval(baseline)} on ${basis}, as ${reason}.`;
  }
  const change = `against ${briefRate(baseline)} at the baseline: ${changeWithInterval(headline)}`;
  return `${recommendation}: ${rateWithInterval(headline)} on ${basis}, ${change}. Why: ${reason}.`;
}

function reportOf(title: string, { steps, final, notices }: ClimbOutcome, otherwise: string): Report {
  return {
    title,
    headline: final ? finalSentence(final) : otherwise,
    tone: final ? climbVerdict(final).tone : "warning",
    tables: [...(final ? [finalTable(final)] : []), stepTable(steps)],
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
