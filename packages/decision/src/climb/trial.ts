// Measures one candidate and decides on it. It changes no state of the climb, so several can run side by side.
import { type Pace, type Rules, type Step, stepName } from "@evalfarm/protocol";
import { pluralize } from "@evalfarm/util";
import { pairUp, pairsIn } from "../scores/comparison.ts";
import { countAttempts } from "../scores/rates.ts";
import type { Measurement } from "../scores/tally.ts";
import type { CaseEstimates } from "./case-estimates.ts";
import { onSameRepeats } from "./early-dropping.ts";
import type { Measured } from "./measurement-source.ts";
import { type Measurer, OutOfAttempts, isUnsealed } from "./measurer.ts";
import { metricChangeOf, readObjective } from "./objective.ts";
import { type ClimbSizes, doubtOf, isFrugal, raceSize } from "./pace.ts";
import { decideOnTuning, decidePairedStep } from "./paired-step.ts";
import { type RaceEntry, race } from "./race.ts";
import { type ClimbVersions, type StepContext, type StepDecision, compare } from "./rule-set.ts";
import { decideStrictStep } from "./strict.ts";

/** A rolled-back candidate whose gain has a p-value this low, in a small measurement, is measured again. */
const CLOSE_CALL = 0.4;
/** A candidate that is this far behind tells nothing about the kept version. */
const BROKEN_LEAD = -2;

/** What all of a round's candidates are compared with. */
export interface Standing extends ClimbVersions {
  estimates: CaseEstimates;
  sizes: ClimbSizes;
  /** The name of the measurement that the kept version and its candidates share, and with it their seeds. */
  measurement: string;
}

export interface TrialEntry extends RaceEntry {
  pace: Pace;
  /** Whether it has already won a race, on an earlier version. */
  isProven: boolean;
  /** For a saved result: the repeat after which its own climb dropped it. */
  savedDrop: number | null;
}

interface TrialSetting {
  entry: TrialEntry;
  standing: Standing;
  measurer: Measurer;
}

export interface Trial {
  outcome: StepDecision & Partial<Step>;
  /** The measurement that decided, unless there was none. */
  measured: Measured | null;
  /** The attempts that estimates may learn from. */
  evidence: Measurement[];
}

/** Whether a winner is compared with the estimates, so that the kept version need not be measured again. */
export function usesEstimates(pace: Pace, sizes: ClimbSizes, { objective }: Rules): boolean {
  return isFrugal(pace, sizes) && objective === "quality";
}

/** An early-dropped step is always rolled back, even in a review that uses another reference or other rules. */
function asDropped({ outcome, ...trial }: Trial, dropped_after: number, after: string): Trial {
  const dropped: StepDecision =
    outcome.decision === "keep"
      ? { decision: "rollback_no_gain", reason: `dropped after ${after}, so it was not measured in full` }
      : { decision: outcome.decision, reason: `dropped after ${after}: ${outcome.reason}` };
  return { ...trial, outcome: { ...outcome, ...dropped, guardrails: undefined, dropped_after } };
}

/** Whether a measurement got as far as the held-out cases. */
function isWhole({ tallies }: Measured): boolean {
  return tallies.some(({ split }) => split === "held_out");
}

function figuresOf({ candidate, comparison }: StepContext, against: Measured, rules: Rules): Partial<Step> {
  const { pairs, tuning, cost } = comparison;
  const held_out = isWhole(candidate) ? comparison.held_out : null;
  const onTuning = metricChangeOf(pairsIn(pairs, "tuning"), rules);
  const onHeldOut = held_out && metricChangeOf(pairsIn(pairs, "held_out"), rules);
  return {
    measurement: candidate.measurement,
    against: { measurement: against.measurement, version: against.version },
    tuning_delta: tuning.delta,
    held_out_delta: held_out?.delta ?? null,
    tuning,
    held_out,
    cost,
    objective: onTuning && { tuning: onTuning, held_out: onHeldOut ?? null },
  };
}

