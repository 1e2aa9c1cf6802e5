import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import {
  HEARTBEAT_INTERVAL_MS,
  type Job,
  type JobDelivery,
  type JobRequirements,
  type JobResult,
  type LedRun,
  type RunSpec,
  type TicketedJob,
  editionOfTicket,
  errorResult,
  runStatusFor,
} from "@evalfarm/protocol";
import { JobQueue, Presence, type Redis, disconnectAfter } from "@evalfarm/queue";
import type { Logger } from "pino";
import type { FarmLoad, Metrics } from "../metrics.ts";
import { type WorkKey, workDoneBy } from "../reuse/work-key.ts";
import type { ResultTable } from "../store/results.ts";
import type { RunTable } from "../store/runs.ts";
import { admitJobs, waitingIn } from "./admission.ts";
import { loadOf } from "./farm-load.ts";
import { Fleet } from "./fleet.ts";
import { type PendingJob, RunQueue } from "./run-queue.ts";
import { Tickets, editionOf } from "./tickets.ts";

const KILL_TIMEOUT_MS = 3000;
/** Long enough for the workers to reconnect to a new Redis, and to report the jobs that they have. */
const GRACE_TICKS = 3;

interface SchedulerServices {
  results: Pick<ResultTable, "find" | "accept">;
  runs: Pick<RunTable, "find">;
  /** While its lease is stale, another coordinator may lead its runs. Redis has no fence, so it changes nothing there. */
  membership: { readonly isStale: boolean };
  /** The same for all of a farm's coordinators, and across restarts. */
  secret: string;
  /** The scheduler closes it. */
  redis: Redis;
  metrics: Metrics;
  logger: Logger;
}

type ScheduledRun = Omit<LedRun, "queues"> & { queues: RunQueue[] };

/** An error that halts the run is not stored, since it says nothing about the job that hit it. */
function isHalt({ result }: JobDelivery): boolean {
  return result.kind === "error" && result.halts;
}

/**
 * Turns a job into its one accepted result. A job whose result is already stored is not run again, so a workflow
 * resumes by simply starting over.
 */
export class Scheduler {
  /** Names the farm's channels in Redis. */
  readonly farm: string;
  readonly #services: SchedulerServices;
  readonly #tickets: Tickets;
  readonly #presence: Presence;
  readonly #pending = new Map<string, PendingJob>();
  readonly #runs = new Map<string, ScheduledRun>();
  readonly #timer = setInterval(() => this.#tick(), HEARTBEAT_INTERVAL_MS);
  #knownFleet: Fleet | undefined;
  #contended = new Set<RunQueue>();
  #publishedDemand = "";
  #isAdmissionDue = false;
  #isReconciling = false;
  #graceTicks = 0;

  constructor(services: SchedulerServices) {
    this.#services = services;
    this.#tickets = new Tickets(services.secret);
    this.farm = this.#tickets.nameOf("farm");
    const member = { heartbeat: () => this.#heartbeat(), onChange: () => this.#onFleetChange() };
    this.#presence = new Presence(
      services.redis,
      { id: randomUUID(), role: "coordinator", ...member },
      services.logger,
    );
    services.redis.on("ready", () => this.startGracePeriod());
  }

  start(): Promise<void> {
    return this.#presence.join(this.farm);
  }

