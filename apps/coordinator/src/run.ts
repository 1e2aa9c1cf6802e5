import { EventEmitter, once } from "node:events";
import {
  type Hash,
  type Job,
  type JobRequirements,
  type JobKey,
  type Progress,
  type ResultOf,
  type RunSpec,
  type RunState,
  errorResult,
  withContainers,
} from "@evalfarm/protocol";
import type { Logger } from "pino";
import type { Metrics } from "./metrics.ts";
import { isUnfinished, jointProgress } from "./progress.ts";
import { Reuser } from "./reuse/reuser.ts";
import type { RunQueue } from "./scheduling/run-queue.ts";
import type { Scheduler } from "./scheduling/scheduler.ts";
import type { RunBlobs } from "./store/blobs.ts";
import type { RunOwner, StoredRun } from "./store/runs.ts";
import type { Store } from "./store/store.ts";

/** The `item` of the job that checks the app's sandbox. */
export const APP_ITEM = 0;
/** The `item` of the job that pins the proposer's image. */
export const PROPOSER_ITEM = 1;
/** The `item` of the jobs that pin images as attempts need them. */
export const ON_DEMAND_ITEM = 3;
/** The `item` of the jobs that pin the versions of ready agents. */
export const AGENT_ITEM = 4;

export interface RunServices {
  store: Store;
  scheduler: Scheduler;
  metrics: Metrics;
  logger: Logger;
}

/** The run cannot finish now, through no fault of the user's. A resume tries again. */
export class IncompleteError extends Error {
  override readonly name = "IncompleteError";
}

/** A job hit an error that every other job would hit too, such as a spent budget or a rejected API key. */
export class HaltedError extends IncompleteError {
  readonly job: JobKey;

  constructor(cause: string, job: JobKey) {
    super(`${cause}.`);
    this.job = job;
  }
}

/** An active run. Its workflow executes jobs and reports state through this. */
export class Run {
  readonly id: string;
  readonly owner: RunOwner;
  readonly leader: number;
  readonly store: Store;
  readonly blobs: RunBlobs;
  readonly metrics: Metrics;
  spec: RunSpec;
  /** The longest timeout of the app and its grader, over all cases. */
  maxTimeoutSeconds: number;

  readonly #scheduler: Scheduler;
  readonly #reuser = new Reuser(this);
  #lastRun: (Pick<JobRequirements, "sandbox" | "image"> & { queue: RunQueue }) | undefined;
  readonly #queues = new Map<string, RunQueue>();
  readonly #abortController = new AbortController();
  readonly signal = this.#abortController.signal;
  readonly #changes = new EventEmitter().setMaxListeners(0);
  #state: RunState;
  #revision: number;
  #saved = Promise.resolve(true);
  #halt: HaltedError | undefined;
  /** The work that runs side by side, oldest first. Changed in place, and never stored. */
  #underway: Progress[] = [];

  constructor(
    { owner, spec, state, revision, leader = 0 }: StoredRun,
    { store, scheduler, metrics }: RunServices,
  ) {
    this.id = state.id;
    this.store = store;
    this.blobs = store.blobs.ofRun(state.id, owner.project, this.signal);
    this.metrics = metrics;
    this.spec = spec;
    this.maxTimeoutSeconds = spec.timeout_seconds;
    this.owner = owner;
    this.leader = leader;
    this.#scheduler = scheduler;
    this.#state = state;
    this.#revision = revision;
  }

  get state(): RunState {
    return this.#state;
  }

  get revision(): number {
    return this.#revision;
  }

  /** Settles once the latest update is in the store. False if the run has another leader. */
  get saved(): Promise<boolean> {
    return this.#saved;
  }

