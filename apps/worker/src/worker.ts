import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { WorkerClient } from "@evalfarm/client";
import { Gateway, type NetworkPolicy, type Upstreams } from "@evalfarm/gateway";
import {
  type CheckIn,
  FLEET_PROTOCOL,
  type Job,
  type Ledger,
  type Reservation,
  type RetryCause,
  SPEC_VERSION,
  type TicketedJob,
  type WorkerHeartbeat,
  errorResult,
  runStatusFor,
  upstreamsOfJob,
} from "@evalfarm/protocol";
import {
  type JobOutcome,
  LOCK_MS,
  MAX_LOSSES,
  Presence,
  type PulledJob,
  type Redis,
  connectRedis,
  disconnectAfter,
} from "@evalfarm/queue";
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
import { Intake, type JobPlacement } from "./intake.ts";
import { JobScreen } from "./job-screen.ts";
import { MachineHealth } from "./machine-health.ts";
import { WorkerMetrics } from "./metrics.ts";
import { type Outbox, createOutbox } from "./outbox.ts";
import { PauseDetector } from "./pause-detector.ts";
import { ResourcePool, type Resources } from "./resource-pool.ts";
import { tryJob } from "./try-job.ts";

/** How long a shutdown waits for its interrupted calls to reach the ledger. */
const SHUTDOWN_GRACE_MS = 3000;
/** A worker that no coordinator has heard for this many check-ins has another Redis than they do. */
const MAX_CHECK_INS_WITHOUT_HEARTBEAT = 5;
const WRONG_REDIS = "the coordinator does not hear this worker: give both the same Redis";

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
  pulled: PulledJob;
  claim: TicketedJob;
  placement: JobPlacement;
  /** The id of this try in the ledger. */
  execution: string;
  /** Whether it only waits for its result to be acknowledged. */
  hasEnded: boolean;
  /** If so, it is dropped once it is killed, and not returned. */
  isUnwanted: boolean;
  done?: Promise<void>;
}

/** Runs the jobs that it pulls from the farm's queues, and reports its jobs and capabilities in heartbeats. */
export class Worker {
  readonly metrics = new WorkerMetrics();
  readonly #id = randomUUID();
  readonly #name = `${hostname()}:${process.pid}`;
  readonly #options: WorkerOptions;
  readonly #redis: Redis;
  readonly #client: WorkerClient;
  readonly #capabilities: AnyCapabilities;
  readonly #cache: BlobCache;
  readonly #checks: CapabilityChecks;
  readonly #health: MachineHealth | null;
  readonly #link: CoordinatorLink;
  readonly #presence: Presence;
  readonly #pool: ResourcePool;
  readonly #intake: Intake;
  readonly #deliver: Outbox;
  readonly #screen = new JobScreen();
  readonly #pauses = new PauseDetector(LOCK_MS);
  /** By job id. */
  readonly #jobs = new Map<string, RunningJob>();
  /** By execution. */
  readonly #tickets = new Map<string, string>();
  #retries: CheckIn["retries"] = {};
  #checkInsWithoutHeartbeat = 0;
  #isDraining = false;

