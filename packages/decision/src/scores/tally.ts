import {
  type Attempt,
  type Case,
  type Checks,
  type CostChange,
  SKIPPED,
  type Split,
  type Status,
  checkScore,
  failsRequired,
  isScoredCheck,
  tagsOf,
  wasGraded,
} from "@evalfarm/protocol";

/** The part of an attempt that scores depend on. */
export type ScoredAttempt = Pick<
  Attempt,
  "status" | "checks" | "metrics" | "label" | "cost_usd" | "usage" | "duration_ms"
> &
  Partial<Pick<Attempt, "stop_reason" | "repeat">>;

export interface PassTally {
  passed: number;
  assessed: number;
}

export interface CheckTally extends PassTally {
  /** The sum of the check's own scores. */
  points: number;
  /** The part of `points` that counts toward the case's score: none from an attempt that failed a required check. */
  credit: number;
  weight: number;
  /** Whether its score differs between graded attempts. */
  varied: boolean;
  /** Whether it has a score, a weight or is required, even if that made no difference. */
  scored: boolean;
}

/** A check that failed in each of this many attempts. */
export function failedCheck(assessed: number, weight = 1): CheckTally {
  return { passed: 0, assessed, points: 0, credit: 0, weight, varied: false, scored: false };
}

export interface LabelTally {
  expected: string;
  /** How many attempts chose each label, or none. */
  chosen: Map<string | null, number>;
}

export interface MetricTotal {
  sum: number;
  squares: number;
  min: number;
  max: number;
  /** How many attempts reported a value. */
  reported: number;
  /** Whether any graded attempt did not report a value. */
  incomplete: boolean;
  varied: boolean;
}

/** The counts of one version's attempts at one case that scores and health findings need. */
export interface ScoreTally extends Pick<Case, "id" | "group" | "suite" | "split"> {
  tags: readonly string[];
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
  /** The share of the assessed checks that passed. Null if none was assessed. */
  passRate: number | null;
  /** The weighted mean of the assessed checks' scores, which is `passRate` if they only pass or fail. */
  score: number | null;
  /** The metrics that graded attempts reported. */
  metrics: ReadonlyMap<string, MetricTotal>;
  labels: LabelTally | undefined;
  /** The cost of all attempts, errors included. Null if none reports a cost. */
  costUsd: number | null;
  spend: { cost: Pick<MetricTotal, "incomplete"> };
}

/** A `ScoreTally` plus the spend and timing that comparing two versions needs. */
export interface CaseTally extends ScoreTally {
  /** Spend totals over the assessed attempts only. */
  spend: Record<CostChange["metric"], MetricTotal>;
  /** The duration of each assessed attempt, by its repeat. */
  durations: ReadonlyMap<number, number>;
  /** Checks that count as failed because this version never assessed them. */
  droppedChecks: readonly string[];
}

/** The results of running one version once over the cases, with all repeats: one tally per case. */
export type Measurement = readonly CaseTally[];

/** A measurement without spend and timing, as a health check keeps it. */
export type Scores = readonly ScoreTally[];

export type TalliedCase = Pick<Case, "id" | "group" | "suite" | "split"> & Partial<Pick<Case, "fields">>;

// Shared, since many cases have none.
const NO_NAMES: readonly string[] = [];
const NO_DURATIONS: CaseTally["durations"] = new Map();
const NO_METRICS: ScoreTally["metrics"] = new Map();
const NO_VALUES = emptyTotal(false);
const ONLY_GAPS = emptyTotal(true);

export function tallyCase(item: TalliedCase, outcomes: Iterable<ScoredAttempt>): CaseTally {
  const { id, group, suite, split } = item;
  const tags = tagsOf(item);
  let metrics: Map<string, MetricTotal> | undefined;
  let labels: LabelTally | undefined;
  const statuses: CaseTally["statuses"] = {};
  const checks = new Map<string, CheckTally>();
  const spend = { cost: NO_VALUES, tokens: NO_VALUES, duration: NO_VALUES };
  let durations: Map<number, number> | undefined;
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
    spend.cost = addTo(spend.cost, outcome.cost_usd, isGraded);
    spend.tokens = addTo(spend.tokens, tokensOf(outcome), isGraded);
    spend.duration = addTo(spend.duration, outcome.duration_ms, isGraded);
    if (outcome.duration_ms !== null) {
      (durations ??= new Map()).set(outcome.repeat ?? attempts, outcome.duration_ms);
    }
    if (outcome.metrics && isGraded) addMetrics((metrics ??= new Map()), outcome.metrics);
    if (outcome.label) {
      const { expected, chosen } = outcome.label;
      labels ??= { expected, chosen: new Map() };
      labels.chosen.set(chosen, (labels.chosen.get(chosen) ?? 0) + 1);
    }
    const score = addChecks(checks, outcome.checks);
    partlyGraded = addUngraded(partlyGraded, outcome.checks);
    moments.count += 1;
    moments.sum += score;
    moments.squares += score ** 2;
  }

  // An app failure fails every check, or crashing on hard cases would raise the score.
  const appFailures = moments.count - (statuses.passed ?? 0) - (statuses.failed ?? 0);
  for (const check of checks.values()) check.assessed += appFailures;
  const { passRate, score } = ratesFrom(checks, appFailures);
  return {
    id,
    group,
    suite,
    split,
    tags: tags.length > 0 ? tags : NO_NAMES,
    statuses,
    attempts,
    appFailures,
    skipped,
    moments,
    checks,
    partlyGraded,
    passRate,
    score,
    metrics: metrics ?? NO_METRICS,
    labels,
    spend,
    durations: durations ?? NO_DURATIONS,
    costUsd,
    droppedChecks: NO_NAMES,
  };
}

