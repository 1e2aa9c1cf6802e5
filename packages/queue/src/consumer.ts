import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { type JobEnvelope, queuedJobsSchema } from "@evalfarm/protocol";
import { messageOf } from "@evalfarm/util";
import { Job, Worker } from "bullmq";
import type { Redis } from "ioredis";
import type { Logger } from "pino";
import { RETRY_MS, TRIES, optionsOf } from "./job-queue.ts";

/** A dead worker's jobs move after this and at most two checks for stalled jobs. */
export const LOCK_MS = 13_000;
/** Stops a job that crashes every worker from being retried for ever. */
export const MAX_LOSSES = 20;
/** BullMQ wakes no worker for a job that is returned or whose delay has passed. */
const POLL_MS = 500;
const POSTPONE_MS = 300;
/** A bundle's jobs that have not been pulled by then go back to the queue, for other workers. */
const BUNDLE_MS = 1000;

/** Only a `fault` uses up one of the job's tries. */
export type JobOutcome = "done" | "fault" | "returned" | "postponed";

/** A job that this worker has locked. */
export interface PulledJob extends JobEnvelope {
  /** How often it has been pulled, this time included. */
  pulls: number;
  /** How many workers were lost while they had it. */
  losses: number;
  isLastTry: boolean;
  /** If so, another worker may have the job by now. */
  isLockLost: boolean;
  /** Gives the job up. Never rejects, but waits for as long as Redis is down. */
  settle(outcome: JobOutcome): Promise<void>;
}

/** A worker's end of one queue. Jobs are pulled by hand, since all of a worker's queues share its slots. */
export class Consumer extends Worker<unknown> {
  readonly #logger: Logger;
  /** By the id in BullMQ. */
  readonly #locked = new Map<string, PulledJob[]>();
  /** What is left of this worker's bundles. */
  readonly #unpulled = new Set<PulledJob>();
  #expectsBundle = false;
  #nextBundle: Promise<PulledJob | null> | null = null;

  constructor(redis: Redis, name: string, logger: Logger) {
    super(name, null, {
      connection: redis,
      lockDuration: LOCK_MS,
      lockRenewTime: 4000,
      stalledInterval: 1500,
      maxStalledCount: MAX_LOSSES,
      runRetryDelay: 1000,
    });
    this.#logger = logger;
    this.on("error", (error) => this.#log(error));
    this.on("lockRenewalFailed", (ids) => {
      for (const pulled of ids.flatMap((id) => this.#locked.get(id) ?? [])) pulled.isLockLost = true;
    });
    this.lockManager.start();
    this.startStalledCheckTimer().catch((error: unknown) => this.#log(error));
  }

  /** Resolves when the queue may have a job. */
  async wait(): Promise<void> {
    if (this.#unpulled.size > 0) return;
    await this.backend.waitForJob(POLL_MS / 1000).catch(async (error: unknown) => {
      this.#log(error);
      await sleep(POLL_MS, null, { ref: false });
    });
  }

  /** Null if no job is waiting. */
  async pull(): Promise<PulledJob | null> {
    // Otherwise pulls side by side would take a bundle each.
    while (this.#unpulled.size === 0 && this.#nextBundle) if (!(await this.#nextBundle)) return null;
    const [next] = this.#unpulled;
    if (next && this.#unpulled.delete(next)) return next;
    const fetching = this.#fetch();
    if (this.#expectsBundle) this.#nextBundle = fetching.finally(() => (this.#nextBundle = null));
    return fetching;
  }

  /** Gives up those of these jobs that are left of a bundle. */
  async settleUnpulled(outcome: JobOutcome, jobs = [...this.#unpulled]): Promise<void> {
    await Promise.all(jobs.flatMap((job) => (this.#unpulled.delete(job) ? job.settle(outcome) : [])));
  }

  async #fetch(): Promise<PulledJob | null> {
    const token = randomUUID();
    const job = await this.getNextJob(token, { block: false }).catch((error: unknown) => this.#log(error));
    if (!job?.id) return null;
    const envelopes = queuedJobsSchema.safeParse(job.data).data;
    if (!envelopes) {
      this.#logger.warn({ id: job.id }, "could not read a job");
      await this.#move(job, token, "done");
      return null;
    }
    const jobs = this.#lock(job, job.id, token, envelopes);
    this.#expectsBundle = jobs.length > 1;
    if (jobs.length === 1) return jobs[0] ?? null;
    // One of them may be what kills workers, which the others must not pay for.
    if (job.stalledCounter > 1) {
      await Promise.all(jobs.map((each) => each.settle("returned")));
      return null;
    }
    for (const each of jobs.slice(1)) this.#unpulled.add(each);
    setTimeout(() => void this.settleUnpulled("returned", jobs), BUNDLE_MS).unref();
    return jobs[0] ?? null;
  }

  /** A bundle is done when each of its jobs is, or is back in the queue on its own. */
  #lock(job: Job, id: string, token: string, envelopes: JobEnvelope[]): PulledJob[] {
    let unsettled = envelopes.length;
    const settle = async (envelope: JobEnvelope, outcome: JobOutcome): Promise<void> => {
      const isBundled = envelopes.length > 1;
      if (isBundled && outcome !== "done") await this.#addAlone(envelope, outcome);
      if (--unsettled > 0) return;
      this.lockManager.untrackJob(id, token);
      if (this.#locked.get(id) === jobs) this.#locked.delete(id);
      await this.#move(job, token, isBundled ? "done" : outcome);
    };
    const jobs = envelopes.map((envelope): PulledJob => ({
      pulls: job.attemptsStarted,
      losses: job.stalledCounter,
      isLastTry: job.attemptsMade + 1 >= (job.opts.attempts ?? 1),
      isLockLost: false,
      settle: (outcome) => settle(envelope, outcome),
      ...envelope,
    }));
    this.#locked.set(id, jobs);
    this.lockManager.trackJob(id, token, Date.now());
    return jobs;
  }

  /** If this fails, the coordinator adds the job again. */
  async #addAlone(envelope: JobEnvelope, outcome: Exclude<JobOutcome, "done">): Promise<void> {
    const delay = { fault: RETRY_MS, returned: 0, postponed: POSTPONE_MS }[outcome];
    const options = {
      ...optionsOf(envelope.id, false),
      delay,
      attempts: TRIES - Number(outcome === "fault"),
    };
    await Job.create(this, "jobs", [envelope], options).catch((error: unknown) => this.#log(error));
  }

  /** A move fails if the lock is lost or Redis was emptied. The job is then another worker's, or is added again. */
  async #move(job: Job, token: string, outcome: JobOutcome): Promise<void> {
    try {
      if (outcome === "done") await job.moveToCompleted(null, token, false);
      else if (outcome === "fault") await job.moveToFailed(new Error(outcome), token, false);
      else if (outcome === "returned") await job.moveToWait(token);
      else await job.moveToDelayed(Date.now() + POSTPONE_MS, token);
    } catch (error) {
      this.#log(error);
      // It may be waiting again, and must not run twice.
      if (outcome === "done") await job.remove().catch((cause: unknown) => this.#log(cause));
    }
  }

  #log(error: unknown): undefined {
    this.#logger.debug({ reason: messageOf(error) }, "queue error");
  }
}
