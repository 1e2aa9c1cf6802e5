import {
  type Admission,
  type JobDelivery,
  type Ledger,
  type WorkerOrders,
  type LedgerBatch,
  type Reservation,
  type Heartbeat,
  acceptanceSchema,
  admissionSchema,
  admissionsSchema,
  workerOrdersSchema,
} from "@evalfarm/protocol";
import { RunBlobClient } from "./run-blobs.ts";
import { type FarmAddress, Transport } from "./transport.ts";

/** Both exceed the coordinator's longest response time, so that only a dead connection times out. */
const HEARTBEAT_TIMEOUT_MS = 10_000;
const ORDERS_TIMEOUT_MS = 30_000;

/** The coordinator's API for workers. */
export class WorkerClient implements Ledger {
  readonly #http: Transport;

  constructor(farm: FarmAddress) {
    this.#http = new Transport(farm);
  }

  blobsOf(run: string): RunBlobClient {
    return new RunBlobClient(this.#http, run);
  }

  heartbeat(worker: string, json: Heartbeat): Promise<void> {
    return this.#http.send("PUT", `/workers/${worker}`, { json, singleTryMs: HEARTBEAT_TIMEOUT_MS });
  }

  /** Long-polls: resolves as soon as the orders differ from `revision`, or after a while. */
  orders(worker: string, revision: string): Promise<WorkerOrders> {
    const path = `/workers/${worker}/orders?after=${revision}`;
    return this.#http.json("GET", path, workerOrdersSchema, { singleTryMs: ORDERS_TIMEOUT_MS });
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

  close(): Promise<void> {
    return this.#http.close();
  }
}
