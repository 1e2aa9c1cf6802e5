import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { WorkerClient } from "@evalfarm/client";
import { Gateway, type NetworkPolicy, type Upstreams } from "@evalfarm/gateway";
import {
  type DispatchedJob,
  type Heartbeat,
  type Job,
  type LeasedJob,
  type Ledger,
  NO_RESOURCES,
  type Resources,
  type ReturnedJob,
  SPEC_VERSION,
  type WorkerOrders,
  jobIdOf,
  upstreamsOfJob,
} from "@evalfarm/protocol";
import { type Consumer, consumeJobs } from "@evalfarm/queue";
import { UserError, messageOf } from "@evalfarm/util";
import type { Logger } from "pino";
import { AgentStore } from "./agent-store.ts";
import { BlobCache } from "./blob-cache.ts";
import {
  type AnyCapabilities,
  CapabilityChecks,
  VERSION_MISMATCH,
  missingCapability,
} from "./capabilities.ts";
import { CoordinatorLink } from "./coordinator-link.ts";
import { ImageCache } from "./image-cache.ts";
import { MachineHealth } from "./machine-health.ts";
import { WorkerMetrics } from "./metrics.ts";
import { type Outbox, createOutbox } from "./outbox.ts";
import { type Permit, ResourcePool } from "./resource-pool.ts";
import { tryJob } from "./try-job.ts";

/** How long a shutdown waits for its interrupted calls to reach the ledger, and then for its last heartbeat. */
const SHUTDOWN_GRACE_MS = 3000;

/** The caller closes `sandbox`. */
export interface WorkerOptions extends Pick<AnyCapabilities, "sandbox" | "policy" | "capacity"> {
  farm: { address: string; token: string };
  /** The coordinator's ledger, if it runs in this process. Otherwise the worker reaches it through the API. */
  ledger?: Ledger;
  redis: string;
  upstreams: Upstreams;
  /** Default: the public registries, and no other host. */
  network?: NetworkPolicy;
  /** The maximum concurrency, which is reached when jobs mostly wait on a model. */
  maxJobs: number;
  /** The folder and size limit of the blob cache. */
  cache: { folder: string; bytes: number };
  /** The size of the images that the worker fetched, above which it evicts some. Default: it evicts none. */
  imageCacheBytes?: number | undefined;
  /** A shared farm's worker waits out an outage. A private farm's reports it to the user. */
  isShared: boolean;
  logger: Logger;
}

interface RunningJob {
  leased: LeasedJob;
  controller: AbortController;
  permit: Permit;
  done?: Promise<void>;
}

/** Runs the jobs that the coordinator sends it, and reports its jobs and capabilities in heartbeats. */
export class Worker {
  readonly metrics = new WorkerMetrics();
  readonly #id = randomUUID();
  readonly #name = `${hostname()}:${process.pid}`;
  readonly #options: WorkerOptions;
  readonly #client: WorkerClient;
  readonly #capabilities: AnyCapabilities;
  readonly #cache: BlobCache;
  readonly #checks: CapabilityChecks;
  readonly #health: MachineHealth | null;
  readonly #link: CoordinatorLink;
  readonly #pool: ResourcePool;
  readonly #deliver: Outbox;
  readonly #byExecution = new Map<string, RunningJob>();
  /** The latest try of each job. */
  readonly #byJob = new Map<string, RunningJob>();
  readonly #returned = new Set<ReturnedJob>();
  #orders: WorkerOrders | undefined;
  #consumer: Consumer | undefined;
  #shutdown: "draining" | "gone" | undefined;

