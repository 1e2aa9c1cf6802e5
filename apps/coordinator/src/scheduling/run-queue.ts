import { randomUUID } from "node:crypto";
import type { Job, JobRequirements, JobResult } from "@evalfarm/protocol";
import type { WorkKey } from "../reuse/work-key.ts";
import { SlotEstimator } from "./slot-estimator.ts";

/** A job whose result a workflow is waiting for. */
export interface PendingJob {
  id: string;
  job: Job;
  work?: WorkKey | null;
  queue: RunQueue;
  queuedAt: number;
  faults: number;
  /** How many workers were lost while they had this job. */
  losses: number;
  /** The id of the last worker that returned or lost it. */
  failedOn?: string;
  /** Why each of these workers, by id, cannot get the job's image. */
  declinedBy?: Map<string, string>;
  backoff?: NodeJS.Timeout;
  resolve(result: JobResult): void;
  reject(reason: unknown): void;
}

/** The waiting jobs of one run that have the same requirements, in dispatch order. */
export class RunQueue {
  readonly id = randomUUID();
  readonly run: string;
  readonly user: string;
  readonly requirements: JobRequirements;
  readonly estimator = new SlotEstimator();
  readonly #urgent = new Set<PendingJob>();
  readonly #normal = new Set<PendingJob>();

  constructor(user: string, requirements: JobRequirements) {
    this.run = requirements.run;
    this.user = user;
    this.requirements = requirements;
  }

  get first(): PendingJob | undefined {
    return this.#urgent.values().next().value ?? this.#normal.values().next().value;
  }

  get size(): number {
    return this.#urgent.size + this.#normal.size;
  }

  get waiting(): PendingJob[] {
    return [...this.#urgent, ...this.#normal];
  }

  /** Grading jobs and retries go first, or each would wait behind a full window of new attempts. */
  add(pending: PendingJob): void {
    const isUrgent = ["grade", "ask"].includes(pending.job.kind) || pending.failedOn !== undefined;
    pending.queuedAt = performance.now();
    (isUrgent ? this.#urgent : this.#normal).add(pending);
  }

  remove(pending: PendingJob): void {
    clearTimeout(pending.backoff);
    this.#urgent.delete(pending);
    this.#normal.delete(pending);
  }
}
