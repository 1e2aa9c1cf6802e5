import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { type JobEnvelope, jobEnvelopeSchema } from "@evalfarm/protocol";
import { messageOf } from "@evalfarm/util";
import { type Job, Worker } from "bullmq";
import type { Redis } from "ioredis";
import type { Logger } from "pino";

/** A dead worker's jobs move after this and at most two checks for stalled jobs. */
export const LOCK_MS = 13_000;
/** Stops a job that crashes every worker from being retried for ever. */
export const MAX_LOSSES = 20;
/** BullMQ wakes no worker for a job that is returned or whose delay has passed. */
const POLL_MS = 500;
const POSTPONE_MS = 300;

/** Only a `fault` uses up one of the job's tries. */
export type JobOutcome = "done" | "fault" | "returned" | "postponed";

/** A job that this worker has locked. */
export interface PulledJob extends JobEnvelope {
  id: string;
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
  readonly #locked = new Map<string, PulledJob>();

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
    this.on("lockRenewalFailed", (ids) =>
      ids.forEach((id) => Object.assign(this.#locked.get(id) ?? {}, { isLockLost: true })),
    );
    this.lockManager.start();
    this.startStalledCheckTimer().catch((error: unknown) => this.#log(error));
  }

  /** Resolves when the queue may have a job. */
  async wait(): Promise<void> {
    await this.backend.waitForJob(POLL_MS / 1000).catch(async (error: unknown) => {
      this.#log(error);
      await sleep(POLL_MS, null, { ref: false });
    });
  }

  /** Null if no job is waiting. */
  async pull(): Promise<PulledJob | null> {
    const token = randomUUID();
    const job = await this.getNextJob(token, { block: false }).catch((error: unknown) => this.#log(error));
    if (!job?.id) return null;
    const { id } = job;
    const envelope = jobEnvelopeSchema.safeParse(job.data).data;
    if (!envelope) {
      this.#logger.warn({ id }, "could not read a job");
      await this.#move(job, token, "done");
      return null;
    }
    const pulled: PulledJob = {
      id,
      pulls: job.attemptsStarted,
      losses: job.stalledCounter,
      isLastTry: job.attemptsMade + 1 >= (job.opts.attempts ?? 1),
      isLockLost: false,
      settle: (outcome) => {
        this.lockManager.untrackJob(id, token);
        if (this.#locked.get(id) === pulled) this.#locked.delete(id);
        return this.#move(job, token, outcome);
      },
      ...envelope,
    };
    this.#locked.set(id, pulled);
    this.lockManager.trackJob(id, token, Date.now());
    return pulled;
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
