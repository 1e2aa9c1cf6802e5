import type { ClimbOutcome, FinalVerdict, RunState, Step } from "@evalfarm/protocol";
import { changeWithInterval, rateWithInterval } from "@evalfarm/decision/figures";
import { points } from "@evalfarm/util";
import { changeTable, describeBasis, describeCost } from "./changes.ts";
import type { Report, Table } from "./report.ts";
import { spendTables } from "./spend.ts";
import { briefRate, climbVerdict } from "./verdicts.ts";

function stepTable(steps: readonly Step[]): Table {
  const delta = (value: number | null): string => (value === null ? "" : points(value));
  const triage = ({ stall }: Step): string =>
    Object.entries(stall?.categories ?? {})
      .map(([category, count]) => `${count} ${category}`)
      .join(", ");
  const metric = steps.find((step) => step.cost)?.cost?.metric;
  return {
    caption: "Steps",
    header: [
      "step",
      "result",
      "decision",
      "tuning",
      "held out",
      ...(metric ? [metric] : []),
      "reason",
      "triage",
    ],
    rows: steps.map((step) => [
      String(step.iteration),
      step.result ?? "",
      step.decision,
      delta(step.tuning_delta),
      delta(step.held_out_delta),
      ...(metric ? [step.cost ? `${step.cost.ratio.toFixed(2)}×` : ""] : []),
      step.reason,
      triage(step),
    ]),
  };
}

export function finalTable({ sealed, held_out, tuning }: FinalVerdict): Table {
  return changeTable("Kept version against the baseline", "kept", { sealed, "held out": held_out, tuning });
}

/** The figure that the recommendation rests on. It is never the tuning score. */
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
    notes: [...(final?.cost ? [describeCost(final.cost)] : []), ...(final?.caveats ?? []), ...notices],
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