  private constructor(options: WorkerOptions) {
    const { farm, ledger, sandbox, policy, upstreams, capacity, cache, isShared, logger } = options;
    this.#options = options;
    // A finished attempt may have cost money, so its delivery is retried for as long as the coordinator is down.
    this.#client = new WorkerClient({ ...farm, retryForMs: isShared ? Infinity : 0 });
    this.#deliver = createOutbox(this.#client);
    this.#pool = new ResourcePool(capacity);
    this.#cache = new BlobCache(cache.folder, cache.bytes);
    this.#capabilities = {
      sandbox,
      policy,
      capacity,
      gateway: new Gateway(upstreams, ledger ?? this.#client, options.network),
      images: new ImageCache(sandbox?.imageStore, options.imageCacheBytes, logger),
      agents: new AgentStore(cache.folder),
      blobsOf: (run) => this.#client.blobsOf(run),
      scratchFolder: isShared ? cache.folder : null,
    };
    this.#checks = new CapabilityChecks(this.#capabilities, () => this.#link.heartbeatSoon());
    this.#health =
      isShared && sandbox ? new MachineHealth(sandbox, (problem) => this.#onHealthChange(problem)) : null;
    this.#link = new CoordinatorLink({
      client: this.#client,
      workerId: this.#id,
      logger,
      heartbeat: () => this.#heartbeat(),
      onAcknowledged: ({ returns }) => returns.forEach((job) => this.#returned.delete(job)),
      onOrders: (orders) => this.#onOrders(orders),
    });
  }

