import { type AuditReport, type RunState, lastKept } from "@evalfarm/protocol";
import {
  auditLines,
  auditTable,
  auditVerdict,
  climbVerdict,
  describeBaselines,
  describeCost,
  describeLooks,
  describeSearch,
  describeSwitch,
  finalSentence,
  finalTables,
  findingLine,
  frontierTables,
  styled,
  regradeSentence,
  regradeTables,
  spendTables,
  sweepTables,
  toColumns,
} from "@evalfarm/ui";
import type { Output } from "./output.ts";

function printAudit(audit: AuditReport, output: Output, folder: string | undefined): void {
  const { headline, tone } = auditVerdict(audit);
  output.result((screen) => `${toColumns(auditTable(audit), screen)}\n`);
  for (const line of auditLines(audit.findings, folder)) output.result(line);
  for (const line of auditLines(audit.not_checked, folder)) output.result(`Not checked: ${line}`);
  output.result((screen) => styled(headline, tone, screen));
}

/** @param folder the run's folder, if it has one here. */
export function printEnding(
  { status, sweep, regrade, audit, climb, spend }: RunState,
  output: Output,
  folder?: string,
): void {
  if (audit) printAudit(audit, output, folder);
  else if (sweep?.variants.some((variant) => variant.attempts > 0)) {
    const tables = sweepTables(sweep, status, "terminal");
    output.result((screen) => tables.map((table) => toColumns(table, screen)).join("\n\n"));
    for (const line of status === "complete" ? describeBaselines(sweep.baselines) : []) {
      output.result(`\n${line}`);
    }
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
  if (status !== "complete" || !climb?.final) {
    return;
  }
  const { stopped, final } = climb;
  const { result, variant } = lastKept(climb);
  const kept = variant === (climb.kept[0].variant ?? variant) ? result : `${result} on ${variant}`;
  const ending = `Stopped: ${stopped} | Kept: ${kept} | Recommendation: ${final.recommendation}`;
  output.result((screen) => styled(ending, climbVerdict(final).tone, screen));
  output.note(describeSearch(climb));
  output.note(finalSentence(final));
  const tables = [...finalTables(final), ...frontierTables(climb)];
  output.note((screen) => tables.map((table) => toColumns(table, screen)).join("\n\n"));
  for (const line of [...describeCost(final.cost), ...describeLooks(final), ...final.caveats]) {
    output.note(line);
  }
  for (const line of describeSwitch(climb)) output.note((screen) => styled(line, "warning", screen));
}
