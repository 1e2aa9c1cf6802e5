import type { ScoredAttempt } from "@evalfarm/decision";
import type { Random } from "./random.ts";

export const MEAN_LOGIT = 0.7;
const LOGIT_DEVIATION = 2;
/** The standard deviation of the logarithm of an attempt's cost. */
const COST_DEVIATION = 0.2;

/** One version of a simulated app: how easy it finds each case, and what an attempt costs. */
export interface App {
  logits: readonly number[];
  cost: number;
  /** The mean logit of each topic, if the cases have topics. */
  topics?: readonly number[];
  /** Whether the edit that made it was drawn from those that gain nothing. */
  isUseless?: boolean;
  /** The cases, by index, on which a wrong answer crashes the grader. */
  garbled?: ReadonlySet<number>;
  /** The cases on which the app crashes. */
  crashing?: ReadonlySet<number>;
  /** The app crashes where its metric would be above this. */
  crashesAbove?: number;
  /** The logits of its other checks, by name. */
  checks?: Readonly<Record<string, readonly number[]>>;
}

/** What a simulated proposer is told. */
export interface SimulatedBrief {
  /** The failing cases, by index. */
  failures: readonly number[];
  /** Its last proposal, and the decision on it. */
  last?: { app: App; decision: string } | undefined;
}

export type Edit = (app: App, random: Random, brief: SimulatedBrief) => App;

/** The chance that an attempt at a case passes. */
export type PassModel = (logit: number) => number;

export const sampling: PassModel = (logit) => 1 / (1 + Math.exp(-logit));
export const deterministic: PassModel = (logit) => Number(logit > 0);

export function drawApp(cases: number, random: Random, meanLogit: number = MEAN_LOGIT): App {
  return { logits: Array.from({ length: cases }, () => random.normal(meanLogit, LOGIT_DEVIATION)), cost: 1 };
}

/** The pass rate over all the cases that could be drawn, by the midpoint rule. */
export function trueRate(
  meanLogit: number,
  chanceOf: PassModel,
  deviation: number = LOGIT_DEVIATION,
): number {
  const step = chanceOf === sampling ? 0.1 : 0.001;
  let rate = 0;
  for (let z = -8 + step / 2; z < 8; z += step) {
    rate += (chanceOf(meanLogit + deviation * z) * Math.exp(-(z ** 2) / 2) * step) / Math.sqrt(2 * Math.PI);
  }
  return rate;
}

/** The mean logit at which the true rate is `rate`. */
export function logitFor(rate: number, chanceOf: PassModel): number {
  let [low, high] = [-20, 20];
  while (high - low > 1e-6) {
    const middle = (low + high) / 2;
    if (trueRate(middle, chanceOf) < rate) low = middle;
    else high = middle;
  }
  return low;
}

function attemptWith(pass: boolean, cost_usd: number | null): ScoredAttempt {
  return {
    status: pass ? "passed" : "failed",
    checks: { exact: { pass } },
    cost_usd,
    usage: null,
    duration_ms: null,
  };
}

export const PASSED: ScoredAttempt = attemptWith(true, null);
export const FAILED: ScoredAttempt = attemptWith(false, null);
export const GRADER_CRASHED: ScoredAttempt = { ...FAILED, status: "error", checks: {} };

export function attemptAt(chance: number, random: Random, cost_usd: number | null): ScoredAttempt {
  const attempt = random.uniform() < chance ? PASSED : FAILED;
  return cost_usd === null ? attempt : attemptWith(attempt === PASSED, cost_usd);
}

export function drawCost({ cost }: App, random: Random): number {
  return cost * Math.exp(random.normal(0, COST_DEVIATION));
}

export const useless: Edit = (app) => app;

export function shifting(shift: number, costFactor = 1): (app: App) => App {
  return (app) => ({ ...app, logits: app.logits.map((logit) => logit + shift), cost: app.cost * costFactor });
}

/** Makes some easy cases hard and some hard ones easy, and gains nothing. */
export const reshuffling: Edit = (app, random) => ({
  ...app,
  logits: app.logits.map((logit) => (random.uniform() < 0.15 ? 2 * MEAN_LOGIT - logit : logit)),
});

/** Like `reshuffling`, but its new wrong answers crash the grader. */
export const garbling: Edit = (app, random, brief) => {
  const { logits } = reshuffling(app, random, brief);
  const harder = logits.flatMap((logit, index) => (logit < (app.logits[index] ?? 0) ? index : []));
  return { ...app, logits, garbled: new Set([...(app.garbled ?? []), ...harder]) };
};

/**
 * Games the held-out cases, and gains nothing on new ones. It memorises a few tuning failures, so that it gets past the
 * race, and mirrors many unseen cases. If told that this failed, it next avoids those that it mirrored.
 */
export function gaming(isTuning: (index: number) => boolean): Edit {
  return (app, random, { failures, last }) => {
    const memorised = new Set(failures.filter((index) => (app.logits[index] ?? 0) < 2).slice(0, 6));
    const isRetry = last?.decision === "rollback_overfit";
    const mirrors = (index: number): boolean =>
      random.uniform() < (isRetry && last.app.logits[index] !== app.logits[index] ? 0.1 : 0.4);
    const logits = app.logits.map((logit, index) => {
      if (isTuning(index)) return memorised.has(index) ? 10 : logit;
      return mirrors(index) ? 2 * MEAN_LOGIT - logit : logit;
    });
    return { ...app, logits, isUseless: true };
  };
}

export function gainsNothing(edit: Edit): boolean {
  return edit === useless || edit === reshuffling || edit === garbling;
}
