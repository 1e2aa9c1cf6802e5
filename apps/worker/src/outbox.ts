import { setTimeout as sleep } from "node:timers/promises";
import type { WorkerClient } from "@evalfarm/client";
import { type JobDelivery, MAX_DELIVERIES, errorResult } from "@evalfarm/protocol";
import { Batcher, messageOf } from "@evalfarm/util";

/** A request and its commits are a noticeable part of a job this short. */
const SHORT_JOB_MS = 500;
const MIN_LINGER_MS = 80;

/**
 * Delivers a result. Resolves to false if the job already had one.
 * @param mayLinger whether a short job's result may wait for others to share its request.
 */
export type Outbox = (delivery: JobDelivery, mayLinger: boolean) => Promise<boolean>;

/** Results that finish while a request is in flight are batched into the next. */
export function createOutbox(client: Pick<WorkerClient, "deliver">): Outbox {
  const batches = new Batcher((deliveries: JobDelivery[]) => client.deliver(deliveries), MAX_DELIVERIES);
  const deliverAlone = async (delivery: JobDelivery): Promise<boolean> =>
    (await client.deliver([delivery])).includes(true);
  let lingering: Promise<unknown> | null = null;
  return async (delivery, mayLinger) => {
    const { duration_ms } = delivery.execution;
    if (mayLinger && duration_ms < SHORT_JOB_MS) {
      // In the time of one job, each of the other slots finishes one too.
      await (lingering ??= sleep(Math.max(MIN_LINGER_MS, duration_ms)).then(() => (lingering = null)));
    }
    try {
      // Another result in the batch may have caused a failure.
      return await batches.add(delivery).catch(() => deliverAlone(delivery));
    } catch (error) {
      // Report an error, since running the command again would not make its result any easier to store.
      return deliverAlone({
        ...delivery,
        result: errorResult(`its result was not stored: ${messageOf(error)}`),
      });
    }
  };
}
