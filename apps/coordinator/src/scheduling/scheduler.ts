import { setTimeout as sleep } from "node:timers/promises";
import { type Delivery, type Held, type Job, type JobResult, type Needs, jobIdOf } from "@evalfarm/protocol";
import { groupBy } from "@evalfarm/util";
import type { FarmLoad } from "../metrics.ts";
import type { ResultTable } from "../store/results.ts";
import { Dispatcher, type DispatcherParts, type Setback } from "./dispatcher.ts";
import type { Assignment } from "./fleet.ts";
import { Lane, type Work } from "./lane.ts";

const FIRST_BACKOFF_MS = 500;
/** A job that takes down each worker that it meets must not do so for ever. */
const MAX_LOSSES = 20;
const KILL_PATIENCE_MS = 3000;

export interface SchedulerParts extends DispatcherParts {
  results: Pick<ResultTable, "find" | "accept">;
}

function countBy<Item>(items: readonly Item[], nameOf: (item: Item) => string): Record<string, number> {
  return Object.fromEntries([...groupBy(items, nameOf)].map(([name, alike]) => [name, alike.length]));
}

/**
 * Turns a job into its one accepted result. Work that the store already has is not run again,
 * so a workflow goes on after any stop by simply starting over.
 */
export class Scheduler {
  readonly dispatcher: Dispatcher;
  readonly #parts: SchedulerParts;
  readonly #pending = new Map<string, Work>();
  readonly #runs = new Map<string, { user: string; lanes: Lane[] }>();

  constructor(parts: SchedulerParts) {
    this.#parts = parts;
    this.dispatcher = new Dispatcher(
      {
        lanes: () => this.#lanes(),
        hasRivals: () => this.#runs.size > 1,
        reclaim: (held) => this.#reclaim(held),
        setBack: (assignment, cause) => this.#setBack(assignment, cause),
      },
      parts,
    );
  }

