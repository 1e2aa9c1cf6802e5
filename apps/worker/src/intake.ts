import { setTimeout as sleep } from "node:timers/promises";
import {
  type JobRequirements,
  type LedRun,
  type QueueDemand,
  type QueueOffer,
  jobRequirementsSchema,
} from "@evalfarm/protocol";
import { Consumer, type JobOutcome, type PulledJob, type Redis } from "@evalfarm/queue";
import { groupBy } from "@evalfarm/util";
import type { Logger } from "pino";
import type { CapabilityChecks } from "./capabilities.ts";
import { type Permit, type ResourcePool, type Resources, resourcesFor } from "./resource-pool.ts";
import { SlotEstimator } from "./slot-estimator.ts";

const MAX_PARALLEL_PULLS = 64;

/** A pulled job's place at this worker. */
export interface JobPlacement {
  queue: string;
  permit: Permit;
  /** Aborting it also ends the wait for the permit. */
  controller: AbortController;
  estimator: SlotEstimator | undefined;
  /** Whether so many of the queue's jobs wait that none is held up if this one's result comes a little late. */
  hasBacklog(): boolean;
  /** Frees the permit. */
  release(): void;
  /** Frees the permit if it is still held, and gives the job up. */
  settle(outcome: JobOutcome): void;
}

/** A queue that this worker can serve. */
interface Source {
  name: string;
  consumer: Consumer;
  requirements: JobRequirements;
  resource: QueueDemand["resource"];
  /** Empty once no run uses the queue. */
  estimators: Map<string, SlotEstimator>;
  hasBacklog: boolean;
  /** Each pull holds a permit from its start, so that no job is taken without room for it. */
  permits: Set<Permit>;
  /** Pulls, and the jobs that are not yet settled. They keep the consumer open, which renews their locks. */
  users: number;
  pulling: number;
  /** How many pulls may be in flight. It grows with each that finds a job, and is 0 while the queue is empty. */
  maxPulling: number;
  isWaiting: boolean;
  pulledAt: number;
}

interface IntakeOptions {
  redis: Redis;
  pool: ResourcePool;
  checks: CapabilityChecks;
  /** The maximum concurrency, which is reached when jobs mostly wait on a model. */
  maxJobs: number;
  logger: Logger;
  isReady(): boolean;
  onJob(job: PulledJob, placement: JobPlacement): void;
}

/** Pulls jobs from the queues that this worker can serve, for as long as its one pool of resources has room. */
export class Intake {
  readonly #options: IntakeOptions;
  readonly #sources = new Map<string, Source>();

  constructor(options: IntakeOptions) {
    this.#options = options;
  }

  /** Follows the queues that these runs use. Returns whether one is no longer used. */
  update(runs: readonly LedRun[]): boolean {
    const { checks } = this.#options;
    const all = runs.flatMap(({ id, queues }) => queues.map((demand) => ({ run: id, ...demand })));
    const demands = groupBy(all, ({ queue }) => queue);
    const hasDropped = checks.setQueues(
      new Map([...demands].map(([name, [{ requirements }]]) => [name, requirements])),
    );
    for (const [name, [demand]] of demands) if (checks.passes(name)) this.#open(demand);
    for (const source of this.#sources.values()) {
      const ofQueue = demands.get(source.name) ?? [];
      source.estimators = new Map(
        ofQueue.map(({ run }) => [run, source.estimators.get(run) ?? new SlotEstimator()]),
      );
      source.hasBacklog = ofQueue.some(({ prefetch }) => prefetch === "take");
      this.#closeIfUnused(source);
    }
    this.fill();
    return hasDropped;
  }

  offers(): Record<string, QueueOffer> {
    const { checks, pool } = this.#options;
    const offers = checks.results().map(([name, missing]) => {
      const source = this.#sources.get(name);
      const reserve = source && missing === null && this.#reserveFor(source);
      const room = reserve
        ? { capacity: pool.capacityFor(reserve), has_room: pool.hasRoomFor(reserve) }
        : undefined;
      return [name, { missing, capacity: 0, has_room: false, ...room }] as const;
    });
    return Object.fromEntries(offers);
  }

