import { type Grade, withoutScores } from "@evalfarm/protocol";
import type { Run } from "./run.ts";

export type CounterName = "attempts" | "steps" | "climbs";

export interface RunCounter {
  inc(labels: Record<string, string>): void;
}

type Facts =
  | "id"
  | "owner"
  | "spec"
  | "state"
  | "store"
  | "blobs"
  | "signal"
  | "isHalted"
  | "maxTimeoutSeconds";
type Actions = "execute" | "startProgress" | "update" | "notice" | "publish" | "clearHalt" | "stop";

/** What a workflow has of its run, on whichever thread it is. */
export interface WorkflowRun extends Pick<Run, Facts | Actions> {
  readonly metrics: Record<CounterName, RunCounter>;
}

/** Drops an attempt's scores if the run's earlier attempts have none, so that they stay comparable. */
export function comparable<Graded extends Grade>({ spec }: WorkflowRun, attempt: Graded): Graded {
  return spec.spec_version === 1 ? withoutScores(attempt) : attempt;
}
