export * from "./audit-report.ts";
export { describeCost } from "./changes.ts";
export { climbReport, finalSentence, finalTables, reviewReport } from "./climb-report.ts";
export {
  MAX_UNFOLDED,
  attemptsOf,
  describeDrop,
  lostRace,
  nameOfStep,
  stepDeltas,
  stepOrigin,
} from "./climb-steps.ts";
export { describeLooks, describeSearch, describeSwitch, frontierTables } from "./climb-story.ts";
export { diffReport } from "./diff-report.ts";
export { attemptFacts, checkFacts } from "./grades.ts";
export { describeFetch, describeNonText } from "./trace-text.ts";
export { findingLine, healthReport } from "./health-report.ts";
export { toHtml } from "./html.tsx";
export { describeRun, runsTable, trendTables } from "./history.ts";
export { escapeMarkdown, toMarkdown } from "./markdown.ts";
export { type Report, type Tone, decisionTone } from "./report.ts";
export { describeBaselines } from "./slices.ts";
export { sweepReport, sweepTables } from "./sweep-report.ts";
export { type TerminalInfo, styled, printable, toColumns, toText } from "./terminal.ts";
export { climbVerdict } from "./verdicts.ts";
export { verificationReport } from "./verification-report.ts";
export { spendTables } from "./spend.ts";
export { inputsReport } from "./inputs-report.ts";
export { JUDGING_SCRIPT, judgingPage } from "./judging-page.tsx";
export { judgingReport } from "./judging-report.ts";
export { labelsReport } from "./labels-report.ts";
export { regradeSentence, regradeTables } from "./regrade.ts";
