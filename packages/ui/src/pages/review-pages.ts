import type { MovedCases } from "@evalfarm/decision/tallies";
import type { Diff, Health } from "@evalfarm/protocol";
import { truncate } from "@evalfarm/util";
import { describeCounts, diffRemarks, variantTables } from "../diff-report.ts";
import { healthBreakdowns } from "../health-report.ts";
import { comparedSlices } from "../slices.ts";
import { diffVerdict, healthVerdict } from "../verdicts.ts";
import type { Page } from "./page.ts";
import { sliceParts } from "./slice-parts.ts";
import { valueKey } from "./value-keys.ts";
import { isUnseen } from "../unseen.ts";

const MAX_CHANGES = 500;
/** Beyond this many ids, the page works out from its previews which cases rose and fell. */
const MAX_MOVED = 20_000;
const EVIDENCE_CHARS = 300;

/** @param columns a baseline and a current one for each variant. */
export function diffPage(diff: Diff, columns: readonly string[], moved: readonly MovedCases[]): Page {
  const { comparison, splits, guardrails, slices } = diff;
  const changes = diff.changes.slice(0, MAX_CHANGES).map((change) => ({
    ...change,
    evidence: isUnseen(change.split)
      ? null
      : change.evidence && truncate(change.evidence, EVIDENCE_CHARS, ""),
  }));
  const changeCount = diff.changes.length;
  const shown = diff.variants?.findIndex(({ name }) => name === diff.variant) ?? 0;
  const [earlier = "", later = ""] = columns.slice(2 * shown);
  let room = MAX_MOVED;
  const listed = moved
    .filter(({ rose, fell }) => (room -= rose.length + fell.length) >= 0)
    .map(({ measure, ...ids }) => [measure ? valueKey(measure) : "score", ids] as const);
  return {
    title: `${diff.current} against ${diff.baseline}`,
    verdict: diffVerdict(diff),
    reasons: [`Why: ${diff.reason}.`, ...diffRemarks(diff)],
    body: { kind: "diff", columns: { earlier, later }, comparison, splits, changes, changeCount, guardrails },
    slices: sliceParts([], comparedSlices([{ baseline_variant: earlier, variant: later, slices }])),
    counting: { moved: { earlier, later, byKey: Object.fromEntries(listed) } },
    findings: [],
    tables: variantTables(diff),
    notes: [describeCounts(diff), ...diff.notices],
  };
}

/** Two results' cases, with no verdict. */
export function ungatedPage(title: string, why: string): Page {
  const sentence = "These runs have no verdict, but their cases are below.";
  const rest = { findings: [], tables: [], notes: [] };
  return { title, verdict: { tone: "warning", sentence }, reasons: [why], body: { kind: "cases" }, ...rest };
}

/** @param columns one for each result, in order. */
export function healthPage(health: Health, columns: readonly string[]): Page {
  const runs = health.runs.map((run, index) => ({ ...run, name: columns[index] ?? run.name }));
  return {
    title: "Eval health",
    verdict: healthVerdict(health),
    reasons: [],
    body: { kind: "health", runs: runs.map(({ breakdown, ...run }) => run) },
    slices: sliceParts(healthBreakdowns({ ...health, runs }), []),
    findings: health.findings,
    tables: [],
    notes: health.notices,
  };
}
