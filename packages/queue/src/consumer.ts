import { type DispatchedJob, dispatchedJobSchema } from "@evalfarm/protocol";
import { Worker } from "bullmq";
import type { Logger } from "pino";
import { connect, queueNameOf } from "./connection.ts";

const CONCURRENT_FETCHES = 2;
const batchSchema = dispatchedJobSchema.array();

export interface Consumer {
  readonly connected: boolean;
  close(): Promise<void>;
}

/** A job is removed from Redis as it arrives. From then on the worker's heartbeats keep its lease, not a BullMQ lock. */
export async function consumeJobs(
  address: string,
  worker: string,
  logger: Logger,
  onJob: (job: DispatchedJob) => void,
): Promise<Consumer> {
  const redis = await connect(address, logger);
  const consumer = new Worker<unknown>(
    queueNameOf(worker),
    ({ data }) => Promise.resolve(batchSchema.parse(data).forEach((job) => onJob(job))),
    {
      connection: redis,
      concurrency: CONCURRENT_FETCHES,
      skipStalledCheck: true,
      skipLockRenewal: true,
      runRetryDelay: 1000,
    },
  );
  consumer.on("error", (error) => logger.warn({ reason: error.message }, "queue error"));
  consumer.on("failed", (_, error) => logger.warn({ reason: error.message }, "could not read a job"));

  return {
    get connected(): boolean {
      return redis.status === "ready";
    },
    async close(): Promise<void> {
      // Forced, since with Redis gone a graceful close would wait for it to return.
      await consumer.close(true);
      redis.disconnect();
    },
  };
}