  get progress(): Progress | null {
    return jointProgress(this.#underway);
  }

  get isHalted(): boolean {
    return this.#halt !== undefined;
  }

  /** @param caseId of an app's or agent's job, whose result can be reused only by that case. */
  async execute<Requested extends Job>(
    job: Requested,
    caseId?: string,
  ): Promise<ResultOf<Requested["kind"] | "error">> {
    const { reuse } = this.spec;
    const work = await this.#reuser.workOf(job, caseId);
    if (reuse && work) await this.#reuser.adopt(job, work);
    // A job may depend on the state, such as a pinned image, so its result must not outlive that in a crash.
    await this.#saved;
    this.signal.throwIfAborted();
    if (this.#halt) throw this.#halt;
    const result =
      reuse?.dry_run && job.kind !== "prepare"
        ? ((await this.store.results.find(job.kind, job.key)) ?? errorResult("a dry run runs nothing"))
        : await this.#scheduler.execute(job, this.#queueFor(job), work);
    if (result.kind === "error" && result.halts) throw this.#haltFor(result.message, job.key);
    // The API refuses a result of another kind than its job.
    return result as ResultOf<Requested["kind"] | "error">;
  }

  startProgress(label: string, total = 0): Progress {
    const progress = { label, total, done: 0, reused: 0 };
    this.#underway = [...(total > 0 ? this.#underway.filter(isUnfinished) : []), progress];
    return progress;
  }

  /** Lets jobs start again. The jobs that were running at the halt must have ended. */
  clearHalt(): void {
    this.#halt = undefined;
    this.#underway = [];
  }

  /** If the store cannot be written, the next job throws. */
  update(changes: Partial<RunState>): void {
    this.#state = { ...this.#state, ...changes };
    this.#revision += 1;
    this.#changes.emit("change");
    this.#saved = this.store.runs.save(this);
    this.#saved.catch(() => undefined);
  }

  notice(...texts: readonly string[]): void {
    if (texts.length > 0) this.update({ notices: [...new Set([...this.#state.notices, ...texts])] });
  }

  /** Adds blobs to the run folder, by their paths there. */
  publish(files: Readonly<Record<string, Hash>>): void {
    this.update({ files: { ...this.#state.files, ...files } });
  }

  /** Resolves at the next update, or after `waitMs`. */
  async nextChange(waitMs: number): Promise<void> {
    await once(this.#changes, "change", { signal: AbortSignal.timeout(waitMs) }).catch(() => undefined);
  }

  /** Ends the workflow at its next job, and has its sandboxes killed. */
  stop(): void {
    this.#abortController.abort();
    this.#scheduler.removeRun(this.id, this.signal.reason);
  }

  /** Ends the workflow, but leaves its jobs queued and running for the coordinator that takes the run over. */
  handOver(): void {
    this.#abortController.abort();
    this.#scheduler.releaseRun(this.id, this.signal.reason);
  }

  /** Jobs with images of their own share a queue, so workers check only the rest. A worker declines an image by the job. */
  #sharedNeeds(job: Job): Pick<JobRequirements, "sandbox" | "image"> {
    if (job.kind === "task") return { sandbox: job.sandbox, image: null };
    const { kind, key, sandbox, image } = job;
    const { app, proposer } = this.#state.images ?? {};
    if (kind === "prepare") {
      return key.item === ON_DEMAND_ITEM
        ? { sandbox: { ...sandbox, image: null, build: null }, image: null }
        : { sandbox, image };
    }
    if (!image || image.kind === "host" || image === app || image === proposer) return { sandbox, image };
    return { sandbox: { ...sandbox, driver: withContainers(sandbox.driver) }, image: null };
  }

  /** Most jobs need the same as the one before, which is quicker to see than to name. */
  #queueFor(job: Job): RunQueue {
    if (job.kind !== "run") return this.#queueByNeeds(job);
    const { sandbox, image } = job;
    if (this.#lastRun?.sandbox !== sandbox || this.#lastRun.image !== image) {
      this.#lastRun = { sandbox, image, queue: this.#queueByNeeds(job) };
    }
    return this.#lastRun.queue;
  }

  #queueByNeeds(job: Job): RunQueue {
    const isProposer = job.kind === "propose" || (job.kind === "prepare" && job.key.item === PROPOSER_ITEM);
    const isPreparing = job.kind === "prepare";
    const { sandbox, image } = this.#sharedNeeds(job);
    const { driver, build, none } = sandbox;
    const upstreams = [sandbox.upstreams, sandbox.user_upstream];
    const name = JSON.stringify([
      isProposer,
      isPreparing && job.key.item,
      upstreams,
      driver,
      !build,
      none,
      image,
    ]);
    const timeout_seconds =
      (isProposer && this.spec.climb?.propose_timeout_seconds) || this.maxTimeoutSeconds;
    const { spec_version } = this.spec;
    const queue =
      this.#queues.get(name) ??
      this.#scheduler.openQueue(this.id, { sandbox, image, isPreparing, timeout_seconds, spec_version });
    this.#queues.set(name, queue);
    return queue;
  }

  /** Starts no more jobs. Running jobs may already have been paid for, so they finish. */
  #haltFor(cause: string, job: JobKey): HaltedError {
    if (this.#halt) return this.#halt;
    this.#halt = new HaltedError(cause, job);
    this.#scheduler.haltRun(this.id, this.#halt);
    return this.#halt;
  }
}