  /** Gives the free room to the queues that have the fewest jobs here, in turn. */
  fill(): void {
    if (!this.#options.isReady()) return;
    for (;;) {
      let next: Source | undefined;
      for (const source of this.#sources.values()) {
        if (!this.#wantsFrom(source)) continue;
        if (source.maxPulling === 0) void this.#wait(source);
        if (source.pulling >= source.maxPulling) continue;
        if (!next || (source.permits.size - next.permits.size || source.pulledAt - next.pulledAt) < 0) {
          next = source;
        }
      }
      if (!next) return;
      void this.#pull(next);
    }
  }

  /** Resolves when Redis has the outcome of every job. */
  async settled(): Promise<void> {
    const sources = [...this.#sources.values()];
    while (sources.some(({ users }) => users > 0) && this.#options.redis.status === "ready") await sleep(5);
    await Promise.all(sources.map(({ consumer }) => consumer.settleUnpulled("returned")));
  }

  async close(): Promise<void> {
    // Forced, since with Redis gone a graceful close would wait for it to return.
    await Promise.all([...this.#sources.values()].map(({ consumer }) => consumer.close(true)));
  }

  #open({ queue: name, requirements, resource }: QueueDemand): void {
    if (this.#sources.has(name)) return;
    this.#sources.set(name, {
      name,
      consumer: new Consumer(this.#options.redis, name, this.#options.logger),
      requirements: jobRequirementsSchema.parse(requirements),
      resource,
      estimators: new Map(),
      hasBacklog: false,
      permits: new Set(),
      users: 0,
      pulling: 0,
      maxPulling: 1,
      isWaiting: false,
      pulledAt: 0,
    });
  }

  #closeIfUnused({ name, consumer, estimators, users }: Source): void {
    if (estimators.size > 0) return;
    // No worker would take them from the queue again.
    const dropped = consumer.settleUnpulled("done");
    if (users > 0) return;
    this.#sources.delete(name);
    void dropped.then(() => consumer.close(true));
  }

  /** The next job may be of any of the queue's runs, so this takes the largest of their estimates. */
  #reserveFor({ requirements, estimators }: Source): Resources {
    const { pool, maxJobs } = this.#options;
    let slots = estimators.size === 0 ? 1 : 0;
    for (const each of estimators.values()) {
      slots = Math.max(slots, each.slotsPerJob(pool.capacity.slots / maxJobs));
    }
    return resourcesFor(requirements, pool.capacity, slots);
  }

  #wantsFrom(source: Source): boolean {
    const { pool, checks } = this.#options;
    if (!checks.passes(source.name)) return false;
    const reserve = this.#reserveFor(source);
    // Only a sandbox can be made ahead of time.
    const mayPrefetch = source.hasBacklog && source.resource === "slots";
    return pool.hasRoomFor(reserve) || (mayPrefetch && pool.waiting < pool.capacityFor(reserve) / 2);
  }

  async #wait(source: Source): Promise<void> {
    if (source.isWaiting || source.pulling > 0) return;
    source.isWaiting = true;
    await source.consumer.wait();
    Object.assign(source, { isWaiting: false, maxPulling: 1 });
    this.fill();
  }

  async #pull(source: Source): Promise<void> {
    const { pool } = this.#options;
    const controller = new AbortController();
    const permit = pool.acquire(this.#reserveFor(source), controller.signal);
    const release = (): void => {
      if (!source.permits.delete(permit)) return;
      pool.release(permit);
      this.fill();
    };
    const leave = (): void => {
      release();
      source.users -= 1;
      this.#closeIfUnused(source);
    };
    source.permits.add(permit);
    source.users += 1;
    source.pulling += 1;
    source.pulledAt = performance.now();
    const job = await source.consumer.pull();
    source.pulling -= 1;
    source.maxPulling = job ? Math.min(MAX_PARALLEL_PULLS, source.maxPulling + 1) : 0;
    if (!job) return leave();
    // The time that the pull took is not the job's.
    permit.grantedAt &&= performance.now();
    const estimator = source.estimators.get(job.job.key.run);
    const hasBacklog = (): boolean => source.hasBacklog;
    const settle = (outcome: JobOutcome): void => {
      // Before the permit is freed, so that a job that is returned is back in its place for the next pull.
      void job.settle(outcome).then(leave);
      release();
    };
    this.#options.onJob(job, {
      queue: source.name,
      permit,
      controller,
      estimator,
      hasBacklog,
      release,
      settle,
    });
    this.fill();
  }
}
