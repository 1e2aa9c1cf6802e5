import type { JobEnvelope } from "@evalfarm/protocol";
import { Queue } from "bullmq";
import type { Redis } from "ioredis";

const JOB_OPTIONS = {
  attempts: 3,
  backoff: { type: "exponential", delay: 500, jitter: 0.5 },
  removeOnComplete: true,
  removeOnFail: true,
};

export interface NewJob {
  id: string;
  envelope: JobEnvelope;
  isUrgent: boolean;
}

/** A coordinator's end of one queue. It carries jobs out; results come back over HTTP. */
export class JobQueue {
  readonly #redis: Redis;
  readonly #queue: Queue<JobEnvelope>;
  #added: Promise<unknown> = Promise.resolve();

  constructor(redis: Redis, name: string) {
    this.#redis = redis;
    this.#queue = new Queue<JobEnvelope>(name, {
      connection: redis,
      // Nothing reads the event stream.
      streams: { events: { maxLen: 100 } },
      defaultJobOptions: JOB_OPTIONS,
    });
    // It repeats the connection's errors, which are logged there.
    this.#queue.on("error", () => {});
  }

  /** Leaves a job alone if the queue has its id already. */
  async add(jobs: readonly NewJob[]): Promise<void> {
    const adding = this.#queue.addBulk(
      jobs.map(({ id, envelope, isUrgent }) => ({
        name: envelope.job.kind,
        data: envelope,
        // BullMQ serves the jobs without a priority first.
        opts: { jobId: id, priority: isUrgent ? 0 : 1 },
      })),
    );
    this.#added = adding.catch(() => {});
    await adding;
  }

  /** Resolves to false if a worker has the job, which then stays. */
  async remove(id: string): Promise<boolean> {
    await this.#added;
    return (await this.#queue.remove(id)) === 1;
  }

  async has(ids: readonly string[]): Promise<boolean[]> {
    await this.#added;
    const replies = await this.#redis.pipeline(ids.map((id) => ["exists", this.#queue.toKey(id)])).exec();
    return (replies ?? []).map(([, count]) => count !== 0);
  }

  /** Deletes the keys that an empty queue leaves. Unlike `obliterate`, this does no harm if it is in use after all. */
  async tidy(): Promise<void> {
    await this.#redis.del(["meta", "events", "id", "pc", "marker"].map((key) => this.#queue.toKey(key)));
  }

  close(): Promise<void> {
    return this.#queue.close();
  }
}
