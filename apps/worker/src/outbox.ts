import type { WorkerClient } from "@evalfarm/client";
import { type Delivery, MAX_DELIVERIES } from "@evalfarm/protocol";
import { Batcher, messageOf } from "@evalfarm/util";
import { errorResult } from "./try-job.ts";

/** Results that end while a request is under way go together in the next. */
export class Outbox {
  readonly #client: Pick<WorkerClient, "deliver">;
  readonly #batches = new Batcher((all: Delivery[]) => this.#client.deliver(all), MAX_DELIVERIES);

  constructor(client: Pick<WorkerClient, "deliver">) {
    this.#client = client;
  }

  /** False where the job already had a result. */
  deliver(delivery: Delivery): Promise<boolean> {
    return (
      this.#batches
        .add(delivery)
        // The fault may have been another result's.
        .catch(() => this.#deliverAlone(delivery))
        // Running the command again would not make its result any easier to store.
        .catch((error: unknown) =>
          this.#deliverAlone({
            ...delivery,
            result: errorResult(`its result was not stored: ${messageOf(error)}`),
          }),
        )
    );
  }

  async #deliverAlone(delivery: Delivery): Promise<boolean> {
    return (await this.#client.deliver([delivery])).includes(true);
  }
}
