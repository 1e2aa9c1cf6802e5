import type { RunState, VariantSummary } from "@evalfarm/protocol";
import { auditReport } from "../audit-report.ts";
import { regradeSentence, regradeTables } from "../regrade.ts";
import { type NamedBreakdown, comparedSlices, describeBaselines } from "../slices.ts";
import { spendTables } from "../spend.ts";
import { noVerdict, sweepVerdict } from "../verdicts.ts";
import type { ColumnStats } from "./column-stats.ts";
import type { RunOutline } from "./outline.ts";
import type { Page } from "./page.ts";
import { sliceParts } from "./slice-parts.ts";

export function whyUnfinished({ status }: RunState): string {
  if (status === "failed") {
    return "the run failed";
  }
  return `the run is ${status === "running" ? "still going" : status}`;
}

/** @param summaries of the attempts so far, which a running sweep's state does not have. */
export function sweepPage(
  run: RunOutline,
  state: RunState,
  summaries: readonly (VariantSummary & NamedBreakdown)[],
  figures: ColumnStats,
): Page {
  const { status, error, sweep, regrade, spend, notices } = state;
  const { comparisons = [], findings = [] } = (status !== "running" && sweep) || {};
  const isComplete = status === "complete";
  const values = new Map(run.variants.map((variant) => [variant.name, variant.values]));
  const variants = summaries.map(({ checks, metrics, tags, labels, confusion, ...summary }) => ({
    ...summary,
    ...figures.of(summary.name),
    values: values.get(summary.name) ?? {},
  }));
  if (state.audit) {
    const { headline: sentence, tone = "plain", tables, notes: reasons } = auditReport(state.audit, state);
    const body = { kind: "sweep" as const, variants, comparisons: [] };
    return {
      title: `Audit of ${run.name}`,
      verdict: { tone, sentence },
      reasons,
      body,
      findings: [],
      tables,
      notes: [],
    };
  }
  return {
    title: `${regrade ? "Regrade" : "Sweep"} of ${run.name}`,
    verdict: isComplete ? sweepVerdict(variants, comparisons) : noVerdict(whyUnfinished(state)),
    reasons: [
      ...(error ? [error] : []),
      ...(regrade ? [regradeSentence(regrade)] : []),
      ...(isComplete ? describeBaselines(sweep?.baselines) : []),
    ],
    body: {
      kind: "sweep",
      variants,
      comparisons: comparisons.map(({ slices, ...comparison }) => comparison),
    },
    slices: isComplete ? sliceParts(summaries, comparedSlices(comparisons)) : undefined,
    findings,
    tables: [...(regrade ? regradeTables(regrade) : []), ...spendTables(spend)],
    notes: notices,
  };
}

export function judgingRunPage({ name }: RunOutline, { id, error, spend, notices }: RunState): Page {
  return {
    title: `Judging by ${name}`,
    verdict: {
      tone: "plain",
      sentence: "A judge's verdicts are not scores until judge-score unblinds them with the packet's key.",
    },
    reasons: [error ?? `Get them with "evalfarm runs fetch ${id}", and give them to "evalfarm judge-score".`],
    body: null,
    findings: [],
    tables: spendTables(spend),
    notes: notices,
  };
}
