import type { ClimbOutcome, Diff, Health } from "@evalfarm/protocol";
import { truncate } from "@evalfarm/util";
import { describeCost } from "../changes.ts";
import { OVERFIT, describeCounts, variantTables } from "../diff-report.ts";
import { diffVerdict, healthVerdict } from "../verdicts.ts";
import { climbReviewPage } from "./climb-page.ts";
import type { Page } from "./page.ts";
import { isUnseen } from "../unseen.ts";

const MAX_CHANGES = 500;
const EVIDENCE_CHARS = 300;

export type ReviewOutcome =
  | { kind: "review"; review: ClimbOutcome }
  | { kind: "diff"; diff: Diff }
  | { kind: "health"; health: Health };

/** @param columns a baseline and a current one for each variant. */
export function diffPage(diff: Diff, columns: readonly string[]): Page {
  const { comparison, splits, changes, cost } = diff;
  const shown = diff.variants?.findIndex(({ name }) => name === diff.variant) ?? 0;
  const [earlier = "", later = ""] = columns.slice(2 * shown);
  return {
    title: `${diff.current} against ${diff.baseline}`,
    verdict: diffVerdict(diff),
    reasons: [
      `Why: ${diff.reason}.`,
      ...(diff.overfit ? [OVERFIT] : []),
      ...(cost ? [describeCost(cost)] : []),
    ],
    body: {
      kind: "diff",
      columns: { earlier, later },
      comparison,
      splits,
      changes: changes.slice(0, MAX_CHANGES).map((change) => ({
        ...change,
        evidence: isUnseen(change.split)
          ? null
          : change.evidence && truncate(change.evidence, EVIDENCE_CHARS, ""),
      })),
      changeCount: changes.length,
    },
    findings: [],
    tables: variantTables(diff),
    notes: [describeCounts(diff), ...diff.notices],
  };
}

function healthPage(health: Health, columns: readonly string[]): Page {
  return {
    title: "Eval health",
    verdict: healthVerdict(health),
    reasons: [],
    body: {
      kind: "health",
      runs: health.runs.map((run, index) => ({ ...run, name: columns[index] ?? run.name })),
    },
    findings: health.findings,
    tables: [],
    notes: health.notices,
  };
}

/** @param columns one for each result, in order. */
export function reviewPage(outcome: ReviewOutcome, columns: readonly string[]): Page {
  switch (outcome.kind) {
    case "review":
      return climbReviewPage(outcome.review, columns);
    case "diff":
      return diffPage(outcome.diff, columns);
    case "health":
      return healthPage(outcome.health, columns);
  }
}
