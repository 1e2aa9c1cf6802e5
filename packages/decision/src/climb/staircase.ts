// A cost or latency climb over several variants steps down to the cheapest that holds quality.
import type { Measured } from "./measurement-source.ts";
import type { Measurer } from "./measurer.ts";
import { decideOnGain } from "./paired-step.ts";
import { compare } from "./rule-set.ts";
import type { Trial } from "./trial.ts";

/** A variant whose tuning score is at most this much lower than is allowed may be within an edit's reach. */
const MAX_GAP = 0.3;

/** The best of the variants that are cheaper than the kept version, and lost only by a gap that an edit may close. */
export function closestBehind(
  trials: readonly Trial[],
  baseline: Measured,
  kept: Measured,
  measurer: Measurer,
): Measured | null {
  const withinReach = trials.flatMap(({ outcome: { decision }, measured }) => {
    if (!measured || (decision !== "rollback_regression" && decision !== "rollback_guardrail")) return [];
    const { cost } = compare(kept.tallies, measured.tallies, measurer);
    const { delta } = compare(baseline.tallies, measured.tallies, measurer).tuning;
    return cost && cost.ratio < 1 && -delta <= measurer.rules.max_quality_drop + MAX_GAP
      ? { measured, delta }
      : [];
  });
  return withinReach.sort((a, b) => b.delta - a.delta)[0]?.measured ?? null;
}

/** Marks an edit that lifts the variant that is behind, though not far enough to be kept. */
export function markIfNarrowing(trial: Trial, behind: Measured, measurer: Measurer): Trial {
  const { outcome, measured } = trial;
  if (!measured || outcome.decision === "keep" || !outcome.cost || outcome.cost.ratio >= 1) return trial;
  const gain = decideOnGain(compare(behind.tallies, measured.tallies, measurer), measurer.rules);
  if (gain.decision !== "keep") return trial;
  return {
    ...trial,
    outcome: { ...outcome, decision: "narrows_gap", reason: `${gain.reason}, but ${outcome.reason}` },
  };
}
