import { type Finding, type RunHealth, attemptScore, isAppFailure } from "@evalfarm/protocol";
import { compareText } from "@evalfarm/util";
import { hasRepeats, resolvableChange } from "../scores/noise.ts";
import { countAttempts, rateOf } from "../scores/rates.ts";
import { sharingTallier } from "../scores/shared-tallies.ts";
import {
  type CaseTally,
  type ScoreTally,
  type Scores,
  type TalliedCase,
  tallyCase,
} from "../scores/tally.ts";
import type { Detector, NamedScores, ObservedAttempt } from "./detector.ts";
import { CorrelatedErrors } from "./detectors/correlated-errors.ts";
import { InconsistentGrading } from "./detectors/inconsistent-grading.ts";
import { modelCallDetectors } from "./detectors/model-calls.ts";
import { ReplaceableJudges } from "./detectors/replaceable-judges.ts";
import { AppFailures, Unassessed } from "./detectors/statuses.ts";
import { warningsFirst } from "./finding.ts";
import { passAtK } from "./pass-at-k.ts";
import { AlwaysFailing, flakyChecks, regressionCaseFailing } from "./scores/failures.ts";
import { type CapabilityPairs, capabilityInversion } from "./scores/inversion.ts";
import { saturated } from "./scores/saturation.ts";
import { noiseExceedsMinEffect, singleAttempt } from "./scores/sensitivity.ts";
import { TallyInterner } from "./tally-interner.ts";

/** Sorts attempts by every value that a tally sums, since a floating-point sum depends on its order. */
function inCanonicalOrder(attempts: readonly ObservedAttempt[]): readonly ObservedAttempt[] {
  const compare = (a: ObservedAttempt, b: ObservedAttempt): number =>
    compareText(a.status, b.status) ||
    (attemptScore(a) ?? 0) - (attemptScore(b) ?? 0) ||
    (a.cost_usd ?? 0) - (b.cost_usd ?? 0) ||
    (a.duration_ms ?? 0) - (b.duration_ms ?? 0);
  const isSorted = attempts.every(
    (attempt, at) => at === 0 || compare(attempts[at - 1] ?? attempt, attempt) <= 0,
  );
  return isSorted ? attempts : attempts.toSorted(compare);
}

type CheckCounts = RunHealth["checks"];

/** Adds one case's check results to `counts`. An attempt that was never graded counts as at least one check. */
function addCheckCounts(counts: CheckCounts, tally: CaseTally, attempts: readonly ObservedAttempt[]): void {
  counts.failed += tally.appFailures * Math.max(1, tally.checks.size);
  for (const { status, checks } of attempts) {
    if (isAppFailure(status)) continue;
    const results = Object.values(checks);
    if (status === "error" && results.length === 0) counts.unassessed += 1;
    for (const { pass } of results) counts[pass === null ? "unassessed" : pass ? "passed" : "failed"] += 1;
  }
}

export interface HealthCheckOptions {
  /** The runs' names. A run is a result file, or a variant of a sweep. */
  names: readonly string[];
  /** The smallest change in pass rate that matters, as a fraction. */
  min_effect: number | null;
  /** The pass rate from which a run is saturated. Usually `DEFAULT_SATURATION`. */
  saturation: number;
  /** Pairs of indices into `names`, where the second run should score higher. */
  capabilityPairs: CapabilityPairs;
  /** Whether each pair is known to differ in model or effort, which should then show in its requests. */
  pairsAreConfigured?: boolean;
  /** The names of runs that stopped early, whose results may not be representative. */
  unfinished?: readonly string[];
  /** Set by a caller that has all the attempts in memory anyway. Tallies are then quicker, and larger. */
  holdsAttempts?: boolean;
}

interface RunRecord extends NamedScores {
  measurement: ScoreTally[];
  checks: CheckCounts;
}

/** Checks whether an eval's results can be trusted. Takes one case at a time and keeps no attempts, to bound memory. */
export class HealthCheck {
  readonly #options: HealthCheckOptions;
  readonly #records: RunRecord[];
  readonly #detectors: readonly Detector[];
  readonly #alwaysFailing = new AlwaysFailing();
  readonly #interner = new TallyInterner();
  readonly #tallyCase: typeof tallyCase;
  #isSorted = true;

  constructor(options: HealthCheckOptions) {
    this.#options = options;
    this.#tallyCase = options.holdsAttempts ? sharingTallier() : tallyCase;
    this.#detectors = [
      new Unassessed(),
      new CorrelatedErrors(),
      new AppFailures(),
      ...modelCallDetectors("attempt", options.pairsAreConfigured ? options.capabilityPairs : []),
      new InconsistentGrading(),
      new ReplaceableJudges(),
    ];
    this.#records = options.names.map((name) => ({
      name,
      measurement: [],
      checks: { passed: 0, failed: 0, unassessed: 0 },
    }));
  }

  /** Called once for each case, with its attempts in each run (empty where a run lacks the case). */
  add(item: TalliedCase, attemptsByRun: readonly (readonly ObservedAttempt[])[]): void {
    this.#isSorted = false;
    const tallies: ScoreTally[] = [];
    for (const [run, record] of this.#records.entries()) {
      const attempts = attemptsByRun[run] ?? [];
      if (attempts.length === 0) continue;
      const tally = this.#tallyCase(item, inCanonicalOrder(attempts));
      tallies.push(tally);
      record.measurement.push(this.#options.holdsAttempts ? tally : this.#interner.intern(tally));
      addCheckCounts(record.checks, tally, attempts);
      const location = { id: item.id, run };
      for (const detector of this.#detectors) {
        for (const attempt of attempts) detector.observe(attempt, location);
      }
    }
    this.#alwaysFailing.observe(item.id, tallies);
    for (const detector of this.#detectors) detector.endCase?.();
  }

  /** Each run's tallies, sorted by case id. Cases without attempts in a run are omitted. */
  get measurements(): Scores[] {
    return this.#sorted().map(({ measurement }) => measurement);
  }

  runs(): RunHealth[] {
    return this.#sorted().map(({ name, measurement, checks }) => ({
      name,
      ...rateOf(measurement),
      attempts: countAttempts(measurement),
      checks: { ...checks },
      resolvable_change: hasRepeats(measurement) ? resolvableChange(measurement) : null,
      ...passAtK(measurement),
    }));
  }

  /** Warnings first. Pipeline problems come before score findings, since they can explain them. */
  findings(): Finding[] {
    const { names, min_effect, saturation, capabilityPairs, unfinished = [] } = this.#options;
    const runs = this.#sorted();
    const finished = runs.filter(({ name }) => !unfinished.includes(name));
    return warningsFirst([
      ...this.#detectors.flatMap((detector) => detector.findings(names)),
      ...regressionCaseFailing(runs),
      ...saturated(finished, saturation),
      ...this.#alwaysFailing.findings(names),
      ...flakyChecks(runs),
      ...capabilityInversion(runs, capabilityPairs),
      ...noiseExceedsMinEffect(runs, min_effect),
      ...singleAttempt(runs),
    ]);
  }

  /** Sorts by case id, so that the order in which cases were added cannot change a floating-point sum. */
  #sorted(): readonly RunRecord[] {
    if (this.#isSorted) return this.#records;
    for (const { measurement } of this.#records) measurement.sort((a, b) => compareText(a.id, b.id));
    this.#isSorted = true;
    return this.#records;
  }
}
