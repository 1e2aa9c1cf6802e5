import type { Case, Finding, RunHealth } from "@evalfarm/protocol";
import { compareText } from "@evalfarm/util";
import { type ScoreTally, type Scores, tallyCase } from "../measurement.ts";
import { hasRepeats, resolvableChange } from "../noise.ts";
import { countAttempts, rateOf } from "../rates.ts";
import { inCanonicalOrder } from "./canonical-order.ts";
import { type CheckCounts, addCheckCounts } from "./check-counts.ts";
import { Compactor } from "./compactor.ts";
import { warningsFirst } from "./finding.ts";
import { modelUseWatches } from "./model-use.ts";
import { passChances } from "./pass-chances.ts";
import { AlwaysFailing } from "./scores/always-failing.ts";
import { flakyChecks, regressionCaseFailing } from "./scores/failures.ts";
import { type Ladder, capabilityInversion } from "./scores/inversion.ts";
import { noiseExceedsMinEffect, singleAttempt } from "./scores/resolution.ts";
import { saturated } from "./scores/saturation.ts";
import type { SurveyedAttempt, SurveyedRun, Watch } from "./surveyed.ts";
import { CorrelatedErrors } from "./watches/correlated-errors.ts";
import { InconsistentGrading } from "./watches/inconsistent-grading.ts";
import { Mishaps } from "./watches/mishaps.ts";
import { ReplaceableJudges } from "./watches/replaceable-judges.ts";
import { Unassessed } from "./watches/unassessed.ts";

export interface SurveyOptions {
  /** One for each run: a result file, or a variant of a sweep. */
  names: readonly string[];
  /** The smallest change of a pass rate that matters, as a share. */
  min_effect: number | null;
  /** The pass rate from which a run is saturated. Usually `DEFAULT_SATURATION`. */
  saturation: number;
  /** Indices into `names`. */
  ladder: Ladder;
  /** Whether the ladder's steps are known to be of model or effort, and so should show in the requests. */
  ladderIsConfigured?: boolean;
  /** The names of runs that stopped before their end. What they have need not be like the rest. */
  unfinished?: readonly string[];
}

interface RunRecord extends SurveyedRun {
  measurement: ScoreTally[];
  checks: CheckCounts;
}

/** Says whether an eval can be trusted. It takes one case at a time, and keeps no attempt. */
export class Survey {
  readonly #options: SurveyOptions;
  readonly #records: RunRecord[];
  readonly #watches: readonly Watch[];
  readonly #alwaysFailing = new AlwaysFailing();
  readonly #compactor = new Compactor();
  #isSorted = true;

  constructor(options: SurveyOptions) {
    this.#options = options;
    this.#watches = [
      new Unassessed(),
      new CorrelatedErrors(),
      new Mishaps(),
      ...modelUseWatches("attempt", options.ladderIsConfigured ? options.ladder : []),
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
  add(
    item: Pick<Case, "id" | "group" | "suite" | "split">,
    attemptsByRun: readonly (readonly SurveyedAttempt[])[],
  ): void {
    this.#isSorted = false;
    const tallies: ScoreTally[] = [];
    for (const [run, record] of this.#records.entries()) {
      const attempts = attemptsByRun[run] ?? [];
      if (attempts.length === 0) continue;
      const tally = tallyCase(item, inCanonicalOrder(attempts));
      tallies.push(tally);
      record.measurement.push(this.#compactor.compact(tally));
      addCheckCounts(record.checks, tally, attempts);
      const place = { id: item.id, run };
      for (const watch of this.#watches) {
        for (const attempt of attempts) watch.see(attempt, place);
      }
    }
    this.#alwaysFailing.see(item.id, tallies);
    for (const watch of this.#watches) watch.endCase?.();
  }

  /** One for each run, in order of case id, less the cases that it has no attempt at. */
  get measurements(): Scores[] {
    return this.#sorted().map(({ measurement }) => [...measurement]);
  }

  runs(): RunHealth[] {
    return this.#sorted().map(({ name, measurement, checks }) => ({
      name,
      ...rateOf(measurement),
      attempts: countAttempts(measurement),
      checks: { ...checks },
      resolvable_change: hasRepeats(measurement) ? resolvableChange(measurement) : null,
      ...passChances(measurement),
    }));
  }

  /** Warnings first. Faults of the pipeline lead, as they can explain the findings about scores. */
  findings(): Finding[] {
    const { names, min_effect, saturation, ladder, unfinished = [] } = this.#options;
    const runs = this.#sorted();
    return warningsFirst([
      ...this.#watches.flatMap((watch) => watch.findings(names)),
      ...regressionCaseFailing(runs),
      ...saturated(
        runs.filter(({ name }) => !unfinished.includes(name)),
        saturation,
      ),
      ...this.#alwaysFailing.findings(names),
      ...flakyChecks(runs),
      ...capabilityInversion(runs, ladder),
      ...noiseExceedsMinEffect(runs, min_effect),
      ...singleAttempt(runs),
    ]);
  }

  /** So that the order in which cases came cannot move even the last bit of a sum. */
  #sorted(): readonly RunRecord[] {
    if (this.#isSorted) return this.#records;
    for (const { measurement } of this.#records) measurement.sort((a, b) => compareText(a.id, b.id));
    this.#isSorted = true;
    return this.#records;
  }
}
