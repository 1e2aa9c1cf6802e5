import type { WorkerClient } from "@evalfarm/client";
import { type JobDelivery, MAX_DELIVERIES, errorResult } from "@evalfarm/protocol";
import { Batcher, messageOf } from "@evalfarm/util";

/** Delivers a result. Resolves to false if the job already had one. */
export type Outbox = (delivery: JobDelivery) => Promise<boolean>;

/** Results that finish while a request is in flight are batched into the next. */
export function createOutbox(client: Pick<WorkerClient, "deliver">): Outbox {
  const batches = new Batcher((deliveries: JobDelivery[]) => client.deliver(deliveries), MAX_DELIVERIES);
  const deliverAlone: Outbox = async (delivery) => (await client.deliver([delivery])).includes(true);
  return (delivery) =>
    batches
      .add(delivery)
      // Another result in the batch may have caused the failure.
      .catch(() => deliverAlone(delivery))
      // Report an error, since running the command again would not make its result any easier to store.
      .catch((error: unknown) =>
        deliverAlone({ ...delivery, result: errorResult(`its result was not stored: ${messageOf(error)}`) }),
      );
}
