import type { JobEnvelope } from "@evalfarm/protocol";
import { type JobsOptions, Queue } from "bullmq";
import type { Redis } from "ioredis";

export const TRIES = 3;
export const RETRY_MS = 500;

export interface NewJob {
  id: string;
  envelopes: JobEnvelope[];
  isUrgent: boolean;
}

export function optionsOf(jobId: string, isUrgent: boolean): JobsOptions {
  return {
    jobId,
    // BullMQ serves the jobs without a priority first.
    priority: isUrgent ? 0 : 1,
    attempts: TRIES,
    backoff: { type: "exponential", delay: RETRY_MS, jitter: 0.5 },
    removeOnComplete: true,
    removeOnFail: true,
  };
}

/** A coordinator's end of one queue. It carries jobs out; results come back over HTTP. */
export class JobQueue {
  readonly #redis: Redis;
  readonly #queue: Queue<JobEnvelope[]>;
  #added: Promise<unknown> = Promise.resolve();

  constructor(redis: Redis, name: string) {
    this.#redis = redis;
    this.#queue = new Queue<JobEnvelope[]>(name, {
      connection: redis,
      // Nothing reads the event stream.
      streams: { events: { maxLen: 100 } },
    });
    // It repeats the connection's errors, which are logged there.
    this.#queue.on("error", () => {});
  }

  /** Leaves a job alone if the queue has its id already. */
  async add(jobs: readonly NewJob[]): Promise<void> {
    const adding = this.#queue.addBulk(
      jobs.map(({ id, envelopes, isUrgent }) => ({
        name: "jobs",
        data: envelopes,
        opts: optionsOf(id, isUrgent),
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

  /** Removes the waiting jobs that are not urgent, of those whose ids start so. */
  async removeWaiting(prefix: string): Promise<void> {
    const ids = await this.#redis.zrange(this.#queue.toKey("prioritized"), 0, "-1");
    await Promise.all(ids.filter((id) => id.startsWith(prefix)).map((id) => this.remove(id)));
  }

  /** For each list of ids, whether Redis has any of them. */
  async has(lists: readonly (readonly string[])[]): Promise<boolean[]> {
    await this.#added;
    const commands = lists.map((ids) => ["exists", ...ids.map((id) => this.#queue.toKey(id))]);
    const replies = await this.#redis.pipeline(commands).exec();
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