  get load(): FarmLoad {
    const { fleet, assignments } = this.dispatcher;
    const reports = [...fleet.values()].map(({ report, state }) => ({ ...report, state }));
    const waitingIn = (lanes: readonly Lane[]): Work[] => lanes.flatMap((lane) => lane.waiting);
    return {
      waiting: countBy(waitingIn(this.#lanes()), ({ job }) => job.kind),
      workers: countBy(reports, ({ state }) => state),
      running: assignments.size,
      unplaceable: waitingIn(this.#lanes().filter((lane) => fleet.obstacleTo(lane))).length,
      slots: reports.reduce((sum, { state, capacity }) => sum + (state === "ready" ? capacity.slots : 0), 0),
      runs: this.#runs.size,
      hasRedis: this.#parts.queue.connected,
    };
  }

  enrol(run: string, user: string): void {
    this.#runs.set(run, { user, lanes: [] });
    this.dispatcher.fleet.changeOrders();
  }

  /** Workers hear of it at once, and each finds out whether it can serve it. */
  openLane(run: string, needs: Needs): Lane {
    const enrolled = this.#runs.get(run);
    if (!enrolled) throw new Error(`The run ${run} has been withdrawn`);
    const lane = new Lane(run, enrolled.user, needs);
    enrolled.lanes.push(lane);
    this.dispatcher.fleet.changeOrders();
    return lane;
  }

  execute(job: Job, lane: Lane): Promise<JobResult> {
    const stored = this.#parts.results.find(job.kind, job.key);
    if (stored) return Promise.resolve(stored);
    return new Promise((resolve, reject) => {
      const id = jobIdOf(job);
      const ending =
        <Value>(settle: (value: Value) => void) =>
        (value: Value): void => {
          this.#pending.delete(id);
          lane.remove(work);
          settle(value);
        };
      const work: Work = {
        id,
        job,
        lane,
        queuedAt: 0,
        faults: 0,
        losses: 0,
        resolve: ending(resolve),
        reject: ending(reject),
      };
      this.#pending.set(id, work);
      if (!this.dispatcher.assignments.ofJob(id)) this.#enqueue(work);
    });
  }

  /** Stores results whether or not anything waits for them: a run may be between a stop and a resume. */
  accept(deliveries: readonly Delivery[]): boolean[] {
    this.dispatcher.dispatchSoon();
    const wanted = deliveries.flatMap((delivery) => {
      const id = jobIdOf(delivery);
      return this.#release(id, delivery) ? { delivery, work: this.#pending.get(id) } : [];
    });
    // What stops a run says nothing of the job that met it.
    const isHalt = ({ result }: Delivery): boolean => result.kind === "error" && result.halts;
    const kept = wanted.flatMap(({ delivery }) => (isHalt(delivery) ? [] : delivery));
    try {
      const isNew = this.#parts.results.accept(kept);
      const accepted = new Set(kept.filter((_, index) => isNew[index]));
      for (const { delivery, work } of wanted) {
        if (isHalt(delivery)) accepted.add(delivery);
        work?.lane.pace.learn(delivery.execution);
        work?.resolve(delivery.result);
      }
      return deliveries.map((delivery) => accepted.has(delivery));
    } catch (error) {
      // With a store that cannot be written, running the jobs again would only spend more.
      for (const { work } of wanted) work?.reject(error);
      throw error;
    }
  }

  /** Rejects all who wait for the run's jobs, and has its sandboxes killed. */
  withdraw(run: string, reason: unknown): void {
    const { assignments, fleet } = this.dispatcher;
    if (!this.#runs.delete(run)) return;
    for (const work of this.#pending.values()) if (work.lane.run === run) work.reject(reason);
    for (const assignment of assignments.ofRun(run)) assignments.cancel(assignment);
    fleet.changeOrders();
  }

  /** Rejects only for the jobs that no worker has been given. */
  withdrawWaiting(run: string, reason: unknown): void {
    for (const work of this.#pending.values()) {
      if (work.lane.run === run && !this.dispatcher.assignments.ofJob(work.id)) work.reject(reason);
    }
  }

  /** Resolves when a withdrawn run's sandboxes are gone, or their workers have had time enough. */
  async killed(run: string): Promise<void> {
    const { assignments } = this.dispatcher;
    const deadline = performance.now() + KILL_PATIENCE_MS;
    while (assignments.ofRun(run).length > 0 && performance.now() < deadline) await sleep(20);
    assignments.shares.forgetIfIdle(run);
  }

  /** Why the run's waiting jobs cannot go, if they cannot. */
  obstacleTo(run: string): string | null {
    const { fleet, isInGrace } = this.dispatcher;
    const waiting = this.#runs.get(run)?.lanes.find((lane) => lane.first);
    if (!waiting || isInGrace) return null;
    return this.#parts.queue.connected ? fleet.obstacleTo(waiting) : "The coordinator cannot reach Redis.";
  }

  #lanes(): Lane[] {
    return [...this.#runs.values()].flatMap(({ lanes }) => lanes);
  }

  /** Frees the room of the try that a delivery ends. Returns whether its result counts. */
  #release(jobId: string, { result, execution }: Delivery): boolean {
    const { assignments } = this.dispatcher;
    const own = assignments.ofTicket(execution.id);
    if (own) assignments.remove(own);
    own?.worker.noteArrival();

    const rival = assignments.ofJob(jobId);
    const hasFailed = result.kind === "error" || ("failure" in result && result.failure !== null);
    // A worker that was paused sees timeouts that are its own doing.
    if (hasFailed && (rival || own?.isCancelled)) return false;
    if (rival) assignments.cancel(rival);
    return true;
  }

  #enqueue(work: Work): void {
    work.lane.add(work);
    this.dispatcher.dispatchSoon();
  }

  #reclaim(held: Held): string | undefined {
    if (this.#parts.results.find(held.kind, held.key)) return undefined;
    const work = this.#pending.get(jobIdOf(held));
    work?.lane.remove(work);
    return this.#runs.get(held.key.run)?.user;
  }

  #setBack({ jobId, worker, hasArrived }: Assignment, cause: Setback): void {
    const work = this.#pending.get(jobId);
    if (!work) return;
    this.#parts.metrics.retries.inc({ cause });
    work.failedOn = worker.id;
    if (cause === "lost" && hasArrived) work.losses += 1;
    if (cause === "fault") {
      const waitMs = FIRST_BACKOFF_MS * 2 ** work.faults * (0.5 + Math.random() / 2);
      work.faults += 1;
      work.backoff = setTimeout(() => this.#enqueue(work), waitMs);
    } else if (work.losses < MAX_LOSSES) {
      this.#enqueue(work);
    } else {
      const message = `a worker was lost with it ${MAX_LOSSES} times`;
      work.resolve({ kind: "error", message, halts: false, log: null });
    }
  }
}