/** Adds one attempt's checks to `tallies`, and returns that attempt's score. */
function addChecks(tallies: Map<string, CheckTally>, checks: Checks): number {
  const counts = !failsRequired(checks);
  const attempt = { credit: 0, weight: 0 };
  for (const name in checks) {
    const check = checks[name];
    const score = check ? checkScore(check) : null;
    if (!check || score === null) continue;
    let tally = tallies.get(name);
    if (!tally) tallies.set(name, (tally = failedCheck(0, check.weight)));
    tally.varied ||= tally.assessed > 0 && Math.abs(score - tally.points / tally.assessed) > 1e-9;
    tally.scored ||= isScoredCheck(check);
    tally.passed += Number(check.pass);
    tally.assessed += 1;
    tally.points += score;
    tally.credit += counts ? score : 0;
    attempt.credit += counts ? tally.weight * score : 0;
    attempt.weight += tally.weight;
  }
  return attempt.weight && attempt.credit / attempt.weight;
}

function addMetrics(totals: Map<string, MetricTotal>, metrics: Readonly<Record<string, number>>): void {
  for (const [name, value] of Object.entries(metrics)) {
    totals.set(name, addTo(totals.get(name) ?? NO_VALUES, value, true));
  }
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

export function ratesFrom(
  checks: CaseTally["checks"],
  appFailures: number,
): Pick<ScoreTally, "passRate" | "score"> {
  if (checks.size === 0) return appFailures > 0 ? { passRate: 0, score: 0 } : { passRate: null, score: null };
  const total = { passed: 0, assessed: 0, credit: 0, weight: 0 };
  for (const { passed, assessed, credit, weight } of checks.values()) {
    total.passed += passed;
    total.assessed += assessed;
    total.credit += weight * credit;
    total.weight += weight * assessed;
  }
  return { passRate: total.passed / total.assessed, score: total.weight && total.credit / total.weight };
}

/** Whether to speak of a score rather than a pass rate, which it may happen to equal. */
export function hasScoredChecks(measurement: Scores): boolean {
  return measurement.some(({ checks }) => {
    for (const { scored } of checks.values()) if (scored) return true;
    return false;
  });
}

/** Whether any case's score is more than its pass rate says. */
export function isScored(measurement: Scores): boolean {
  return measurement.some(({ score, passRate }) => score !== passRate);
}

function tokensOf({ usage }: ScoredAttempt): number | null {
  if (usage?.total_tokens !== undefined) return usage.total_tokens;
  if (usage?.input_tokens === undefined && usage?.output_tokens === undefined) return null;
  return (usage.input_tokens ?? 0) + (usage.output_tokens ?? 0);
}

function emptyTotal(incomplete: boolean): MetricTotal {
  return { sum: 0, squares: 0, min: Infinity, max: -Infinity, reported: 0, incomplete, varied: false };
}

/** Returns the new total. One without values is shared, and any other is changed in place. */
function addTo(soFar: MetricTotal, value: number | null, isGraded: boolean): MetricTotal {
  if (soFar.reported === 0 && value === null) return isGraded ? ONLY_GAPS : soFar;
  const total = soFar.reported === 0 ? emptyTotal(soFar.incomplete) : soFar;
  total.incomplete ||= isGraded && value === null;
  if (value === null) return total;
  total.varied ||=
    total.reported > 0 && Math.abs(value - total.sum / total.reported) > Math.abs(value) * 1e-9;
  total.sum += value;
  total.squares += value ** 2;
  total.min = Math.min(total.min, value);
  total.max = Math.max(total.max, value);
  total.reported += 1;
  return total;
}

export function inSplit(measurement: Measurement, split: Split): Measurement {
  return measurement.filter((tally) => tally.split === split);
}

/** Finds a case or its tally. Two lists nearly always have the cases in one order, so an index is built only when needed. */
export function matcherIn<Item extends { id: string }>(
  items: readonly Item[],
): (id: string, likelyAt: number) => Item | undefined {
  let index: Map<string, Item> | undefined;
  return (id, at) => (items[at]?.id === id ? items[at] : (index ??= byId(items)).get(id));
}

export function byId<Item extends { id: string }>(items: readonly Item[]): Map<string, Item> {
  return new Map(items.map((item) => [item.id, item]));
}