  private constructor(options: WorkerOptions, redis: Redis) {
    const { farm, ledger, sandbox, policy, upstreams, capacity, maxJobs, cache, isShared, logger } = options;
    this.#options = options;
    this.#redis = redis;
    // A finished attempt may have cost money, so its delivery is retried for as long as the coordinator is down.
    this.#client = new WorkerClient({ ...farm, retryForMs: isShared ? Infinity : 0 }, (reason) =>
      logger.warn({ reason }, "cannot reach S3, so large blobs go through the coordinator"),
    );
    this.#deliver = createOutbox(this.#client);
    this.#pool = new ResourcePool(capacity);
    this.#cache = new BlobCache(cache.folder, cache.bytes);
    this.#capabilities = {
      sandbox,
      policy,
      capacity,
      gateway: new Gateway(upstreams, ledger ?? this.#remoteLedger(), options.network),
      images: new ImageCache(sandbox?.imageStore, options.imageCacheBytes, logger),
      agents: new AgentStore(cache.folder),
      scratchFolder: isShared ? cache.folder : null,
    };
    const onChange = (): void => this.#onOwnChange();
    this.#checks = new CapabilityChecks(this.#capabilities, onChange);
    this.#health =
      isShared && sandbox ? new MachineHealth(sandbox, (problem) => this.#onHealthChange(problem)) : null;
    this.#link = new CoordinatorLink({ logger, checkIn: () => this.#checkIn(), onChange });
    const member = { heartbeat: () => this.#heartbeat(), onChange: () => this.#onRunsChange() };
    this.#presence = new Presence(redis, { id: this.#id, role: "worker", ...member }, logger);
    this.#intake = new Intake({
      redis,
      pool: this.#pool,
      checks: this.#checks,
      maxJobs,
      logger,
      isReady: () => this.readiness === "ready",
      onJob: (job, placement) => this.#onJob(job, placement),
    });
  }

  /** The worker gets no jobs until it has joined. */
  static async start(options: WorkerOptions): Promise<Worker> {
    const redis = await connectRedis(options.redis, options.logger);
    try {
      return new Worker(options, redis);
    } catch (error) {
      redis.disconnect();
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
    return this.#pool.reserved;
  }

  /** "ready", or why not. */
  get readiness(): string {
    if (this.#isDraining) return "draining";
    if (!this.#link.isUp) return "the coordinator is not reachable";
    if (!this.#presence.connected) return "Redis is not reachable";
    if (
      this.#checkInsWithoutHeartbeat >= MAX_CHECK_INS_WITHOUT_HEARTBEAT &&
      this.#presence.coordinators.size === 0
    ) {
      return WRONG_REDIS;
    }
    return this.#health?.problem ?? "ready";
  }

  /** Takes no more jobs, and resolves when the results of the running ones are delivered. */
  async drain(): Promise<void> {
    this.#isDraining = true;
    this.#onOwnChange();
    await Promise.all([...this.#jobs.values()].flatMap(({ done }) => done ?? []));
  }

  /** Kills the running sandboxes and returns their jobs. */
  async close(): Promise<void> {
    const drained = this.drain();
    for (const { placement } of this.#jobs.values()) placement.controller.abort();
    await Promise.race([drained, sleep(SHUTDOWN_GRACE_MS, null, { ref: false })]);
    for (const part of [this.#health, this.#link, this.#pauses]) part?.close();
    // A last check-in reports the jobs that were just returned.
    const reported = this.#link.isUp && this.#retries.returned && this.#checkIn().catch(() => {});
    await disconnectAfter(
      this.#redis,
      Promise.all([reported, this.#presence.leave(), this.#intake.settled()]),
    );
    const { gateway, images } = this.#capabilities;
    await images.settled();
    await Promise.all([drained, this.#intake.close(), gateway.close(), this.#client.close()]);
  }

  /** A ledger over HTTP, which sends the job's ticket with each call. */
  #remoteLedger(): Ledger {
    const ticketed = (call: Reservation): Reservation => ({
      ticket: this.#tickets.get(call.execution),
      ...call,
    });
    return {
      post: (batch) => this.#client.post({ ...batch, reservations: batch.reservations.map(ticketed) }),
      reserve: (call, signal) => this.#client.reserve(ticketed(call), signal),
    };
  }

  #heartbeat(): WorkerHeartbeat {
    const { sandbox, capacity } = this.#options;
    const [jobs, { readiness }] = [[...this.#jobs.values()], this];
    const idsWhere = (hasStarted: boolean): string[] =>
      jobs.flatMap(({ pulled, placement }) =>
        (placement.permit.grantedAt !== null) === hasStarted ? pulled.id : [],
      );
    const busy = new Set(jobs.flatMap(({ claim, hasEnded }) => (hasEnded ? [] : claim.key.run)));
    return {
      name: this.#name,
      driver: sandbox?.driver ?? null,
      spec_version: SPEC_VERSION,
      state: readiness === "ready" || readiness === "draining" ? readiness : "unready",
      slots: capacity.slots,
      offers: this.#intake.offers(),
      started: idsWhere(true),
      prefetched: idsWhere(false),
      declined: this.#screen.declined,
      killed: this.#presence.runs.flatMap(({ id, is_stopped }) => (is_stopped && !busy.has(id) ? id : [])),
    };
  }

  /** Also asks about the jobs that may have a result from another worker, or whose runs Redis says nothing of. */
  async #checkIn(): Promise<void> {
    const { sandbox, logger } = this.#options;
    const led = new Set(this.#presence.connected ? this.#presence.runs.map(({ id }) => id) : []);
    const doubtful = [...this.#jobs.values()].filter(
      ({ pulled, claim, hasEnded }) =>
        !hasEnded && (pulled.losses > 0 || pulled.isLockLost || !led.has(claim.key.run)),
    );
    const retries = this.#retries;
    this.#retries = {};
    const { farm, is_heard, wanted } = await this.#client.checkIn(this.#id, {
      protocol: FLEET_PROTOCOL,
      driver: sandbox?.driver ?? null,
      jobs: doubtful.map(({ claim }) => claim),
      retries,
    });
    for (const [index, job] of doubtful.entries()) if (!wanted[index]) this.#kill(job);
    await this.#presence.join(farm);
    this.#checkInsWithoutHeartbeat =
      is_heard || !this.#presence.connected ? 0 : this.#checkInsWithoutHeartbeat + 1;
    if (this.#checkInsWithoutHeartbeat === MAX_CHECK_INS_WITHOUT_HEARTBEAT) logger.warn(WRONG_REDIS);
  }

  #onOwnChange(): void {
    this.#onRunsChange();
    this.#presence.publishSoon();
  }

  /** A run that is no longer listed keeps its jobs, since another coordinator may take it over. */
  #onRunsChange(): void {
    const { runs } = this.#presence;
    const recalled = new Set(
      runs.flatMap(({ id, queues }) =>
        queues.flatMap((each) => (each.prefetch === "return" ? id + each.queue : [])),
      ),
    );
    for (const job of this.#jobs.values()) {
      const [{ key, ticket }, { queue, permit, controller }] = [job.claim, job.placement];
      if ((runStatusFor(runs, key.run, ticket) ?? "active") !== "active") this.#kill(job);
      else if (permit.grantedAt === null && (this.#isDraining || recalled.has(key.run + queue))) {
        controller.abort();
      }
    }
    this.#screen.update(runs);
    if (this.#intake.update(runs) || runs.some(({ is_stopped }) => is_stopped)) this.#presence.publishSoon();
  }

  #onHealthChange(problem: string | null): void {
    if (problem) this.#options.logger.warn({ reason: problem }, "taking no jobs");
    else this.#options.logger.info("taking jobs again");
    // The problem may have caused capability checks to fail.
    if (!problem) this.#checks.invalidate();
    this.#onOwnChange();
  }

  #kill(job: RunningJob): void {
    job.isUnwanted = true;
    job.placement.controller.abort();
  }

  #onJob(pulled: PulledJob, placement: JobPlacement): void {
    const { id, ticket, job } = pulled;
    // This worker may still be running a job whose lock it lost.
    const verdict = this.#jobs.has(id) ? "postponed" : this.#screen.verdictOn(pulled, placement.queue);
    if (verdict !== "run" || this.#isDraining) {
      return placement.settle(verdict === "run" ? "returned" : verdict);
    }
    if (pulled.losses > 0) this.#countRetry("lost");
    const [claim, execution] = [{ kind: job.kind, key: job.key, ticket }, randomUUID()];
    const running: RunningJob = { pulled, claim, placement, execution, hasEnded: false, isUnwanted: false };
    this.#jobs.set(id, running);
    this.#tickets.set(execution, ticket);
    running.done = this.#run(running)
      .catch((error: unknown) => {
        const details = { kind: job.kind, ...job.key, reason: messageOf(error) };
        this.#options.logger.warn(details, "could not deliver a result");
        return "postponed" as const;
      })
      .then((outcome) => {
        this.#jobs.delete(id);
        this.#tickets.delete(execution);
        placement.settle(running.isUnwanted ? "done" : outcome);
        if (outcome === "done") return;
        const cause = outcome === "fault" ? outcome : "returned";
        this.metrics.jobs.inc({ kind: job.kind, outcome: cause });
        if (!running.isUnwanted) this.#countRetry(cause);
        this.#presence.publishSoon();
      });
  }

  async #run(running: RunningJob): Promise<JobOutcome> {
    const { pulled, claim, placement, execution: id } = running;
    const [{ kind, key, ticket }, { permit, controller }] = [claim, placement];
    const { logger } = this.#options;
    const { signal } = controller;
    const remote = this.#client.blobsOf(claim);
    const waits = { model_ms: 0, limiter_ms: 0 };
    const pauses = this.#pauses.count;
    const context = {
      blobs: this.#cache.of(remote),
      uncachedBlobs: remote,
      metrics: this.metrics,
      execution: id,
      signal,
      permit,
      waits,
      ...this.#capabilities,
    };
    const result =
      pulled.losses >= MAX_LOSSES
        ? errorResult(`${MAX_LOSSES} workers were lost while they ran this job`)
        : await tryJob(pulled, context, (error) => this.#isWorkerFault(error, pulled));
    running.hasEnded = true;
    if ("message" in result && !signal.aborted) {
      const event = result.kind === "error" ? "job ended in error" : "job failed";
      logger.warn({ kind, ...key, reason: result.message }, event);
    }
    if (result.kind === "fault" || (result.kind === "returned" && result.lacks)) {
      this.#screen.avoid(pulled, result.kind === "returned" ? result.lacks : undefined);
      return result.kind === "fault" ? "fault" : "postponed";
    }
    if (result.kind === "returned") return "returned";
    // A pause causes timeouts, and another worker may be trying a job whose lock is lost.
    const wasPaused = this.#pauses.count > pauses;
    const isInDoubt =
      result.kind === "error"
        ? wasPaused || pulled.isLockLost
        : wasPaused && "failure" in result && result.failure;
    if (isInDoubt) return "returned";

    const duration_ms = permit.grantedAt === null ? 0 : Math.round(performance.now() - permit.grantedAt);
    const execution = { id, duration_ms, ...waits };
    placement.estimator?.record(execution);
    // After a halt, the slot must not start another of the run's jobs before the coordinator can withdraw them.
    if (result.kind !== "error" || !result.halts) placement.release();
    // Only a job that was parsed has a result other than an error.
    const names = result.kind === "error" ? [] : upstreamsOfJob(pulled.job as Job);
    const upstreams = this.#capabilities.gateway.setupOf(names);
    const delivery = { kind, key, ticket, worker: this.#name, execution, result, upstreams };
    const accepted = await this.#deliver(delivery, result.kind !== "error" && placement.hasBacklog());
    this.metrics.jobs.inc({ kind, outcome: result.kind === "error" ? "fault" : "finished" });
    logger.debug({ kind, ...key, accepted }, "result delivered");
    // The coordinator waits for this job to leave the heartbeat before it ends or prepares the run again.
    if (running.isUnwanted || kind === "prepare") setImmediate(() => this.#presence.publishSoon());
    return "done";
  }

  /** Whether the machine is unhealthy, or has lost a capability since it was checked. */
  async #isWorkerFault(error: unknown, { job }: PulledJob): Promise<boolean> {
    if (!this.#health) return false;
    if (await this.#health.isCauseOf(error)) return true;
    if (!(error instanceof UserError)) return false;
    const missing = await missingCapability(job, this.#capabilities);
    // `prepare` and `ask` jobs have no timeout, so they do not parse as requirements.
    if (missing === null || missing === VERSION_MISMATCH) return false;
    this.#checks.invalidate();
    return true;
  }

  #countRetry(cause: RetryCause): void {
    this.#retries[cause] = (this.#retries[cause] ?? 0) + 1;
  }
}
