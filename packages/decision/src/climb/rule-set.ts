import type { Change, CostChange, FinalVerdict, Headline, Rules, Split, Step } from "@evalfarm/protocol";
import {
  type Pair,
  changeBetween,
  changeInterval,
  differencesOf,
  pairUp,
  pairsIn,
} from "../scores/comparison.ts";
import { costChange } from "../scores/cost.ts";
import type { ErrorPolicy } from "../scores/left-out.ts";
import type { Measurement } from "../scores/tally.ts";
import { SIGNIFICANCE_LEVEL, clustersOf } from "../stats/intervals.ts";
import type { Measured } from "./measurement-source.ts";
import type { Measurer } from "./measurer.ts";

export type StepDecision = Pick<Step, "decision" | "reason" | "guardrails">;
export type MergeDecision = Pick<FinalVerdict, "recommendation" | "reason"> &
  Partial<Pick<FinalVerdict, "to_settle" | "guardrails">>;

/** Two versions compared on the tuning and held-out cases. */
export interface VersionComparison {
  pairs: Pair[];
  tuning: Change;
  held_out: Change;
  cost: CostChange | null;
}

export interface ClimbVersions {
  baseline: Measured;
  kept: Measured;
}

export interface StepContext extends ClimbVersions {
  candidate: Measured;
  /** The kept version's tallies to compare with. They have fewer repeats if the candidate was dropped early. */
  reference: Measurement;
  /** The candidate against `reference`. */
  comparison: VersionComparison;
  /** Whether proposals are so many that it has one repeat, after a race. */
  isFrugal: boolean;
}

export interface ClimbConclusion extends Omit<FinalVerdict, "rules_version"> {
  /** The name of the measurement that was run for the sealed cases, if there was one. */
  sealedIn: string | null;
}

export function compare(
  before: Measurement,
  after: Measurement,
  { rules, rulesVersion }: Measurer,
  errors: ErrorPolicy = "left_out",
): VersionComparison {
  const pairs = pairsIn(pairUp(before, after, errors), "tuning", "held_out");
  return {
    pairs,
    tuning: changeBetween(before, after, ["tuning"], errors, rulesVersion),
    held_out: changeBetween(before, after, ["held_out"], errors, rulesVersion),
    cost: costChange(pairs, rules.cost_metric),
  };
}

export function mergeForObjective({ objective }: Rules): FinalVerdict["recommendation"] {
  return objective === "latency" ? "merge_latency" : "merge_cost";
}

export function headlineOf(
  before: Measurement,
  after: Measurement,
  splits: Split[],
  { rulesVersion }: Measurer,
  errors: ErrorPolicy = "left_out",
): Headline {
  const tested = pairsIn(pairUp(before, after, errors), ...splits);
  const [low] = changeInterval(tested, clustersOf(differencesOf(tested)), 0.95, rulesVersion);
  const change = changeBetween(before, after, splits, errors, rulesVersion);
  // A gain beyond noise rules out a loss at the same level, however wide the interval.
  const hasGained = rulesVersion > 2 && change.p_rise <= SIGNIFICANCE_LEVEL;
  return { ...change, splits, measurement: null, loss_bound: hasGained ? 0 : Math.max(0, -low) };
}
