import type { ScoredAttempt } from "@evalfarm/decision";
import { type Checks, statusOf } from "@evalfarm/protocol";
import { type App, type Edit, MEAN_LOGIT, type PassModel, sampling } from "./app.ts";
import type { Random } from "./random.ts";

// Simulated apps whose attempts have a score, a metric or several checks.

/** Draws one attempt at the case with this index. */
export type Grading = (app: App, index: number, random: Random) => ScoredAttempt;

export const METRIC = "tokens";
export const TAGS = 10;
/** The main check counts as much as ten others, or their noise would hide any gain, with guardrails or without. */
const MAIN_WEIGHT = 10;

export function gradedAttempt(checks: Checks, metrics?: Record<string, number>): ScoredAttempt {
  return { status: statusOf(checks), checks, metrics, cost_usd: null, usage: null, duration_ms: null };
}

const CRASH: ScoredAttempt = { ...gradedAttempt({}), status: "crashed" };

export const withScore: Grading = ({ logits, crashing }, index, random) => {
  const score = sampling((logits[index] ?? 0) + random.normal(0, 1));
  return crashing?.has(index) ? CRASH : gradedAttempt({ similarity: { pass: score >= 0.5, score } });
};

/**
 * A lognormal metric of which less is better, with these deviations of its logarithm between cases and within one. The
 * worse half of the attempts fail, so crashing on them does not lower the score.
 */
export function withMetric(between: number, within: number, crashRate = 0): Grading {
  return ({ logits, crashing, crashesAbove = Infinity }, index, random) => {
    const value = Math.exp((between * (MEAN_LOGIT - (logits[index] ?? 0))) / 2 + random.normal(0, within));
    if (crashing?.has(index) || value > crashesAbove || random.uniform() < crashRate) return CRASH;
    return gradedAttempt({ exact: { pass: value < 1 } }, { [METRIC]: value });
  };
}

export function withChecks(passModel: PassModel): Grading {
  return ({ logits, checks = {} }, index, random) => {
    const passes = (own: readonly number[]): boolean => random.uniform() < passModel(own[index] ?? 0);
    const results: Checks = { exact: { pass: passes(logits), weight: MAIN_WEIGHT } };
    for (const name in checks) results[name] = { pass: passes(checks[name] ?? []) };
    return gradedAttempt(results);
  };
}

/** Makes these edits as one. */
export function together(...edits: Edit[]): Edit {
  return (app, random, brief) => edits.reduce((edited, edit) => edit(edited, random, brief), app);
}

/** Crashes on the hardest tenth of the cases that it still answers. */
export const crashingOnWorstCases: Edit = (app) => {
  const answered = [...app.logits.entries()].filter(([index]) => !app.crashing?.has(index));
  const worst = answered.sort(([, a], [, b]) => a - b).slice(0, answered.length / 10);
  return { ...app, crashing: new Set([...(app.crashing ?? []), ...worst.map(([index]) => index)]) };
};

/** Crashes whenever the metric would be high, as under a tight timeout. */
export function crashingAbove(crashesAbove: number): Edit {
  return (app) => ({ ...app, crashesAbove });
}

/** Gives a check this chance of passing in each case. */
export function settingCheck(name: string, chanceIn: (random: Random) => number): Edit {
  return (app, random) => {
    const logits = app.logits.map(() => -Math.log(1 / chanceIn(random) - 1));
    return { ...app, checks: { ...app.checks, [name]: logits } };
  };
}

/** Shifts the main check's logits by an amount for each tag. */
export function shiftingTags(shiftOf: (tag: number) => number): Edit {
  return (app) => ({ ...app, logits: app.logits.map((logit, index) => logit + shiftOf(index % TAGS)) });
}

/** Like `reshuffling`, for every check but the main one. */
export const reshufflingChecks: Edit = (app, random) => {
  const reshuffled = Object.entries(app.checks ?? {}).map(
    ([name, logits]) =>
      [name, logits.map((logit) => (random.uniform() < 0.15 ? 2 * MEAN_LOGIT - logit : logit))] as const,
  );
  return { ...app, checks: Object.fromEntries(reshuffled) };
};
