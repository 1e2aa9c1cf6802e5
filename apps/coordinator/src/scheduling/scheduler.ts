import { setTimeout as sleep } from "node:timers/promises";
import {
  type Job,
  type JobDelivery,
  type JobRequirements,
  type JobResult,
  type LeasedJob,
  errorResult,
  jobIdOf,
} from "@evalfarm/protocol";
import type { FarmLoad } from "../metrics.ts";
import { type WorkKey, workDoneBy } from "../reuse/work-key.ts";
import type { ResultTable } from "../store/results.ts";
import { Dispatcher, type DispatcherServices, type JobSource, type RetryReason } from "./dispatcher.ts";
import type { Assignment } from "./fleet.ts";
import { type PendingJob, RunQueue } from "./run-queue.ts";

const FIRST_BACKOFF_MS = 500;
/** Stops a job that crashes every worker from being retried for ever. */
const MAX_LOSSES = 20;
const KILL_TIMEOUT_MS = 3000;

interface SchedulerServices extends DispatcherServices {
  results: Pick<ResultTable, "find" | "accept">;
}

/**
 * Turns a job into its one accepted result. A job whose result is already stored is not run again, so a workflow
 * resumes by simply starting over.
 */
export class Scheduler implements JobSource {
  readonly dispatcher: Dispatcher;
  readonly #services: SchedulerServices;
  readonly #pending = new Map<string, PendingJob>();
  readonly #runs = new Map<string, { user: string; queues: RunQueue[] }>();

  constructor(services: SchedulerServices) {
    this.#services = services;
    this.dispatcher = new Dispatcher(this, services);
  }

