import {
  HEARTBEAT_INTERVAL_MS,
  type Job,
  type JobRequirements,
  type JobResult,
  type QueueDemand,
} from "@evalfarm/protocol";
import type { JobQueue } from "@evalfarm/queue";
import { groupBy } from "@evalfarm/util";
import type { Logger } from "pino";
import type { WorkKey } from "../reuse/work-key.ts";
import {
  type Bundle,
  BundleSizer,
  bundlePrefixOf,
  idsOf,
  isUrgent,
  mayShareBundle,
  newJobOf,
} from "./bundles.ts";
import type { Fleet } from "./fleet.ts";

/** A job is taken for lost once this many checks in a row, a heartbeat apart, find it neither in Redis nor at a worker. */
const MAX_ABSENCES = 3;

/** A job whose result a workflow is waiting for. */
export interface PendingJob {
  id: string;
  ticket: string;
  job: Job;
  work: WorkKey | null | undefined;
  queue: RunQueue;
  queuedAt: number;
  absences: number;
  /** Resolves when Redis has been given the job. */
  added: Promise<void> | null;
  /** Set if it was admitted together with others. A worker may put it back on its own. */
  bundle: Bundle<PendingJob> | null;
  /** Set if the run halted while the job was admitted. It is then not admitted again. */
  halt: Error | null;
  resolve(result: JobResult): void;
  reject(reason: unknown): void;
}

interface RunQueueOptions {
  run: string;
  user: string;
  name: string;
  requirements: JobRequirements;
  jobs: JobQueue;
  logger: Logger;
  /** Gets each job that has left Redis without a result. */
  onEvicted(pending: PendingJob): void;
}

/** One run's pending jobs for one shared queue: a window of them admitted to Redis, and the rest waiting here. */
export class RunQueue {
  readonly run: string;
  readonly user: string;
  readonly queue: string;
  readonly spec_version: number;
  readonly resource: QueueDemand["resource"];
  readonly sizer = new BundleSizer();
  readonly admitted = new Set<PendingJob>();
  /** When it last admitted a job, by `performance.now()`. */
  admittedAt = 0;
  readonly #options: RunQueueOptions;
  readonly #urgent = new Set<PendingJob>();
  readonly #normal = new Set<PendingJob>();
  readonly #withdrawing = new Set<PendingJob>();

  constructor(options: RunQueueOptions) {
    const { isPreparing, sandbox, spec_version } = options.requirements;
    this.#options = options;
    this.run = options.run;
    this.user = options.user;
    this.queue = options.name;
    this.spec_version = spec_version;
    this.resource = isPreparing ? null : sandbox.none ? "calls" : "slots";
  }

  get jobs(): number {
    return this.admitted.size + this.#urgent.size + this.#normal.size;
  }