/** Applies the rules to a measurement. `against` has the tallies to compare it with. */
async function decide(
  candidate: Measured,
  against: Measured,
  { entry, standing, measurer }: TrialSetting,
): Promise<Trial> {
  const [{ baseline, kept, sizes }, { rules }, reference] = [standing, measurer, against.tallies];
  const comparison = compare(reference, candidate.tallies, measurer);
  const context = { baseline, kept, candidate, reference, comparison, isFrugal: isFrugal(entry.pace, sizes) };
  const byRules = rules.rules === "strict" ? decideStrictStep : decidePairedStep;
  const decision = await (isWhole(candidate) ? byRules : decideOnTuning)(context, measurer);
  return {
    outcome: { ...decision, ...figuresOf(context, against, rules) },
    measured: candidate,
    evidence: [candidate.tallies],
  };
}

function isCloseCall(
  { decision }: StepDecision,
  candidate: Measured,
  { standing, measurer }: TrialSetting,
): boolean {
  const { kept, sizes, estimates } = standing;
  if (decision !== "rollback_no_gain" && decision !== "rollback_overfit") return false;
  if (!sizes.canRace || estimates.noise === 0 || measurer.attemptsLeft < 2 * sizes.whole) return false;
  return (
    readObjective(pairUp(kept.tallies, candidate.tallies), measurer.rules).gain.p_rise <=
    CLOSE_CALL * doubtOf(sizes.whole)
  );
}

/** Decides on all the tuning and held-out cases. */
async function measureWhole(setting: TrialSetting): Promise<Trial> {
  const { entry, standing, measurer } = setting;
  const [{ version, pace, savedDrop }, { kept, estimates, sizes, measurement }] = [entry, standing];
  const request = { measurement, includes: isUnsealed, label: `step ${stepName(version)}` };
  if (isFrugal(pace, sizes)) {
    const once = await measurer.measureVersion(version, kept, { ...request, through: 1 });
    const tallies = usesEstimates(pace, sizes, measurer.rules) ? estimates.asTallies() : kept.tallies;
    return decide(once, { ...kept, tallies }, setting);
  }

  const { candidate, droppedAfter } = await measurer.measureCandidate(version, kept, request);
  const repeats = droppedAfter ?? savedDrop;
  if (repeats !== null) {
    // A saved race had seeds of its own.
    const tallies = isWhole(candidate) ? await onSameRepeats(measurer.source, kept, repeats) : kept.tallies;
    return asDropped(
      await decide(candidate, { ...kept, tallies }, setting),
      repeats,
      pluralize(repeats, "repeat"),
    );
  }
  const first = await decide(candidate, kept, setting);
  if (!isCloseCall(first.outcome, candidate, setting)) return first;

  const again = { ...request, measurement: `confirm-${version}`, label: `second look at ${request.label}` };
  const { before, after } = await measurer.measurePair(kept.version, version, again);
  const { outcome, evidence } = await decide(after, before, setting);
  return {
    outcome: { ...outcome, reason: `on a second look, ${outcome.reason}` },
    measured: after,
    evidence: [...first.evidence, ...evidence],
  };
}

async function runTrial(setting: TrialSetting): Promise<Trial> {
  const { entry, standing, measurer } = setting;
  const { kept, estimates, sizes } = standing;
  // A race would save little of a single repeat, unless it is short.
  const isRaced =
    sizes.canRace && !entry.isProven && (isFrugal(entry.pace, sizes) || sizes.whole > sizes.pass);
  if (!isRaced) return measureWhole(setting);

  const { measured, lead, hasWon } = await race(
    entry,
    kept,
    estimates,
    measurer,
    raceSize(entry.pace, sizes),
  );
  const { tallies } = measured;
  if (hasWon) {
    const trial = await measureWhole(setting);
    return { ...trial, evidence: [tallies, ...trial.evidence] };
  }
  const lastRepeat = tallies.reduce((most, { attempts }) => Math.max(most, attempts), 0);
  const lost = asDropped(
    await decide(measured, kept, setting),
    lastRepeat,
    pluralize(countAttempts(tallies), "attempt"),
  );
  return lead < BROKEN_LEAD ? { ...lost, evidence: [] } : lost;
}

export function unmeasured(outcome: Trial["outcome"]): Trial {
  return { outcome, measured: null, evidence: [] };
}

export function tryCandidate(entry: TrialEntry, standing: Standing, measurer: Measurer): Promise<Trial> {
  return runTrial({ entry, standing, measurer }).catch((error: unknown) => {
    if (!(error instanceof OutOfAttempts)) throw error;
    return unmeasured({
      decision: "rollback_no_gain",
      reason: "the budget ran out before a gain was confirmed",
    });
  });
}
