// Measures one candidate and decides on it. It changes no state of the climb, so several can run side by side.
import { type Pace, type Rules, type Step, stepName } from "@evalfarm/protocol";
import { pluralize, sum } from "@evalfarm/util";
import { pairsIn } from "../scores/comparison.ts";
import type { Measurement } from "../scores/tally.ts";
import type { CaseEstimates } from "./case-estimates.ts";
import { onSameRepeats } from "./early-dropping.ts";
import type { Measured } from "./measurement-source.ts";
import { type Measurer, OutOfAttempts, isUnsealed } from "./measurer.ts";
import { metricChangeOf, readObjective } from "./objective.ts";
import { type ClimbSizes, isFrugal, raceSize } from "./pace.ts";
import { decideOnTuning, decidePairedStep } from "./paired-step.ts";
import { type RaceEntry, race } from "./race.ts";
import { type ClimbVersions, type StepContext, type StepDecision, compare } from "./rule-set.ts";
import { decideStrictStep } from "./strict.ts";

/** A rolled-back candidate whose gain has a p-value this low is measured again. */
const CLOSE_CALL = 0.3;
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
function asDropped({ decision, reason }: StepDecision, after: string): StepDecision {
  if (decision !== "keep") return { decision, reason: `dropped after ${after}: ${reason}` };
  return { decision: "rollback_no_gain", reason: `dropped after ${after}, so it was not measured in full` };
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

async function runTrial(entry: TrialEntry, standing: Standing, measurer: Measurer): Promise<Trial> {
  const { version, pace, savedDrop } = entry;
  const { baseline, kept, estimates, sizes, measurement } = standing;
  const { rules, source } = measurer;
  const isThrifty = isFrugal(pace, sizes);
  const expected = usesEstimates(pace, sizes, rules) ? estimates.asTallies() : kept.tallies;
  const label = `step ${stepName(version)}`;
  const evidence: Measurement[] = [];

  const decide = async (
    candidate: Measured,
    reference: Measurement,
    against = kept,
  ): Promise<Trial & StepContext> => {
    const comparison = compare(reference, candidate.tallies, measurer);
    const context = { baseline, kept, candidate, reference, comparison, isFrugal: isThrifty };
    const byRules = rules.rules === "strict" ? decideStrictStep : decidePairedStep;
    const decideStep = isWhole(candidate) ? byRules : decideOnTuning;
    const outcome = { ...(await decideStep(context, measurer)), ...figuresOf(context, against, rules) };
    evidence.push(candidate.tallies);
    return { ...context, outcome, measured: candidate, evidence };
  };
  const drop = ({ outcome, ...trial }: Trial, dropped_after: number, after: string): Trial => ({
    ...trial,
    outcome: { ...outcome, guardrails: undefined, ...asDropped(outcome, after), dropped_after },
  });

  // A race would save little of a single repeat, unless it is short.
  if (sizes.canRace && !entry.isProven && (isThrifty || sizes.whole > sizes.pass)) {
    const { measured, lead, hasWon } = await race(entry, kept, estimates, measurer, raceSize(pace, sizes));
    if (!hasWon) {
      const counts = measured.tallies.map(({ attempts }) => attempts);
      const after = pluralize(
        sum(counts, (count) => count),
        "attempt",
      );
      const lost = drop(
        await decide(measured, expected),
        counts.reduce((a, b) => Math.max(a, b)),
        after,
      );
      return lead < BROKEN_LEAD ? { ...lost, evidence: [] } : lost;
    }
    evidence.push(measured.tallies);
  }

  const request = { measurement, includes: isUnsealed, label };
  if (isThrifty) {
    return decide(await measurer.measureVersion(version, kept, { ...request, through: 1 }), expected);
  }
  const { candidate, droppedAfter } = await measurer.measureCandidate(version, kept, request);
  const repeats = droppedAfter ?? savedDrop;
  if (repeats !== null) {
    // A saved race had seeds of its own.
    const reference = isWhole(candidate) ? await onSameRepeats(source, kept, repeats) : kept.tallies;
    return drop(await decide(candidate, reference), repeats, pluralize(repeats, "repeat"));
  }

  const first = await decide(candidate, kept.tallies);
  const isDoubtful = ["rollback_no_gain", "rollback_overfit"].includes(first.outcome.decision);
  const canLookAgain =
    sizes.canRace &&
    measurer.isWorthRepeating(candidate) &&
    estimates.noise > 0 &&
    measurer.attemptsLeft >= 2 * sizes.whole;
  if (!isDoubtful || !canLookAgain || readObjective(first.comparison.pairs, rules).gain.p_rise > CLOSE_CALL) {
    return first;
  }
  const again = { ...request, measurement: `confirm-${version}`, label: `second look at ${label}` };
  const { before, after } = await measurer.measurePair(kept.version, version, again);
  const second = await decide(after, before.tallies, before);
  return { ...second, outcome: { ...second.outcome, reason: `on a second look, ${second.outcome.reason}` } };
}

export function unmeasured(outcome: Trial["outcome"]): Trial {
  return { outcome, measured: null, evidence: [] };
}

export function tryCandidate(entry: TrialEntry, standing: Standing, measurer: Measurer): Promise<Trial> {
  return runTrial(entry, standing, measurer).catch((error: unknown) => {
    if (!(error instanceof OutOfAttempts)) throw error;
    return unmeasured({
      decision: "rollback_no_gain",
      reason: "the budget ran out before a gain was confirmed",
    });
  });
}
