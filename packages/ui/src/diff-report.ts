import type { CheckChange, CheckCount, Diff } from "@evalfarm/protocol";
import { changeWithInterval, rateWithInterval } from "@evalfarm/decision/figures";
import { truncate, pluralize } from "@evalfarm/util";
import { changeTable, describeCost } from "./changes.ts";
import { closedNote, isUnseen } from "./unseen.ts";
import type { Report, Table } from "./report.ts";

/** A pull request's comment has a size limit, and its readers have less patience still. */
const MAX_ROWS = 50;
const EVIDENCE_CHARS = 120;

export function passes(count: CheckCount | null): string {
  if (!count) return "absent";
  return count.assessed === 0 ? "not assessed" : `${count.passed} of ${count.assessed}`;
}

function checkTable(changes: readonly CheckChange[]): Table {
  return {
    caption: "Checks that changed",
    header: ["change", "case", "check", "baseline", "current", "evidence"],
    rows: changes
      .slice(0, MAX_ROWS)
      .map(({ kind, case_id, split, check, baseline, current, evidence }) =>
        [
          kind,
          case_id,
          check,
          passes(baseline),
          passes(current),
          isUnseen(split) ? closedNote(split) : (evidence ?? ""),
        ].map((text) => truncate(text, EVIDENCE_CHARS)),
      ),
  };
}

/** None where a single variant was compared. */
export function variantTables({ variants }: Diff): Table[] {
  if (!variants) return [];
  return [
    {
      caption: "Variants",
      header: ["variant", "gate", "change", "why"],
      rows: variants.map(({ name, gate_passed, comparison, reason }) => [
        name,
        gate_passed ? "passes" : "fails",
        changeWithInterval(comparison),
        reason,
      ]),
      tones: variants.map(({ gate_passed }) => (gate_passed ? "good" : "bad")),
    },
  ];
}

export const OVERFIT =
  "The tuning rate rose and the held-out rate did not, so a climb would roll this back as overfit.";

export function describeCounts({ counts }: Diff): string {
  const found = Object.entries(counts).flatMap(([kind, count]) => (count > 0 ? `${count} ${kind}` : []));
  return `Checks: ${found.join(", ")}.`;
}

export function diffReport(diff: Diff): Report {
  const { comparison, splits, changes, cost } = diff;
  const figure = `${rateWithInterval(comparison)} on ${pluralize(comparison.cases, "case")}, a change of ${changeWithInterval(comparison)}`;
  const rates = {
    all: comparison,
    sealed: splits.sealed,
    "held out": splits.held_out,
    tuning: splits.tuning,
  };
  return {
    title: `${diff.current} against ${diff.baseline}`,
    headline: `The gate ${diff.gate_passed ? "passes" : "fails"}: ${diff.reason}. The pass rate is ${figure}.`,
    tone: diff.gate_passed ? "good" : "bad",
    tables: [
      ...variantTables(diff),
      changeTable("Pass rates", "current", rates),
      ...(changes.length > 0 ? [checkTable(changes)] : []),
    ],
    notes: [
      `${describeCounts(diff)}${changes.length > MAX_ROWS ? ` The first ${MAX_ROWS} changes are shown; the JSON has all.` : ""}`,
      ...(diff.overfit ? [OVERFIT] : []),
      ...(cost ? [describeCost(cost)] : []),
      ...diff.notices,
    ],
  };
}
