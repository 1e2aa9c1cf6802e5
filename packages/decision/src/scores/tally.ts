import {
  type Attempt,
  type Case,
  type Checks,
  type CostChange,
  SKIPPED,
  type Split,
  type Status,
  wasGraded,
} from "@evalfarm/protocol";

/** The part of an attempt that scores depend on. */
export type ScoredAttempt = Pick<Attempt, "status" | "checks" | "cost_usd" | "usage" | "duration_ms"> &
  Partial<Pick<Attempt, "stop_reason" | "repeat">>;

export interface CheckTally {
  passed: number;
  assessed: number;
}

export interface MetricTotal {
  sum: number;
  /** How many attempts reported a value. */
  reported: number;
  /** Whether any graded attempt did not report a value. */
  incomplete: boolean;
  varied: boolean;
}

/** The counts of one version's attempts at one case that pass rates and health findings need. */
export interface ScoreTally extends Pick<Case, "id" | "group" | "suite" | "split"> {
  statuses: Partial<Record<Status, number>>;
  attempts: number;
  appFailures: number;
  /** How many of the errors are tests that a suite skipped. */
  skipped: number;
  /** The count, sum and sum of squares of the assessed attempts' scores. */
  moments: { count: number; sum: number; squares: number };
  /** The checks that were assessed at least once. Empty if every attempt was an app failure. */
  checks: ReadonlyMap<string, CheckTally>;
  /** The number of graded attempts with an unassessed check, and how often each check was unassessed. */
  partlyGraded: { attempts: number; checks: Map<string, number> } | undefined;
  /** The case's score: the fraction of assessed checks that passed. Null if none was assessed. */
  score: number | null;
  /** The cost of all attempts, errors included. Null if none reports a cost. */
  costUsd: number | null;
  spend: { cost: Pick<MetricTotal, "incomplete"> };
}

/** A `ScoreTally` plus the spend and timing that comparing two versions needs. */
export interface CaseTally extends ScoreTally {
  /** Spend totals over the assessed attempts only. */
  spend: Record<CostChange["metric"], MetricTotal>;
  /** The duration of each assessed attempt, by its repeat. */
  durations: Map<number, number>;
  /** Checks that count as failed because this version never assessed them. */
  droppedChecks: readonly string[];
}

/** The results of running one version once over the cases, with all repeats: one tally per case. */
export type Measurement = readonly CaseTally[];

/** A measurement without spend and timing, as a health check keeps it. */
export type Scores = readonly ScoreTally[];

export function tallyCase(
  { id, group, suite, split }: Pick<Case, "id" | "group" | "suite" | "split">,
  outcomes: Iterable<ScoredAttempt>,
): CaseTally {
  const statuses: CaseTally["statuses"] = {};
  const checks = new Map<string, CheckTally>();
  const spend = { cost: emptyTotal(), tokens: emptyTotal(), duration: emptyTotal() };
  const durations = new Map<number, number>();
  let costUsd: number | null = null;
  const moments = { count: 0, sum: 0, squares: 0 };
  let attempts = 0;
  let skipped = 0;
  let partlyGraded: CaseTally["partlyGraded"];
  for (const outcome of outcomes) {
    attempts += 1;
    statuses[outcome.status] = (statuses[outcome.status] ?? 0) + 1;
    if (outcome.cost_usd !== null) costUsd = (costUsd ?? 0) + outcome.cost_usd;
    if (outcome.status === "error") {
      skipped += Number(outcome.stop_reason === SKIPPED);
      continue;
    }
    const isGraded = wasGraded(outcome);
    addTo(spend.cost, outcome.cost_usd, isGraded);
    addTo(spend.tokens, tokensOf(outcome), isGraded);
    addTo(spend.duration, outcome.duration_ms, isGraded);
    if (outcome.duration_ms !== null) durations.set(outcome.repeat ?? attempts, outcome.duration_ms);
    const score = addChecks(checks, outcome.checks);
    partlyGraded = addUngraded(partlyGraded, outcome.checks);
    moments.count += 1;
    moments.sum += score;
    moments.squares += score ** 2;
  }

  // An app failure fails every check, or crashing on hard cases would raise the score.
  const appFailures = moments.count - (statuses.passed ?? 0) - (statuses.failed ?? 0);
  for (const check of checks.values()) check.assessed += appFailures;
  return {
    id,
    group,
    suite,
    split,
    statuses,
    attempts,
    appFailures,
    skipped,
    moments,
    checks,
    partlyGraded,
    score: scoreFrom(checks, appFailures),
    spend,
    durations,
    costUsd,
    droppedChecks: [],
  };
}

/** Adds one attempt's checks to `tallies`, and returns that attempt's score. */
function addChecks(tallies: Map<string, CheckTally>, checks: Checks): number {
  const attempt = { passed: 0, assessed: 0 };
  for (const name in checks) {
    const pass = checks[name]?.pass ?? null;
    if (pass === null) continue;
    const tally = tallies.get(name) ?? { passed: 0, assessed: 0 };
    tallies.set(name, tally);
    tally.passed += Number(pass);
    tally.assessed += 1;
    attempt.passed += Number(pass);
    attempt.assessed += 1;
  }
  return attempt.passed / Math.max(1, attempt.assessed);
}

function addUngraded(soFar: CaseTally["partlyGraded"], checks: Checks): CaseTally["partlyGraded"] {
  let counts: Map<string, number> | undefined;
  for (const name in checks) {
    if (checks[name]?.pass !== null) continue;
    counts ??= soFar?.checks ?? new Map<string, number>();
    counts.set(name, (counts.get(name) ?? 0) + 1);
  }
  return counts ? { attempts: (soFar?.attempts ?? 0) + 1, checks: counts } : soFar;
}

export function scoreFrom(checks: CaseTally["checks"], appFailures: number): number | null {
  if (checks.size === 0) return appFailures > 0 ? 0 : null;
  const total = { passed: 0, assessed: 0 };
  for (const { passed, assessed } of checks.values()) {
    total.passed += passed;
    total.assessed += assessed;
  }
  return total.passed / total.assessed;
}

function tokensOf({ usage }: ScoredAttempt): number | null {
  if (usage?.total_tokens !== undefined) return usage.total_tokens;
  if (usage?.input_tokens === undefined && usage?.output_tokens === undefined) return null;
  return (usage.input_tokens ?? 0) + (usage.output_tokens ?? 0);
}

function emptyTotal(): MetricTotal {
  return { sum: 0, reported: 0, incomplete: false, varied: false };
}

function addTo(total: MetricTotal, value: number | null, isGraded: boolean): void {
  total.incomplete ||= isGraded && value === null;
  if (value === null) return;
  total.varied ||= total.reported > 0 && Math.abs(value - total.sum / total.reported) > value * 1e-9;
  total.sum += value;
  total.reported += 1;
}

export function inSplit(measurement: Measurement, split: Split): Measurement {
  return measurement.filter((tally) => tally.split === split);
}

export function byId<Tally extends ScoreTally>(measurement: readonly Tally[]): Map<string, Tally> {
  return new Map(measurement.map((tally) => [tally.id, tally]));
}
