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
    const reason = `${trial.outcome.reason}, but step ${stepName(best.measured.version)} did better`;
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
  const runs = entries.map((entry) => {
    const { result, pace = UNLIMITED, aim = [], combines, savedDrop = null } = entry;
    const { decision = "no_change", reason = "", attempts = 0 } = entry;
    const version = versionOf(entry);
    const run = {
      version,
      fork: measurer.fork(pace.limit),
      start: (): Promise<Trial> => Promise.resolve(unmeasured({ decision, reason, attempts })),
    };
    if (!result) return run;
    run.start = () => {
      run.fork = measurer.fork(pace.limit);
      return tryCandidate(
        { version, aim, pace, savedDrop, isProven: combines !== undefined },
        standing,
        run.fork,
      );
    };
    return run;
  });
  const settled = await Promise.allSettled(runs.map(({ start }) => start()));

  const trials: Trial[] = [];
  for (const [at, run] of runs.entries()) {
    const first = settled[at];
    const blame = async (error: unknown): Promise<Trial> => {
      const reason = await source.faultOfEdit?.(error, standing.kept, run.version);
      if (!reason) throw error;
      return unmeasured({ decision: "rollback_fault", reason });
    };
    let trial: Trial;
    if (first?.status === "fulfilled") trial = first.value;
    else if (runs.length === 1) trial = await blame(first?.reason);
    else {
      // One candidate's fault stops them all, so each that was stopped goes on alone, where its fault is its own.
      source.recover?.();
      trial = await run.start().catch(blame);
    }
    trials.push({ ...trial, outcome: { attempts: run.fork.attempts, ...trial.outcome } });
  }
  for (const [at, { fork }] of runs.entries()) if (trials[at]?.measured) measurer.join(fork);
  return withOneWinner(
    behind ? trials.map((trial) => markIfNarrowing(trial, behind, measurer)) : trials,
    measurer,
  );
}
