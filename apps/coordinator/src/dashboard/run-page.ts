import { type ScoreTally, TallyInterner, summarise, tallyCase } from "@evalfarm/decision";
import {
  ColumnStats,
  type Page,
  climbPage,
  judgingRunPage,
  sweepPage,
  withOpenLabels,
} from "@evalfarm/ui/pages";
import type { ViewedRun } from "./run-source.ts";

/** The page that a run's folder would have, from the attempts so far. */
export async function runPage(run: ViewedRun): Promise<Page> {
  const { command, outline, state } = run;
  if (command === "judge-run") return judgingRunPage(outline, state);
  if (command === "hillclimb-run") return climbPage(outline, state, run.readFile);
  const final = state.status === "running" ? null : state.sweep;
  const figures = new ColumnStats();
  const interner = new TallyInterner();
  const tallies = new Map(outline.variants.map(({ name }): [string, ScoreTally[]] => [name, []]));
  for await (const { column, item, attempts } of run.cells()) {
    for (const attempt of attempts) figures.add(column, { split: item.split ?? null, ...attempt });
    if (!final) tallies.get(column)?.push(interner.intern(tallyCase(item, attempts)));
  }
  const summaries =
    final?.variants ?? [...tallies].map(([name, measurement]) => summarise(name, measurement));
  return withOpenLabels(sweepPage(outline, state, summaries, figures), figures);
}

/** A sweep's page without what takes a pass over its attempts: durations, truncations, labels and a running score. */
export function partialPage({ outline, state }: ViewedRun): Page {
  const summaries = (state.status !== "running" && state.sweep?.variants) || [];
  const unlabelled = summaries.map(({ labels, confusion, ...summary }) => summary);
  return { ...sweepPage(outline, state, unlabelled, new ColumnStats()), isPartial: true };
}
