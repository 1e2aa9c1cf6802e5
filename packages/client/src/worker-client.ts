import {
  type Admission,
  type Delivery,
  type Ledger,
  type Orders,
  type LedgerBatch,
  type Reservation,
  type WorkerReport,
  acceptanceSchema,
  admissionSchema,
  admissionsSchema,
  ordersSchema,
} from "@evalfarm/protocol";
import { RunBlobClient } from "./run-blobs.ts";
import { type FarmAddress, Transport } from "./transport.ts";

/** Each is longer than the coordinator takes to answer, so that only a dead connection runs it out. */
const REPORT_MS = 10_000;
const ORDERS_MS = 30_000;

/** The coordinator's API, as a worker calls it. */
export class WorkerClient implements Ledger {
  readonly #transport: Transport;

  constructor(farm: FarmAddress) {
    this.#transport = new Transport(farm);
  }

  blobsOf(run: string): RunBlobClient {
    return new RunBlobClient(this.#transport, run);
  }

  report(worker: string, json: WorkerReport): Promise<void> {
    return this.#transport.tell({ method: "PUT", path: `/workers/${worker}`, json, onlyTryMs: REPORT_MS });
  }

  /** Answers as soon as they are past `revision`, and otherwise after a while. */
  orders(worker: string, revision: string): Promise<Orders> {
    const path = `/workers/${worker}/orders?after=${revision}`;
    return this.#transport.ask({ method: "GET", path, onlyTryMs: ORDERS_MS }, ordersSchema);
  }

  reserve(json: Reservation, signal: AbortSignal): Promise<Admission> {
    return this.#transport.ask({ method: "POST", path: "/calls/reserve", json, signal }, admissionSchema);
  }

  async post(json: LedgerBatch): Promise<Admission[]> {
    return (await this.#transport.ask({ method: "POST", path: "/calls", json }, admissionsSchema)).admissions;
  }

  /** False for each whose job already had a result. */
  async deliver(deliveries: Delivery[]): Promise<boolean[]> {
    const request = { method: "POST", path: "/results", json: { deliveries } } as const;
    return (await this.#transport.ask(request, acceptanceSchema)).accepted;
  }

  close(): Promise<void> {
    return this.#transport.close();
  }
}
