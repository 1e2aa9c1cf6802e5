import { randomUUID } from "node:crypto";
import type { Job, JobResult, Needs } from "@evalfarm/protocol";
import { Pace } from "./pace.ts";

/** A job that a workflow waits for. */
export interface Work {
  id: string;
  job: Job;
  lane: Lane;
  queuedAt: number;
  faults: number;
  /** How often a worker was lost with it. */
  losses: number;
  /** The worker that it last came back from. */
  failedOn?: string;
  backoff?: NodeJS.Timeout;
  resolve(result: JobResult): void;
  reject(reason: unknown): void;
}

/** Those of a run's jobs that ask the same of a worker, in the order in which they go. */
export class Lane {
  readonly id = randomUUID();
  readonly run: string;
  readonly user: string;
  readonly needs: Needs;
  readonly pace = new Pace();
  readonly #urgent = new Set<Work>();
  readonly #fresh = new Set<Work>();

  constructor(run: string, user: string, needs: Needs) {
    this.run = run;
    this.user = user;
    this.needs = needs;
  }

  get first(): Work | undefined {
    return this.#urgent.values().next().value ?? this.#fresh.values().next().value;
  }

  get size(): number {
    return this.#urgent.size + this.#fresh.size;
  }

  get waiting(): Work[] {
    return [...this.#urgent, ...this.#fresh];
  }

  /** Gradings and second tries go first, or each would wait behind a whole window of new attempts. */
  add(work: Work): void {
    work.queuedAt = performance.now();
    (["grade", "ask"].includes(work.job.kind) || work.failedOn !== undefined
      ? this.#urgent
      : this.#fresh
    ).add(work);
  }

  remove(work: Work): void {
    clearTimeout(work.backoff);
    this.#urgent.delete(work);
    this.#fresh.delete(work);
  }
}
