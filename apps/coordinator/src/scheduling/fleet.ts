import { randomUUID } from "node:crypto";
import { EventEmitter, once } from "node:events";
import { Reserved, type Resources, type WorkerReport, fitsBeside, reservationOf } from "@evalfarm/protocol";
import type { Lane } from "./lane.ts";

/** Counted in rounds of ours and not by the clock, so that a pause of the coordinator's loses no worker. */
const MAX_SILENT_ROUNDS = 15;

const SET_ASIDE_MS = 60_000;

/** One try at a job, from when it is sent until its worker is done with it. */
export interface Assignment {
  ticket: string;
  jobId: string;
  run: string;
  user: string;
  worker: FleetWorker;
  reserve: Resources;
  sentAt: number;
  /** Whether a report has shown that it arrived. */
  hasArrived: boolean;
  isCancelled: boolean;
}

/** A worker, as its last report and our own assignments show it. */
export class FleetWorker {
  readonly id: string;
  readonly assignments = new Map<string, Assignment>();
  readonly reserved = new Reserved();
  report: WorkerReport;
  silentRounds = 0;
  /** How many slots' worth of jobs in a row were sent to it and never arrived, and until when it is therefore sent no more. */
  #misses = 0;
  #setAsideUntil = 0;
  #revision = randomUUID();
  readonly #changes = new EventEmitter();

  constructor(id: string, report: WorkerReport) {
    this.id = id;
    this.report = report;
  }

  /** Of its orders. */
  get revision(): string {
    return this.#revision;
  }

  /** The share of it that is taken, by its scarcest resource. */
  get load(): number {
    const [taken, { capacity }] = [this.reserved.total, this.report];
    return Math.max(taken.slots / capacity.slots, taken.memory / capacity.memory, taken.cpus / capacity.cpus);
  }

  get state(): WorkerReport["state"] {
    const { state } = this.report;
    return state === "ready" && performance.now() < this.#setAsideUntil ? "unready" : state;
  }

  get isReady(): boolean {
    return this.state === "ready";
  }

  noteArrival(): void {
    this.#misses = 0;
  }

  /** One lost round of jobs is Redis's doing. Returns whether there has been more than that. */
  noteMiss({ reserve }: Assignment): boolean {
    this.#misses += reserve.slots || 1;
    if (this.#misses <= this.report.capacity.slots + this.report.ahead) return false;
    this.#setAsideUntil = performance.now() + SET_ASIDE_MS;
    return true;
  }

  serves(lane: Lane): boolean {
    return this.isReady && this.report.lacks[lane.id] === null;
  }

  reservationFor(lane: Lane): Resources {
    const { capacity, most_jobs } = this.report;
    return reservationOf(lane.needs, capacity, lane.pace.shareOfSlot(capacity.slots / most_jobs));
  }

  hasRoomFor(lane: Lane): boolean {
    return fitsBeside(this.reservationFor(lane), this.reserved.total, this.report.capacity);
  }

  hasRoomAheadFor(lane: Lane): boolean {
    const { slots, memory, cpus } = this.report.capacity;
    const growth = 1 + this.report.ahead / slots;
    const room = { slots: slots * growth, memory: memory * growth, cpus: cpus * growth };
    return fitsBeside(this.reservationFor(lane), this.reserved.total, room);
  }

  changeOrders(): void {
    this.#revision = randomUUID();
    this.#changes.emit("change");
  }

  async nextOrders(waitMs: number): Promise<void> {
    await once(this.#changes, "change", { signal: AbortSignal.timeout(waitMs) }).catch(() => undefined);
  }
}

/** The workers that are connected. */
export class Fleet extends Map<string, FleetWorker> {
  hear(id: string, report: WorkerReport): FleetWorker {
    const worker = this.get(id) ?? new FleetWorker(id, report);
    this.set(id, Object.assign(worker, { report, silentRounds: 0 }));
    return worker;
  }

  /** Counts one round, and returns those that have been silent for too many. */
  silent(): FleetWorker[] {
    return [...this.values()].filter((worker) => (worker.silentRounds += 1) > MAX_SILENT_ROUNDS);
  }

  changeOrders(): void {
    for (const worker of this.values()) worker.changeOrders();
  }

  /** What the workers lack, where each that will stay has said that it cannot serve the lane. */
  refusalOf(lane: Lane): string | null {
    const staying = [...this.values()].filter(({ report }) => report.state !== "draining");
    const lacks = staying.map(({ report }) => report.lacks[lane.id]);
    if (lacks.length === 0 || !lacks.every(Boolean)) return null;
    const distinct = [...new Set(lacks)].slice(0, 5).join("\n");
    return lacks.length === 1
      ? distinct
      : `None of the ${lacks.length} workers can take this run.\n${distinct}`;
  }

  /** Why the lane's jobs cannot go, whatever slots come free. */
  obstacleTo(lane: Lane): string | null {
    if (this.size === 0) return "No worker is connected to the farm. Start one: evalfarm worker --help";
    const mayServe = ({ isReady, report }: FleetWorker): boolean => isReady && !report.lacks[lane.id];
    if ([...this.values()].some(mayServe)) return null;
    return (
      this.refusalOf(lane) ??
      "Each worker that could take it is draining, has lost its engine, or gets no jobs through Redis."
    );
  }
}
