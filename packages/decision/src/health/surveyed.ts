import type { Attempt, Finding, MeteredCall, Spend } from "@evalfarm/protocol";
import type { Scores } from "../measurement.ts";

/** Output may be any stand-in that is equal where the outputs are, such as a hash of a long one. */
export type SurveyedAttempt = Pick<Attempt, "status" | "checks" | "message" | "output"> &
  Spend & { calls?: readonly MeteredCall[] };

/** What findings count. A suite's calls belong to none of its attempts. */
export type Unit = "attempt" | "call";

type ModelUse = Pick<Spend, "model" | "usage"> & Partial<Pick<MeteredCall, "reasoned">>;

/** The calls that the app had answered. Its grader's say nothing of the model under test. */
export function answeredCalls(calls: readonly MeteredCall[] = []): MeteredCall[] {
  return calls.filter(({ by, error, usage }) => by === "app" && error === null && usage !== null);
}

/** Each metered call of the app's, or else what the attempt says of itself, as in a regrade. */
export function modelUsesOf(attempt: SurveyedAttempt): readonly ModelUse[] {
  return attempt.calls?.some(({ by }) => by === "app") ? answeredCalls(attempt.calls) : [attempt];
}

/** A result file, or a variant of a sweep. */
export interface SurveyedRun {
  name: string;
  measurement: Scores;
}

/** Where an attempt was seen. `run` is an index into the survey's names. */
export interface Place {
  id: string;
  run: number;
}

/** Looks for what tallies do not record. It sees each attempt once, and may not keep it. */
export interface Watch {
  /** All the attempts at one case come together. */
  see(attempt: SurveyedAttempt, place: Place): void;
  /** Called after a case's last attempt. */
  endCase?(): void;
  findings(names: readonly string[]): Finding[];
}