  /** The worker gets no jobs until it has joined. */
  static async start(options: WorkerOptions): Promise<Worker> {
    const worker = new Worker(options);
    try {
      worker.#consumer = await consumeJobs(options.redis, worker.#id, options.logger, (job) =>
        worker.#onJob(job),
      );
      return worker;
    } catch (error) {
      await worker.close();
      throw error;
    }
  }

  /** Resolves once the coordinator has accepted this worker. On a shared farm, waits for the coordinator to start. */
  join(): Promise<void> {
    return this.#link.open(this.#options.isShared);
  }

  /** Aborted once the coordinator rejects this worker, as when its token is revoked. */
  get refused(): AbortSignal {
    return this.#link.refused;
  }

  get reserved(): Resources {
    return this.#pool.reserved.total;
  }

  /** "ready", or why not. */
  get readiness(): string {
    return (
      this.#shutdown ?? this.#problem ?? (this.#link.isUp ? "ready" : "the coordinator is not reachable")
    );
  }

  get #problem(): string | null {
    return this.#health?.problem ?? (this.#consumer?.connected ? null : "Redis is not reachable");
  }

  /** Takes no more jobs, and resolves when the results of the running ones are delivered. */
  async drain(): Promise<void> {
    this.#shutdown ??= "draining";
    this.#returnPrefetched();
    this.#link.heartbeatSoon();
    await Promise.all([...this.#byExecution.values()].flatMap(({ done }) => done ?? []));
  }

  /** Kills the running sandboxes and returns their jobs. */
  async close(): Promise<void> {
    const drained = this.drain();
    for (const { controller } of this.#byExecution.values()) controller.abort();
    await Promise.race([drained, sleep(SHUTDOWN_GRACE_MS, null, { ref: false })]);
    this.#shutdown = "gone";
    this.#health?.close();
    const left = this.#link.close();
    await Promise.race([left, sleep(SHUTDOWN_GRACE_MS, null, { ref: false })]);
    const { gateway, images } = this.#capabilities;
    await images.settled();
    await Promise.all([drained, left, this.#consumer?.close(), gateway.close(), this.#client.close()]);
  }

  #heartbeat(): Heartbeat {
    const { sandbox, capacity, maxJobs } = this.#options;
    return {
      name: this.#name,
      driver: sandbox?.driver ?? null,
      spec_version: SPEC_VERSION,
      state: this.#shutdown ?? (this.#problem ? "unready" : "ready"),
      capacity,
      most_jobs: maxJobs,
      ahead: Math.ceil(capacity.slots / 2),
      holding: [...this.#byExecution.values()].map(({ leased }) => leased),
      returns: [...this.#returned],
      lacks: this.#checks.results(),
    };
  }

  #returnPrefetched(): void {
    for (const job of this.#byExecution.values()) if (job.permit.grantedAt === null) job.controller.abort();
  }

  #onOrders(orders: WorkerOrders): void {
    this.#orders = orders;
    if (!orders.may_prepare) this.#returnPrefetched();
    for (const execution of orders.cancel) this.#byExecution.get(execution)?.controller.abort();
    this.#checks.setQueues(orders.lanes);
  }

  #onHealthChange(problem: string | null): void {
    if (problem) this.#options.logger.warn({ reason: problem }, "taking no jobs");
    else this.#options.logger.info("taking jobs again");
    // The problem may have caused capability checks to fail.
    if (!problem) this.#checks.invalidate();
    this.#link.heartbeatSoon();
  }

  #onJob(dispatched: DispatchedJob): void {
    const { id, reserve, job } = dispatched;
    if (this.#byExecution.has(id)) return;
    const [jobId, { kind, key }] = [jobIdOf(job), job];
    // Redis may still deliver a try that the coordinator gave up on, along with the one that replaced it.
    const other = this.#byJob.get(jobId);
    const isDuplicate =
      other && this.#byExecution.has(other.leased.ticket) && !other.controller.signal.aborted;
    const hasRoom = this.#orders?.may_prepare || this.#pool.hasRoomFor(reserve);
    if (isDuplicate || !hasRoom || this.#shutdown || this.#orders?.cancel.includes(id)) {
      return this.#returnJob(dispatched, "returned");
    }
    const controller = new AbortController();
    const permit = this.#pool.acquire(reserve, controller.signal);
    const running: RunningJob = { leased: { ticket: id, kind, key, reserve }, controller, permit };
    this.#byExecution.set(id, running);
    this.#byJob.set(jobId, running);
    running.done = this.#run(dispatched, running)
      .catch((error: unknown) => {
        this.#options.logger.warn({ kind, ...key, reason: messageOf(error) }, "could not deliver a result");
        this.#returnJob(dispatched, "returned");
      })
      .finally(() => {
        this.#byExecution.delete(id);
        if (this.#byJob.get(jobId) === running) this.#byJob.delete(jobId);
      });
  }

  async #run(
    dispatched: DispatchedJob,
    { leased, permit, controller: { signal } }: RunningJob,
  ): Promise<void> {
    const { ticket: id, kind, key } = leased;
    const { logger } = this.#options;
    const blobs = this.#cache.of(this.#client.blobsOf(key.run));
    const waits = { model_ms: 0, limiter_ms: 0 };
    const context = {
      blobs,
      metrics: this.metrics,
      execution: id,
      signal,
      permit,
      waits,
      ...this.#capabilities,
    };
    const result = await tryJob(dispatched, context, (error) =>
      this.#isWorkerFault(error, dispatched),
    ).finally(() => this.#pool.release(permit));
    // The coordinator may refill the slot before it has acknowledged the result.
    leased.reserve = NO_RESOURCES;
    if ("message" in result && !signal.aborted) {
      const event = result.kind === "error" ? "job ended in error" : "job failed";
      logger.warn({ kind, ...key, reason: result.message }, event);
    }
    if (result.kind === "fault" || result.kind === "returned") {
      return this.#returnJob(dispatched, result.kind, result.kind === "returned" ? result.lacks : undefined);
    }

    const duration_ms = permit.grantedAt === null ? 0 : Math.round(performance.now() - permit.grantedAt);
    const execution = { id, duration_ms, ...waits };
    // Only a job that was parsed has a result other than an error.
    const names = result.kind === "error" ? [] : upstreamsOfJob(dispatched.job as Job);
    const upstreams = this.#capabilities.gateway.setupOf(names);
    const accepted = await this.#deliver({ kind, key, worker: this.#name, execution, result, upstreams });
    this.metrics.jobs.inc({ kind, outcome: result.kind === "error" ? "fault" : "finished" });
    logger.debug({ kind, ...key, accepted }, "result delivered");
  }

  /** Whether the machine is unhealthy, or has lost a capability since it was checked. */
  async #isWorkerFault(error: unknown, { job }: DispatchedJob): Promise<boolean> {
    if (!this.#health) return false;
    if (await this.#health.isCauseOf(error)) return true;
    if (!(error instanceof UserError)) return false;
    const missing = await missingCapability({ ...job, run: job.key.run }, this.#capabilities);
    // `prepare` and `ask` jobs have no timeout, so they do not parse as requirements.
    if (missing === null || missing === VERSION_MISMATCH) return false;
    this.#checks.invalidate();
    return true;
  }

  #returnJob({ id, job }: DispatchedJob, cause: ReturnedJob["cause"], lacks?: string): void {
    this.metrics.jobs.inc({ kind: job.kind, outcome: cause });
    this.#byExecution.delete(id);
    this.#returned.add({ ticket: id, cause, lacks });
    this.#link.heartbeatSoon();
  }
}
