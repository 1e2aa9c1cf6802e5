import { type RunState, type Step, lastKept } from "@evalfarm/protocol";
import { pluralize, points } from "@evalfarm/util";
import {
  climbVerdict,
  decisionTone,
  finalSentence,
  finalTable,
  findingLine,
  styled,
  regradeSentence,
  regradeTables,
  spendTables,
  sweepTables,
  toColumns,
} from "@evalfarm/ui";
import type { Output } from "./output.ts";

export function printStep(
  { iteration, decision, reason, tuning_delta, held_out_delta, dropped_after, stall }: Step,
  output: Output,
): void {
  const deltas =
    tuning_delta === null || held_out_delta === null
      ? ""
      : ` (tuning ${points(tuning_delta)}, held out ${points(held_out_delta)})`;
  const dropped = dropped_after ? ` — dropped after ${pluralize(dropped_after, "repeat")}` : "";
  const line = `${iteration}. ${decision}${deltas}${dropped}${stall ? " — stalled" : ""}`;
  output.result((screen) => styled(line, decisionTone(decision), screen));
  if (decision === "propose_failed" || decision === "rollback_fault") {
    output.note(`Step ${iteration}: ${reason}`);
  }
}

export function printEnding({ status, sweep, regrade, climb, spend }: RunState, output: Output): void {
  if (sweep?.variants.some((variant) => variant.attempts > 0)) {
    const tables = sweepTables(sweep, status);
    output.result((screen) => tables.map((table) => toColumns(table, screen)).join("\n\n"));
  }
  if (regrade) {
    for (const table of regradeTables(regrade).slice(0, 1)) {
      output.result((screen) => `\n${toColumns(table, screen)}`);
    }
    output.result(`\n${regradeSentence(regrade)}`);
  }
  for (const table of spendTables(spend)) {
    output.note((screen) => `${screen ? "\n" : ""}${toColumns(table, screen)}`);
  }
  // Only warnings are printed. The report has all the findings.
  for (const finding of sweep?.findings ?? []) {
    if (finding.severity === "warning") {
      output.note((screen) => styled(findingLine(finding), "warning", screen));
    }
  }
  if (status !== "complete" || !climb?.final) return;
  const { stopped, final } = climb;
  const ending = `Stopped: ${stopped} | Kept: ${lastKept(climb).result} | Recommendation: ${final.recommendation}`;
  output.result((screen) => styled(ending, climbVerdict(final).tone, screen));
  output.note(finalSentence(final));
  output.note((screen) => toColumns(finalTable(final), screen));
  for (const caveat of final.caveats) output.note(caveat);
}
