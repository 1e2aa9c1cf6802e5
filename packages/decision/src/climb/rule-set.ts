import {
  type Change,
  type CostChange,
  type Final,
  type Headline,
  type Rules,
  type Split,
  type Step,
  listSome,
} from "@evalfarm/protocol";
import { type Pair, changeOf, changeOn, differencesOf, pairUp, pairsIn } from "../comparison.ts";
import { costChange } from "../cost.ts";
import { clustersOf, differenceInterval } from "../intervals.ts";
import type { Measurement } from "../measurement.ts";
import type { Measured } from "./lab.ts";
import type { Measurer } from "./measurer.ts";

export type Judgement = Pick<Step, "decision" | "reason">;
export type Verdict = Pick<Final, "recommendation" | "reason"> & Partial<Pick<Final, "to_settle">>;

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
  /** Of the candidate with the kept version. */
  comparison: Comparison;
}

export interface Conclusion extends Final {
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

export function compare(before: Measurement, after: Measurement, rules: Rules): Comparison {
  const pairs = pairsIn(pairUp(before, after), "tuning", "held_out");
  return {
    pairs,
    tuning: changeOn(pairs, "tuning"),
    held_out: changeOn(pairs, "held_out"),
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

export function mergeOfSaving({ objective }: Rules): Final["recommendation"] {
  return objective === "latency" ? "merge_latency" : "merge_cost";
}

export function describeRatio({ ratio }: CostChange, { objective, max_cost_ratio }: Rules): string {
  return `${objective} is ${ratio.toFixed(3)}× the baseline's, and max_cost_ratio is ${max_cost_ratio}`;
}

export function headlineOf(pairs: readonly Pair[], splits: Split[], measurement: string | null): Headline {
  const tested = pairsIn(pairs, ...splits);
  const [low] = differenceInterval(clustersOf(differencesOf(tested)), 0.95);
  return { ...changeOf(tested), splits, measurement, loss_bound: Math.max(0, -low) };
}
