import {
  type Admission,
  type CheckIn,
  type CheckInReply,
  type JobDelivery,
  type Ledger,
  type LedgerBatch,
  type Reservation,
  type TicketedJob,
  acceptanceSchema,
  admissionSchema,
  admissionsSchema,
  checkInReplySchema,
} from "@evalfarm/protocol";
import { DirectTransfers } from "./direct-transfers.ts";
import { RunBlobClient } from "./run-blobs.ts";
import { type FarmAddress, Transport } from "./transport.ts";

/** It exceeds the coordinator's longest response time, so that only a dead connection times out. */
const CHECK_IN_TIMEOUT_MS = 10_000;

/** The coordinator's API for workers. */
export class WorkerClient implements Ledger {
  readonly #http: Transport;
  readonly #direct: DirectTransfers | undefined;

  /** @param onS3Failure is told why large blobs go through the coordinator for a while. Without it, they always do. */
  constructor(farm: FarmAddress, onS3Failure?: (reason: string) => void) {
    this.#http = new Transport(farm);
    this.#direct = onS3Failure && new DirectTransfers(onS3Failure);
  }

  /** The blobs of the job's run. */
  blobsOf(job: TicketedJob): RunBlobClient {
    return new RunBlobClient(this.#http, job.key.run, job, this.#direct);
  }

  checkIn(worker: string, json: CheckIn): Promise<CheckInReply> {
    return this.#http.json("PUT", `/workers/${worker}`, checkInReplySchema, {
      json,
      singleTryMs: CHECK_IN_TIMEOUT_MS,
    });
  }

  reserve(json: Reservation, signal: AbortSignal): Promise<Admission> {
    return this.#http.json("POST", "/calls/reserve", admissionSchema, { json, signal });
  }

  async post(json: LedgerBatch): Promise<Admission[]> {
    return (await this.#http.json("POST", "/calls", admissionsSchema, { json })).admissions;
  }

  /** Resolves to false for each job that already had a result. */
  async deliver(deliveries: JobDelivery[]): Promise<boolean[]> {
    return (await this.#http.json("POST", "/results", acceptanceSchema, { json: { deliveries } })).accepted;
  }

  async close(): Promise<void> {
    await Promise.all([this.#http.close(), this.#direct?.close()]);
  }
}
