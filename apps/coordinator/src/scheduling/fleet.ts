import { randomUUID } from "node:crypto";
import { EventEmitter, once } from "node:events";
import {
  type Heartbeat,
  ReservedResources,
  type Resources,
  fitsWithin,
  resourcesFor,
} from "@evalfarm/protocol";
import type { RunQueue } from "./run-queue.ts";

/** How long a worker gets no jobs after those sent to it have failed to arrive. */
const QUARANTINE_MS = 60_000;

/** A job that needs no sandbox counts as this fraction of one that does. A power of two adds up exactly. */
const SLOTS_PER_CALL = 1 / 32;

export function slotsOf({ slots, calls = 0 }: Resources): number {
  return slots + calls * SLOTS_PER_CALL;
}

/** One try at a job, from its dispatch until its worker is done with it. */
export interface Assignment {
  execution: string;
  jobId: string;
  run: string;
  user: string;
  worker: FleetWorker;
  reserve: Resources;
  sentAt: number;
  /** Whether a heartbeat has listed the job. */
  hasArrived: boolean;
  isCancelled: boolean;
}

/** The coordinator's view of a worker: its last heartbeat, and the jobs assigned to it. */
export class FleetWorker {
  readonly id: string;
  readonly assignments = new Map<string, Assignment>();
  readonly reserved = new ReservedResources();
  heartbeat: Heartbeat;
  missedHeartbeats = 0;
  ordersRevision = randomUUID();
  /** The slots of the jobs that have failed to arrive since one last did. */
  undeliveredSlots = 0;
  #quarantinedUntil = 0;
  readonly #events = new EventEmitter();

  constructor(id: string, heartbeat: Heartbeat) {
    this.id = id;
    this.heartbeat = heartbeat;
  }

  /** The used fraction of the worker's scarcest resource. */
  get load(): number {
    const [used, { capacity }] = [this.reserved.total, this.heartbeat];
    return Math.max(
      used.slots / capacity.slots,
      used.memory / capacity.memory,
      used.cpus / capacity.cpus,
      (used.calls ?? 0) / (capacity.calls ?? 1),
    );
  }

  get state(): Heartbeat["state"] {
    const { state } = this.heartbeat;
    return state === "ready" && performance.now() < this.#quarantinedUntil ? "unready" : state;
  }

  /** Returns whether the worker is now quarantined. That takes more than one full load of jobs, which Redis can lose. */
  recordUndelivered({ reserve }: Assignment): boolean {
    this.undeliveredSlots += slotsOf(reserve) || 1;
    if (this.undeliveredSlots <= this.heartbeat.capacity.slots + this.heartbeat.ahead) return false;
    this.#quarantinedUntil = performance.now() + QUARANTINE_MS;
    return true;
  }

  /** Null if nothing is missing, and undefined until the worker has checked. */
  missingCapability(queue: RunQueue): string | null | undefined {
    return this.heartbeat.lacks[queue.id];
  }

  isTooOldFor(queue: RunQueue): boolean {
    return this.heartbeat.spec_version < queue.requirements.spec_version;
  }

  serves(queue: RunQueue): boolean {
    return this.state === "ready" && !this.isTooOldFor(queue) && this.missingCapability(queue) === null;
  }

  resourcesFor({ requirements, estimator }: RunQueue): Resources {
    const { capacity, most_jobs } = this.heartbeat;
    return resourcesFor(requirements, capacity, estimator.slotsPerJob(capacity.slots / most_jobs));
  }

  hasRoomFor(queue: RunQueue, capacity = this.heartbeat.capacity): boolean {
    return fitsWithin(this.resourcesFor(queue), this.reserved.total, capacity);
  }

  canPrefetch(queue: RunQueue): boolean {
    const { slots, memory, cpus, calls = 0 } = this.heartbeat.capacity;
    const scale = 1 + this.heartbeat.ahead / slots;
    return this.hasRoomFor(queue, {
      slots: slots * scale,
      memory: memory * scale,
      cpus: cpus * scale,
      calls: calls * scale,
    });
  }

  reviseOrders(): void {
    this.ordersRevision = randomUUID();
    this.#events.emit("orders");
  }

  async waitForOrders(timeoutMs: number): Promise<void> {
    await once(this.#events, "orders", { signal: AbortSignal.timeout(timeoutMs) }).catch(() => undefined);
  }
}

/** The connected workers, by id. */
export class Fleet extends Map<string, FleetWorker> {
  reviseOrders(): void {
    for (const worker of this.values()) worker.reviseOrders();
  }

  /** The workers' missing capabilities, if all have refused the queue or its first job. Those that are draining or too old have no say. */
  refusalOf(queue: RunQueue): string | null {
    const staying = this.#newEnoughFor(queue).filter(({ state }) => state !== "draining");
    const reasons = staying.map(
      (worker) => queue.first?.declinedBy?.get(worker.id) ?? worker.missingCapability(queue),
    );
    if (reasons.length === 0 || !reasons.every(Boolean)) return null;
    const lead = reasons.length > 1 ? `None of the ${reasons.length} workers can take this run.\n` : "";
    return lead + [...new Set(reasons)].slice(0, 5).join("\n");
  }

  /** Why the queue's jobs cannot be placed even when slots come free, or null if they can. */
  whyBlocked(queue: RunQueue): string | null {
    if (this.size === 0) return "No worker is connected to the farm. Start one: evalfarm worker --help";
    const workers = this.#newEnoughFor(queue);
    if (workers.length === 0) {
      return "Every worker runs an older evalfarm, which lacks what this run needs. Upgrade one.";
    }
    if (workers.some((each) => each.state === "ready" && !each.missingCapability(queue))) {
      return null;
    }
    return (
      this.refusalOf(queue) ??
      "Each worker that could take it is draining, has lost its engine, or gets no jobs through Redis."
    );
  }

  #newEnoughFor(queue: RunQueue): FleetWorker[] {
    return [...this.values()].filter((worker) => !worker.isTooOldFor(queue));
  }
}