  /** Leaves the jobs in Redis and running, for the next coordinator. */
  async close(): Promise<void> {
    clearInterval(this.#timer);
    await disconnectAfter(this.#services.redis, this.#presence.leave());
  }

  get connected(): boolean {
    return this.#presence.connected;
  }

  /** With the jobs of this coordinator's runs, so that the figures of all add up. */
  get load(): FarmLoad {
    return loadOf(this.#ledRuns(), this.#fleet, this.connected);
  }

  get farmLoad(): FarmLoad {
    return loadOf([...this.#ledRuns(), ...this.#otherRuns], this.#fleet, this.connected);
  }

  hasHeartbeatFrom(worker: string): boolean {
    return this.#presence.workers.has(worker);
  }

  /** Admits nothing for a while. Call it before continuing runs whose jobs may be running, though Redis has lost them. */
  startGracePeriod(): void {
    this.#graceTicks = GRACE_TICKS;
  }

  addRun(id: string, user: string, spec: RunSpec): void {
    this.#forget(id);
    this.#runs.set(id, { id, user, edition: editionOf(spec), is_stopped: false, queues: [] });
    this.#presence.publishSoon();
  }

  openQueue(id: string, requirements: JobRequirements): RunQueue {
    const { redis, logger } = this.#services;
    const { user, queues } = this.#activeRun(id);
    const name = `evalfarm-${this.#tickets.nameOf(requirements)}`;
    const known = queues.find(({ queue }) => queue === name);
    if (known) return known;
    const jobs = new JobQueue(redis, name);
    const onEvicted = (pending: PendingJob): void => this.#enqueue(pending, true);
    const queue = new RunQueue({ run: id, user, name, requirements, jobs, logger, onEvicted });
    queues.push(queue);
    if (!requirements.isPreparing) void queue.removeEarlierBundles();
    return queue;
  }

  execute(job: Job, queue: RunQueue, work?: WorkKey | null): Promise<JobResult> {
    return new Promise((resolve, reject) => {
      const { id, ticket } = this.#tickets.issue(this.#activeRun(queue.run).edition, job);
      const queuedAt = performance.now();
      const pending = {
        id,
        ticket,
        job,
        work,
        queue,
        queuedAt,
        absences: 0,
        added: null,
        bundle: null,
        halt: null,
        resolve,
        reject,
      };
      // Pending before the store is asked, or a result that arrives meanwhile would be missed.
      this.#pending.set(id, pending);
      this.#enqueue(pending, false);
    });
  }

  /**
   * Stores results even if no workflow is waiting for them, since a run may be between a stop and a resume.
   * Resolves to false for each whose job has a result, whose ticket is not its own, or whose run has another spec now.
   */
  async accept(deliveries: readonly JobDelivery[]): Promise<boolean[]> {
    const valid = [];
    for (const [index, delivery] of deliveries.entries()) {
      const id = this.#tickets.verify(delivery);
      if (!id || !(this.#pending.has(id) || (await this.#runStatusFor(delivery)) !== "superseded")) continue;
      valid.push({
        id,
        index,
        delivery: { work: workDoneBy(delivery, this.#pending.get(id)?.work), ...delivery },
      });
    }
    const toStore = valid.filter(({ delivery }) => !isHalt(delivery));
    const answers = deliveries.map(() => false);
    try {
      const isNew = await this.#services.results.accept(toStore.map(({ delivery }) => delivery));
      toStore.forEach(({ index }, at) => (answers[index] = isNew[at] === true));
    } catch (error) {
      // If the store cannot be written, running the jobs again would only spend more.
      for (const { id } of valid) this.#settle(this.#pending.get(id))?.reject(error);
      throw error;
    }
    const additions = new Set<Promise<void>>();
    for (const { id, index, delivery } of valid) {
      const pending = this.#pending.get(id);
      answers[index] ||= isHalt(delivery);
      if (!pending) continue;
      if (pending.added) additions.add(pending.added);
      pending.queue.sizer.record(delivery.execution.duration_ms);
      const waitedMs = performance.now() - pending.queuedAt - delivery.execution.duration_ms;
      this.#services.metrics.queueWait.observe({ kind: delivery.kind }, Math.max(0, waitedMs) / 1000);
      if (answers[index]) this.#settle(pending)?.resolve(delivery.result);
      else await this.#settleFromStore(pending);
    }
    // The worker completes a job once it has this answer. A copy from a takeover that reached Redis later would run again.
    await Promise.all(additions);
    return answers;
  }

  /** A ticket expires once its job has a result, or its run has stopped or been resumed with another spec. */
  async checkTicket(job: TicketedJob): Promise<"valid" | "expired" | "forged"> {
    const id = this.#tickets.verify(job);
    if (!id) return "forged";
    if (this.#pending.has(id)) return "valid";
    const isActive = (await this.#runStatusFor(job)) === "active";
    return isActive && !(await this.#services.results.find(job.kind, job.key)) ? "valid" : "expired";
  }

  /** Rejects the run's pending jobs that no worker has. */
  haltRun(id: string, reason: Error): void {
    for (const pending of this.#pendingOf(id)) {
      pending.halt = reason;
      if (pending.queue.admitted.has(pending)) pending.queue.withdraw(pending);
      else this.#settle(pending)?.reject(reason);
    }
  }

  /** Rejects all of the run's pending jobs, and has its sandboxes killed. `waitUntilKilled` must follow. */
  removeRun(id: string, reason: unknown): void {
    const run = this.#runs.get(id);
    if (!run || run.is_stopped) return;
    const admitted = run.queues.flatMap((queue) => [...queue.admitted]);
    for (const pending of admitted) pending.queue.withdraw(pending);
    for (const pending of this.#pendingOf(id)) this.#settle(pending)?.reject(reason);
    run.is_stopped = true;
    if (admitted.length === 0) this.#forget(id, true);
    else setTimeout(() => this.#runs.get(id) === run && this.#forget(id, true), KILL_TIMEOUT_MS).unref();
    this.#presence.publish();
  }

  /** Rejects all of the run's pending jobs, but leaves them in Redis and running, for the coordinator that takes it over. */
  releaseRun(id: string, reason: unknown): void {
    for (const pending of this.#pendingOf(id)) this.#settle(pending)?.reject(reason);
    this.#forget(id);
  }

  /** Resolves when a removed run's sandboxes are gone, or after a timeout. */
  async waitUntilKilled(id: string): Promise<void> {
    while (this.#runs.get(id)?.is_stopped) await sleep(20);
  }

  /** Why no worker will take the run's waiting jobs, or null if one will. */
  whyBlocked(id: string): string | null {
    const queue = this.#runs.get(id)?.queues.find(({ jobs }) => jobs > 0);
    if (!queue) return null;
    if (!this.connected) return "The coordinator cannot reach Redis.";
    const reason = this.#graceTicks > 0 ? null : this.#fleet.whyBlocked(queue);
    return reason && waitingIn(queue.demand(this.#fleet, false)) > 0 ? reason : null;
  }

  get #fleet(): Fleet {
    return (this.#knownFleet ??= new Fleet(this.#presence.workers.values()));
  }

  /** A dead coordinator's last heartbeat may still list a run that this one has taken over. */
  get #otherRuns(): LedRun[] {
    return this.#presence.runs.filter(({ id }) => !this.#runs.has(id));
  }

  get #queues(): RunQueue[] {
    return [...this.#runs.values()].flatMap(({ queues, is_stopped }) => (is_stopped ? [] : queues));
  }

  /** A `prepare` queue is listed only while it has jobs, so that workers need not watch it for the whole run. */
  #ledRuns(): LedRun[] {
    return [...this.#runs.values()].map((run) => ({
      ...run,
      queues: run.queues
        .filter(({ resource, jobs }) => !run.is_stopped && (resource !== null || jobs > 0))
        .map((queue) => queue.demand(this.#fleet, this.#contended.has(queue))),
    }));
  }

  /** A coordinator that admits no jobs claims no share for those that wait. */
  #heartbeat(): LedRun[] {
    const runs = this.#ledRuns();
    if (this.#services.membership.isStale) {
      for (const demand of runs.flatMap(({ queues }) => queues)) demand.waiting = {};
    }
    return runs;
  }

  #activeRun(id: string): ScheduledRun {
    const run = this.#runs.get(id);
    if (!run || run.is_stopped) throw new Error(`The run ${id} is not active`);
    return run;
  }

  #pendingOf(run: string): PendingJob[] {
    return [...this.#pending.values()].filter(({ queue }) => queue.run === run);
  }

  #forget(id: string, hasEnded = false): void {
    const run = this.#runs.get(id);
    if (!run) return;
    this.#runs.delete(id);
    const used = [...this.#queues, ...this.#otherRuns.flatMap(({ queues }) => queues)];
    for (const own of run.queues) void own.close(hasEnded && !used.some(({ queue }) => queue === own.queue));
    this.#presence.publishSoon();
    this.#admitSoon();
  }

  /** The store knows of the runs that no coordinator leads just now. */
  async #runStatusFor({ key: { run }, ticket }: TicketedJob): Promise<"active" | "stopped" | "superseded"> {
    const own = this.#runs.get(run);
    const status = runStatusFor(own ? [own] : this.#presence.runs, run, ticket);
    if (own && status) return status;
    if (status === "active") return status;
    const stored = await this.#services.runs.find(run);
    if (!stored || editionOf(stored.spec) !== editionOfTicket(ticket)) return "superseded";
    return status !== "stopped" && stored.state.status === "running" ? "active" : "stopped";
  }

  /** The job's result may be stored from before a resume, or by another coordinator. */
  async #settleFromStore(pending: PendingJob): Promise<void> {
    try {
      const stored = await this.#services.results.find(pending.job.kind, pending.job.key);
      if (stored) this.#settle(pending)?.resolve(stored);
    } catch (error) {
      this.#settle(pending)?.reject(error);
    }
  }

  #enqueue(pending: PendingJob, isRetry: boolean): void {
    void this.#settleFromStore(pending).then(() => {
      if (this.#pending.get(pending.id) !== pending) return;
      if (pending.halt) return this.#settle(pending)?.reject(pending.halt);
      if (pending.absences > 0) this.#services.metrics.retries.inc({ cause: "lost" });
      pending.queue.add(pending, isRetry);
      this.#admitSoon();
    });
  }

  /** Returns the job, for the caller to resolve or reject, unless it is settled already. */
  #settle(pending: PendingJob | undefined): PendingJob | undefined {
    if (!pending || this.#pending.get(pending.id) !== pending) return undefined;
    this.#pending.delete(pending.id);
    pending.queue.delete(pending);
    this.#admitSoon();
    return pending;
  }

  #admitSoon(): void {
    if (this.#isAdmissionDue) return;
    this.#isAdmissionDue = true;
    setImmediate(() => {
      this.#isAdmissionDue = false;
      if (this.#services.membership.isStale) return;
      const [queues, fleet] = [this.#queues, this.#fleet];
      if (this.connected && this.#graceTicks === 0) {
        this.#contended = admitJobs(queues, this.#otherRuns, fleet);
      }
      // Publish at once what others must act on. The counts can wait for the next heartbeat.
      const demand = queues.map((queue) => {
        if (queue.resource === null || this.#contended.has(queue)) return `${queue.queue} ${queue.jobs > 0}`;
        return `${queue.queue} backlog ${queue.hasBacklog(fleet)}`;
      });
      if (demand.join() !== this.#publishedDemand) this.#presence.publishSoon();
      this.#publishedDemand = demand.join();
      for (const queue of queues) {
        if (queue.resource === null) this.#refuse([...queue.admitted, ...queue.backlog]);
      }
    });
  }

  /** Refuses a run that no worker can start, and a job whose image none can get. Other jobs wait for a capable worker. */
  #refuse(jobs: readonly PendingJob[]): void {
    for (const pending of this.#graceTicks > 0 ? [] : jobs) {
      const message = !this.#fleet.jobs.has(pending.id) && this.#fleet.refusalOf(pending.queue, pending.id);
      if (!message) continue;
      if (pending.queue.admitted.has(pending)) pending.queue.withdraw(pending);
      this.#settle(pending)?.resolve(errorResult(message));
    }
  }

  #onFleetChange(): void {
    this.#knownFleet = undefined;
    const { workers } = this.#fleet;
    const declined = new Set(workers.flatMap((worker) => Object.keys(worker.declined)));
    this.#refuse([...declined].flatMap((id) => this.#pending.get(id) ?? []));
    for (const { id, is_stopped } of this.#runs.values()) {
      if (is_stopped && workers.every(({ killed }) => killed.includes(id))) this.#forget(id, true);
    }
    this.#admitSoon();
  }

  #tick(): void {
    if (!this.connected) return this.startGracePeriod();
    this.#graceTicks = Math.max(0, this.#graceTicks - 1);
    this.#onFleetChange();
    if (this.#isReconciling) return;
    this.#isReconciling = true;
    const checks = this.#queues.map((queue) => queue.reconcile(this.#fleet));
    void Promise.all(checks).then(() => (this.#isReconciling = false));
  }
}