  get queues(): RunQueue[] {
    return [...this.#runs.values()].flatMap(({ queues }) => queues);
  }

  get isContended(): boolean {
    return this.#runs.size > 1;
  }

  get load(): FarmLoad {
    const { fleet, assignments } = this.dispatcher;
    const workers = [...fleet.values()].map(({ heartbeat, state, assignments: { size: jobs } }) => {
      const { name, driver, capacity } = heartbeat;
      return { name, driver, state, jobs, slots: capacity.slots };
    });
    const waiting: Record<string, number> = {};
    for (const { job } of this.queues.flatMap((queue) => queue.waiting)) {
      waiting[job.kind] = (waiting[job.kind] ?? 0) + 1;
    }
    const queue = {
      waiting,
      running: assignments.size,
      unplaceable: this.queues.reduce((sum, each) => sum + (fleet.whyBlocked(each) ? each.size : 0), 0),
      slots: workers.reduce((sum, { state, slots }) => sum + (state === "ready" ? slots : 0), 0),
      has_redis: this.#services.jobQueue.connected,
    };
    return { queue, workers, activeRuns: this.#runs.size };
  }

  addRun(run: string, user: string): void {
    this.#runs.set(run, { user, queues: [] });
    this.dispatcher.fleet.reviseOrders();
  }

  /** Workers are notified at once, and each checks whether it meets the requirements. */
  openQueue(requirements: JobRequirements): RunQueue {
    const run = this.#runs.get(requirements.run);
    if (!run) throw new Error(`The run ${requirements.run} is not active`);
    const queue = new RunQueue(run.user, requirements);
    run.queues.push(queue);
    this.dispatcher.fleet.reviseOrders();
    return queue;
  }

  async execute(job: Job, queue: RunQueue, work?: WorkKey | null): Promise<JobResult> {
    const stored = await this.#services.results.find(job.kind, job.key);
    if (stored) return stored;
    if (!this.#runs.has(queue.run)) throw new Error(`The run ${queue.run} is not active`);
    return new Promise((resolve, reject) => {
      const pending = {
        id: jobIdOf(job),
        job,
        work,
        queue,
        queuedAt: 0,
        faults: 0,
        losses: 0,
        resolve,
        reject,
      };
      this.#pending.set(pending.id, pending);
      if (!this.dispatcher.assignments.ofJob(pending.id)) this.#enqueue(pending);
    });
  }

  /** Stores results even if no workflow is waiting for them, since a run may be between a stop and a resume. */
  async accept(deliveries: readonly JobDelivery[]): Promise<boolean[]> {
    this.dispatcher.dispatchSoon();
    const wanted = deliveries.flatMap((delivery, index) => {
      const id = jobIdOf(delivery);
      if (!this.#release(id, delivery)) return [];
      const pending = this.#pending.get(id);
      return { delivery: { work: workDoneBy(delivery, pending?.work), ...delivery }, index, pending };
    });
    // An error that halts the run is not stored, since it says nothing about the job that hit it.
    const isHalt = ({ result }: JobDelivery): boolean => result.kind === "error" && result.halts;
    const toStore = wanted.flatMap(({ delivery }) => (isHalt(delivery) ? [] : delivery));
    try {
      const isNew = await this.#services.results.accept(toStore);
      const accepted = new Set(toStore.filter((_, index) => isNew[index]));
      const answers = deliveries.map(() => false);
      for (const { delivery, index, pending } of wanted) {
        answers[index] = accepted.has(delivery) || isHalt(delivery);
        pending?.queue.estimator.record(delivery.execution);
        if (pending) this.#remove(pending).resolve(delivery.result);
      }
      return answers;
    } catch (error) {
      // If the store cannot be written, running the jobs again would only spend more.
      for (const { pending } of wanted) if (pending) this.#remove(pending).reject(error);
      throw error;
    }
  }

  /** Rejects all of the run's pending jobs, and has its sandboxes killed. */
  removeRun(run: string, reason: unknown): void {
    const { assignments, fleet } = this.dispatcher;
    if (!this.#runs.delete(run)) return;
    for (const assignment of assignments.ofRun(run)) assignments.cancel(assignment);
    this.rejectUnassigned(run, reason);
    fleet.reviseOrders();
  }

  rejectUnassigned(run: string, reason: unknown): void {
    for (const [id, pending] of this.#pending) {
      if (pending.queue.run !== run || this.dispatcher.assignments.ofJob(id)) continue;
      this.#remove(pending).reject(reason);
    }
  }

  /** Resolves when a removed run's sandboxes are gone, or after a timeout. */
  async waitUntilKilled(run: string): Promise<void> {
    const { assignments } = this.dispatcher;
    const deadline = performance.now() + KILL_TIMEOUT_MS;
    while (assignments.ofRun(run).length > 0 && performance.now() < deadline) await sleep(20);
    assignments.shares.forgetIfIdle(run);
  }

  /** Why the run's waiting jobs cannot be dispatched, or null if they can. */
  whyBlocked(run: string): string | null {
    const { fleet, isInGracePeriod } = this.dispatcher;
    const queue = this.#runs.get(run)?.queues.find(({ first }) => first);
    if (!queue || isInGracePeriod) return null;
    return this.#services.jobQueue.connected
      ? fleet.whyBlocked(queue)
      : "The coordinator cannot reach Redis.";
  }

  reclaim(leased: LeasedJob): string | undefined {
    const pending = this.#pending.get(jobIdOf(leased));
    pending?.queue.remove(pending);
    return this.#runs.get(leased.key.run)?.user;
  }

  /** Not p-retry: a try is not a call that we await, and a late result from an earlier try must end the backoff. */
  retry({ jobId, worker, hasArrived }: Assignment, cause: RetryReason, lacks?: string): void {
    const pending = this.#pending.get(jobId);
    if (!pending) return;
    this.#services.metrics.retries.inc({ cause });
    pending.failedOn = worker.id;
    if (lacks !== undefined) (pending.declinedBy ??= new Map()).set(worker.id, lacks);
    if (cause === "lost" && hasArrived) pending.losses += 1;
    if (cause === "fault") {
      const delayMs = FIRST_BACKOFF_MS * 2 ** pending.faults++ * (0.5 + Math.random() / 2);
      pending.backoff = setTimeout(() => this.#enqueue(pending), delayMs);
    } else if (pending.losses < MAX_LOSSES) this.#enqueue(pending);
    else this.fail(pending, `${MAX_LOSSES} workers were lost while they ran this job`);
  }

  fail(pending: PendingJob, message: string): void {
    this.#remove(pending).resolve(errorResult(message));
  }

  /** Frees the resources of the try that a delivery ends. Returns whether its result counts. */
  #release(jobId: string, { result, execution }: JobDelivery): boolean {
    const { assignments } = this.dispatcher;
    const own = assignments.ofExecution(execution.id);
    if (own) {
      assignments.remove(own);
      own.worker.undeliveredSlots = 0;
    }
    const otherTry = assignments.ofJob(jobId);
    const hasFailed = result.kind === "error" || ("failure" in result && result.failure !== null);
    // Ignore a superseded try's failure: a worker that was paused reports timeouts that the pause caused.
    if (hasFailed && (otherTry || own?.isCancelled)) return false;
    if (otherTry) assignments.cancel(otherTry);
    return true;
  }

  #enqueue(pending: PendingJob): void {
    pending.queue.add(pending);
    this.dispatcher.dispatchSoon();
  }

  #remove(pending: PendingJob): PendingJob {
    this.#pending.delete(pending.id);
    pending.queue.remove(pending);
    return pending;
  }
}