  get backlog(): PendingJob[] {
    return [...this.#urgent, ...this.#normal];
  }

  add(pending: PendingJob, isRetry = false): void {
    (isRetry || isUrgent(pending.job) ? this.#urgent : this.#normal).add(pending);
  }

  delete(pending: PendingJob): void {
    for (const jobs of [this.admitted, this.#normal, this.#urgent]) if (jobs.delete(pending)) return;
  }

  /** BullMQ would not see that an earlier leader's bundles hold the jobs that this one adds. */
  async removeEarlierBundles(): Promise<void> {
    await this.#options.jobs.removeWaiting(bundlePrefixOf(this.run)).catch((err: unknown) => this.#warn(err));
  }

  /** Admits jobs until `window` of them are. */
  admit(window: number, fleet: Fleet, bundleSize = 1): void {
    const groups: PendingJob[][] = [];
    let open: PendingJob[] | undefined;
    for (const waiting of [this.#urgent, this.#normal]) {
      for (const pending of waiting) {
        if (this.admitted.size >= window) break;
        waiting.delete(pending);
        this.admitted.add(pending);
        Object.assign(pending, { absences: 0, bundle: null });
        // A worker may have it from before a takeover, even if Redis has not.
        if (fleet.jobs.has(pending.id)) continue;
        const goesAlone = bundleSize === 1 || waiting === this.#urgent || !mayShareBundle(pending.job);
        if (goesAlone) groups.push([pending]);
        else if (open && open.length < bundleSize) open.push(pending);
        else groups.push((open = [pending]));
      }
    }
    if (groups.length === 0) return;
    this.admittedAt = performance.now();
    const added = this.#options.jobs.add(groups.map(newJobOf)).catch((err: unknown) => this.#warn(err));
    for (const pending of groups.flat()) pending.added = added;
  }

  /** Takes back the newest jobs that no worker has, until at most `window` are admitted. */
  shrink(window: number, fleet: Fleet): void {
    const excess = this.admitted.size - this.#withdrawing.size - window;
    if (excess <= 0) return;
    const waiting = [...this.admitted].filter(
      (job) => !fleet.jobs.has(job.id) && !this.#withdrawing.has(job),
    );
    for (const pending of waiting.slice(-excess)) this.withdraw(pending);
  }

  /** Takes a job out of Redis, and with it the rest of its bundle, unless a worker has it. */
  withdraw(pending: PendingJob): void {
    const { bundle } = pending;
    const members = (bundle?.members ?? [pending]).filter(
      (each) => each.bundle === bundle && this.admitted.has(each) && !this.#withdrawing.has(each),
    );
    if (members.length > 0) void this.#remove(members, bundle?.id);
  }

  /** Finds the admitted jobs that Redis has lost, or that ended without a word to this coordinator. */
  async reconcile(fleet: Fleet): Promise<void> {
    const unheld = [...this.admitted].filter(({ id }) => !fleet.jobs.has(id));
    if (unheld.length === 0) return;
    const found = await this.#options.jobs.has(unheld.map(idsOf)).catch((err: unknown) => this.#warn(err));
    for (const [index, pending] of unheld.entries()) {
      pending.absences = found?.[index] === false ? pending.absences + 1 : 0;
      if (pending.absences >= MAX_ABSENCES) this.#evict(pending);
    }
  }

  /** Whether over twice the workers' capacity is pending, so that prefetching leaves no worker idle. */
  hasBacklog(fleet: Fleet): boolean {
    const capacity = fleet.capacityFor(this.queue);
    return capacity > 0 && this.jobs > 2 * capacity;
  }

  demand(fleet: Fleet, isContended: boolean): QueueDemand {
    const { queue, spec_version, resource } = this;
    const waiting: Record<string, number> = {};
    const held = { started: 0, prefetched: 0 };
    for (const { id, job } of [...this.admitted, ...this.backlog]) {
      const stage = fleet.jobs.get(id);
      if (stage) held[stage] += 1;
      else waiting[job.kind] = (waiting[job.kind] ?? 0) + 1;
    }
    const running = held.started + held.prefetched;
    const workers = fleet.serving(queue);
    const hasRoom = workers.some(({ offers }) => offers[queue]?.has_room);
    // With nothing running, its job waits in line at a worker, or small jobs would fill each gap before a large one fits.
    const isStuck = this.admitted.size > 0 && performance.now() - this.admittedAt > HEARTBEAT_INTERVAL_MS;
    const isStarving = isStuck && held.started === 0 && workers.length > 0 && !hasRoom;
    const takes = isStarving || (!isContended && this.hasBacklog(fleet));
    const prefetch = takes ? "take" : isContended || hasRoom ? "return" : "keep";
    const { requirements } = this.#options;
    return {
      queue,
      requirements,
      spec_version,
      resource,
      waiting,
      running,
      workers: workers.length,
      prefetch,
    };
  }

  /** @param isUnused whether no other run has the queue, whose keys can then go. */
  async close(isUnused: boolean): Promise<void> {
    const { jobs } = this.#options;
    await Promise.all([isUnused && jobs.tidy(), jobs.close()]).catch((err: unknown) => this.#warn(err));
  }

  async #remove(members: readonly PendingJob[], bundleId: string | undefined): Promise<void> {
    const { jobs } = this.#options;
    for (const pending of members) this.#withdrawing.add(pending);
    try {
      // A member that a worker gave back is in Redis under its own id.
      const isAlone = bundleId ? await jobs.has(members.map(({ id }) => [id])) : [];
      const alone = new Set(members.filter((_, index) => isAlone[index]));
      const byId = groupBy(members, (pending) => (bundleId && !alone.has(pending) ? bundleId : pending.id));
      await Promise.all(
        [...byId].map(async ([id, removed]) => {
          if (await jobs.remove(id)) for (const pending of removed) this.#evict(pending);
        }),
      );
    } catch (error) {
      this.#warn(error);
    }
    for (const pending of members) this.#withdrawing.delete(pending);
  }

  #evict(pending: PendingJob): void {
    if (this.admitted.delete(pending)) this.#options.onEvicted(pending);
  }

  /** Only logs, since `reconcile` repairs the queue. */
  #warn(err: unknown): undefined {
    this.#options.logger.warn({ err, run: this.run }, "could not update a queue");
  }
}
