import type { Change, CostChange, FinalVerdict, Headline, Rules, Split, Step } from "@evalfarm/protocol";
import { listSome } from "@evalfarm/util";
import { type Pair, changeBetween, changeOf, differencesOf, pairUp, pairsIn } from "../comparison.ts";
import { costChange } from "../cost.ts";
import { clustersOf, differenceInterval } from "../intervals.ts";
import type { ErrorReading } from "../left-out.ts";
import type { Measurement } from "../measurement.ts";
import type { Measured } from "./lab.ts";
import type { Measurer } from "./measurer.ts";

export type Judgement = Pick<Step, "decision" | "reason">;
export type Verdict = Pick<FinalVerdict, "recommendation" | "reason"> &
  Partial<Pick<FinalVerdict, "to_settle">>;

/** Two versions on the tuning and held-out cases. */
export interface Comparison {
  pairs: Pair[];
  tuning: Change;
  held_out: Change;
  cost: CostChange | null;
}

export interface Standing {
  baseline: Measured;
  kept: Measured;
}

export interface Trial extends Standing {
  candidate: Measured;
  /** The kept version's attempts that the candidate is compared with: fewer, if it was dropped early. */
  reference: Measurement;
  /** Of the candidate with the kept version. */
  comparison: Comparison;
}

export interface Conclusion extends Omit<FinalVerdict, "rules_version"> {
  /** The measurement of both versions that was made for the sealed cases, if one was. */
  sealedIn: string | null;
}

/** What `strict` and `paired` each define. */
export interface RuleSet {
  judgeStep(trial: Trial, measurer: Measurer): Judgement | Promise<Judgement>;
  judgeClimb(standing: Standing, measurer: Measurer): Promise<Conclusion>;
}

export const CHOSEN_ON_HELD_OUT =
  "The held-out cases took part in choosing what to keep, so their figure may flatter the result.";

/** Opens the reason of a verdict that only the second reading gave. */
export const WITH_ERRORS_AS_FAILURES = "with its errors counted as failures";

function changeIn(before: Measurement, after: Measurement, splits: Split[], errors: ErrorReading): Change {
  return errors === "left_out"
    ? changeBetween(before, after, splits)
    : changeOf(pairsIn(pairUp(before, after, errors), ...splits));
}

export function compare(
  before: Measurement,
  after: Measurement,
  rules: Rules,
  errors: ErrorReading = "left_out",
): Comparison {
  const pairs = pairsIn(pairUp(before, after, errors), "tuning", "held_out");
  return {
    pairs,
    tuning: changeIn(before, after, ["tuning"], errors),
    held_out: changeIn(before, after, ["held_out"], errors),
    cost: costChange(pairs, rules.cost_metric),
  };
}

export function namesOf(pairs: readonly Pair[]): string {
  return listSome([...new Set(pairs.map((pair) => pair.before.id))].sort(), 5);
}

export function brokenSuite(broken: readonly Pair[]): string {
  return `regression cases that always passed now fail: ${namesOf(broken)}`;
}

export function unknownMeasure({ objective }: Rules): string {
  return `an attempt reported no ${objective}, or the ${objective} rose from zero`;
}

export function mergeOfSaving({ objective }: Rules): FinalVerdict["recommendation"] {
  return objective === "latency" ? "merge_latency" : "merge_cost";
}

export function describeRatio({ ratio }: CostChange, { objective, max_cost_ratio }: Rules): string {
  return `${objective} is ${ratio.toFixed(3)}× the baseline's, and max_cost_ratio is ${max_cost_ratio}`;
}

export function headlineOf(
  before: Measurement,
  after: Measurement,
  splits: Split[],
  errors: ErrorReading = "left_out",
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
