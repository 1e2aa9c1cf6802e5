import type { Change, CostChange, FinalVerdict, Headline, Rules, Split, Step } from "@evalfarm/protocol";
import { pluralize } from "@evalfarm/util";
import {
  type Pair,
  changeBetween,
  changeOf,
  differencesOf,
  listIds,
  pairUp,
  pairsIn,
} from "../scores/comparison.ts";
import { costChange } from "../scores/cost.ts";
import type { ErrorPolicy } from "../scores/left-out.ts";
import type { Measurement } from "../scores/tally.ts";
import { clustersOf, differenceInterval } from "../stats/intervals.ts";
import type { Measured } from "./measurement-source.ts";
import type { Measurer } from "./measurer.ts";

export type StepDecision = Pick<Step, "decision" | "reason">;
export type MergeDecision = Pick<FinalVerdict, "recommendation" | "reason"> &
  Partial<Pick<FinalVerdict, "to_settle">>;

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
}

export interface ClimbConclusion extends Omit<FinalVerdict, "rules_version"> {
  /** The name of the measurement that was run for the sealed cases, if there was one. */
  sealedIn: string | null;
}

/** The decision rules that the `rules` setting chooses between: `paired` or `strict`. */
export interface RuleSet {
  decideStep(step: StepContext, measurer: Measurer): StepDecision | Promise<StepDecision>;
  decideMerge(versions: ClimbVersions, measurer: Measurer): Promise<ClimbConclusion>;
}

export const CHOSEN_ON_HELD_OUT =
  "The held-out cases took part in choosing what to keep, so their figure may flatter the result.";

export const OVERFIT: StepDecision = {
  decision: "rollback_overfit",
  reason: "the tuning rate rose and the held-out rate did not",
};
export const NO_GAIN: StepDecision = { decision: "rollback_no_gain", reason: "the tuning rate did not rise" };

/** The prefix of a reason that holds only with errors counted as failures. */
export const WITH_ERRORS_AS_FAILURES = "with its errors counted as failures";

function changeIn(before: Measurement, after: Measurement, splits: Split[], errors: ErrorPolicy): Change {
  return errors === "left_out"
    ? changeBetween(before, after, splits)
    : changeOf(pairsIn(pairUp(before, after, errors), ...splits));
}

export function compare(
  before: Measurement,
  after: Measurement,
  rules: Rules,
  errors: ErrorPolicy = "left_out",
): VersionComparison {
  const pairs = pairsIn(pairUp(before, after, errors), "tuning", "held_out");
  return {
    pairs,
    tuning: changeIn(before, after, ["tuning"], errors),
    held_out: changeIn(before, after, ["held_out"], errors),
    cost: costChange(pairs, rules.cost_metric),
  };
}

export function namesOf(pairs: readonly Pair[]): string {
  return listIds(pairs.map((pair) => pair.before.id));
}

export function describeBrokenSuite(broken: readonly Pair[]): string {
  return `regression cases that always passed now fail: ${namesOf(broken)}`;
}

export function describeUnknownCost({ objective }: Rules): string {
  return `an attempt reported no ${objective}, or the ${objective} rose from zero`;
}

export function mergeForObjective({ objective }: Rules): FinalVerdict["recommendation"] {
  return objective === "latency" ? "merge_latency" : "merge_cost";
}

export function describeRatio({ ratio }: CostChange, { objective, max_cost_ratio }: Rules): string {
  return `${objective} is ${ratio.toFixed(3)}× the baseline's, and max_cost_ratio is ${max_cost_ratio}`;
}

/** An early-dropped step is always rolled back, even in a review that uses another reference or other rules. */
export function asDropped({ decision, reason }: StepDecision, repeats: number): StepDecision {
  const dropped = `dropped after ${pluralize(repeats, "repeat")}`;
  return decision === "keep"
    ? { decision: "rollback_no_gain", reason: `${dropped}, so it was not measured in full` }
    : { decision, reason: `${dropped}: ${reason}` };
}

export function headlineOf(
  before: Measurement,
  after: Measurement,
  splits: Split[],
  errors: ErrorPolicy = "left_out",
): Headline {
  const tested = pairsIn(pairUp(before, after, errors), ...splits);
  const [low] = differenceInterval(clustersOf(differencesOf(tested)), 0.95);
  return {
    ...changeIn(before, after, splits, errors),
    splits,
    measurement: null,
    loss_bound: Math.max(0, -low),
  };
}
