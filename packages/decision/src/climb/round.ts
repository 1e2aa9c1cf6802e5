// A round is some candidates that are tried side by side against one kept version.
import { type Step, type StepRecord, isSaving, stepName, versionOf } from "@evalfarm/protocol";
import type { Measured } from "./measurement-source.ts";
import type { Measurer } from "./measurer.ts";
import { UNLIMITED } from "./pace.ts";
import { markIfNarrowing } from "./staircase.ts";
import { isAdvance } from "./triage.ts";
import { type Standing, type Trial, tryCandidate, unmeasured } from "./trial.ts";

/** A candidate to measure if it has a `result` name, and otherwise one that is already decided. */
export type RoundEntry = Pick<Step, "iteration" | "candidate"> &
  Partial<Omit<StepRecord, "repeats" | "round" | "rules_version"> & Pick<Step, "hits">> & {
    /** For a saved result: the repeat after which its own climb dropped it. */
    savedDrop?: number | null | undefined;
  };

type Played = { entry: RoundEntry; fork: Measurer } & ({ trial: Trial } | { error: unknown });

async function play(entry: RoundEntry, standing: Standing, measurer: Measurer): Promise<Played> {
  const { result, pace = UNLIMITED, aim = [], combines, savedDrop = null } = entry;
  const fork = measurer.fork(pace.limit);
  if (!result) {
    const { decision = "no_change", reason = "", attempts = 0 } = entry;
    return { entry, fork, trial: unmeasured({ decision, reason, attempts }) };
  }
  const candidate = { version: versionOf(entry), aim, pace, savedDrop, isProven: combines !== undefined };
  return tryCandidate(candidate, standing, fork).then(
    (trial) => ({ entry, fork, trial }),
    (error: unknown) => ({ entry, fork, error }),
  );
}

/** @throws the error, unless the edit caused it. */
async function blameEdit(
  { entry, fork, error }: Played & { error: unknown },
  kept: Measured,
): Promise<Trial> {
  const reason = await fork.source.faultOfEdit?.(error, kept, versionOf(entry));
  if (!reason) throw error;
  return unmeasured({ decision: "rollback_fault", reason });
}

/** Orders winners by their tuning results alone, which reveals no more of the held-out cases. */
function meritOf(
  { outcome: { cost, objective, tuning_delta, decision } }: Trial,
  measurer: Measurer,
): number {
  if (decision === "keep" && isSaving(measurer.rules.objective)) return -(cost?.ratio ?? 1);
  const metric = objective?.tuning;
  return metric ? (metric.direction === "min" ? -metric.delta : metric.delta) : (tuning_delta ?? 0);
}

/** Only the best winner is kept. Ties go to the earlier candidate. */
function withOneWinner(trials: readonly Trial[], measurer: Measurer): Trial[] {
  const rank = ({ outcome }: Trial): number => Number(outcome.decision === "keep");
  const [best] = trials
    .filter(({ outcome }) => isAdvance(outcome))
    .sort((a, b) => rank(b) - rank(a) || meritOf(b, measurer) - meritOf(a, measurer));
  return trials.map((trial) => {
    if (!best?.measured || trial === best || !isAdvance(trial.outcome)) return trial;
    const reason = `${trial.outcome.reason}, but step ${stepName(best.measured.version)} did at least as well`;
    return { ...trial, outcome: { ...trial.outcome, decision: "rollback_outranked", reason } };
  });
}

/**
 * Decides a round's candidates, in their order.
 * @param behind the cheaper variant that the candidates try to lift, if any.
 */
export async function playRound(
  entries: readonly RoundEntry[],
  standing: Standing,
  behind: Measured | null,
  measurer: Measurer,
): Promise<Trial[]> {
  const { source } = measurer;
  const sideBySide = await Promise.all(entries.map((entry) => play(entry, standing, measurer)));
  const [trials, forks]: [Trial[], Measurer[]] = [[], []];
  for (let played of sideBySide) {
    if ("error" in played && entries.length > 1) {
      // One candidate's fault stops them all, so each that was stopped goes on alone, where its fault is its own.
      source.recover?.();
      played = await play(played.entry, standing, measurer);
    }
    const trial = "error" in played ? await blameEdit(played, standing.kept) : played.trial;
    trials.push({ ...trial, outcome: { attempts: played.fork.attempts, ...trial.outcome } });
    if (trial.measured) forks.push(played.fork);
  }
  for (const fork of forks) measurer.join(fork);
  return withOneWinner(
    behind ? trials.map((trial) => markIfNarrowing(trial, behind, measurer)) : trials,
    measurer,
  );
}
