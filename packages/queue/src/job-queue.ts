import type { DispatchedJob } from "@evalfarm/protocol";
import { Queue } from "bullmq";
import type { Redis } from "ioredis";
import type { Logger } from "pino";
import { connect, queueNameOf } from "./connection.ts";

/** The coordinator's end of the queues. They carry jobs out; results come back over HTTP. */
export class JobQueue {
  readonly #redis: Redis;
  readonly #logger: Logger;
  readonly #queues = new Map<string, Queue<readonly DispatchedJob[]>>();

  private constructor(redis: Redis, logger: Logger) {
    this.#redis = redis;
    this.#logger = logger;
  }

  static async open(address: string, logger: Logger): Promise<JobQueue> {
    return new JobQueue(await connect(address, logger), logger);
  }

  get connected(): boolean {
    return this.#redis.status === "ready";
  }

  /** Sends the jobs as one BullMQ entry, which costs about as much as sending one job. */
  async send(worker: string, jobs: readonly DispatchedJob[]): Promise<void> {
    await this.#queueOf(worker).add("jobs", jobs);
  }

  /** Deletes the queue of a worker that has left. */
  async discard(worker: string): Promise<void> {
    const queue = this.#queueOf(worker);
    this.#queues.delete(worker);
    await queue.obliterate({ force: true }).finally(() => queue.close());
  }

  async close(): Promise<void> {
    if (this.connected) await Promise.all([...this.#queues.values()].map((queue) => queue.close()));
    this.#redis.disconnect();
  }

  #queueOf(worker: string): Queue<readonly DispatchedJob[]> {
    const known = this.#queues.get(worker);
    if (known) return known;
    const queue = new Queue<readonly DispatchedJob[]>(queueNameOf(worker), {
      connection: this.#redis,
      // Nothing reads the event stream.
      streams: { events: { maxLen: 100 } },
      defaultJobOptions: { removeOnComplete: true, removeOnFail: true },
    });
    queue.on("error", (error) => this.#logger.debug({ err: error }, "queue error"));
    this.#queues.set(worker, queue);
    return queue;
  }
}
