// A run whose workflow is on a thread of its own. The main thread keeps its jobs, and saves its state.
import { isDeepStrictEqual } from "node:util";
import type {
  Hash,
  ImagePin,
  Job,
  JobResult,
  Progress,
  ResultOf,
  RunSpec,
  RunState,
} from "@evalfarm/protocol";
import type { BirpcReturn } from "birpc";
import { HaltedError, type Run } from "../run.ts";
import type { RunBlobs } from "../store/blobs.ts";
import type { RunOwner } from "../store/runs.ts";
import type { Store } from "../store/store.ts";
import type { CounterName, RunCounter, WorkflowRun } from "../workflow-run.ts";
import { type BlobHost, hostBlobs, sharedBlobs } from "./shared-store.ts";

export type RunStart = Pick<WorkflowRun, "owner" | "spec" | "state">;

/** Its `sandbox` is undefined if that is the spec's. */
type SentJob = Omit<Job, "sandbox"> & { sandbox: Job["sandbox"] | undefined; image?: ImagePin | null };

export interface RunHost extends BlobHost, Pick<WorkflowRun, "update" | "clearHalt" | "stop"> {
  execute(job: SentJob, caseId: string | undefined, maxTimeoutSeconds: number): Promise<JobResult>;
  startProgress(label: string, total: number, counts: Int32Array): void;
  count(counter: CounterName, labels: Record<string, string>): void;
}

/** Keeps a progress bar's counts in memory that both threads have, so that counting sends no message. */
function countedIn(counts: Int32Array, progress: Progress): Progress {
  const countAt = (index: number): PropertyDescriptor => ({
    get: () => counts[index],
    set: (count: number) => (counts[index] = count),
  });
  return Object.defineProperties(progress, { done: countAt(0), reused: countAt(1) });
}

export function hostRun(run: Run, ended: AbortSignal): RunHost {
  return {
    ...hostBlobs(run.blobs, ended),
    execute(job, caseId, maxTimeoutSeconds) {
      // The run knows its own sandbox and images by their identity, which a copy has lost.
      job.sandbox ??= run.spec.sandbox;
      const { app, proposer } = run.state.images ?? {};
      if (job.image) {
        job.image = [app, proposer].find((pin) => isDeepStrictEqual(pin, job.image)) ?? job.image;
      }
      run.maxTimeoutSeconds = maxTimeoutSeconds;
      return run.execute(job as Job, caseId);
    },
    startProgress: (label, total, counts) => void countedIn(counts, run.startProgress(label, total)),
    count: (counter, labels) => (run as WorkflowRun).metrics[counter].inc(labels),
    update: (changes) => run.update(changes),
    clearHalt: () => run.clearHalt(),
    stop: () => run.stop(),
  };
}

export class SharedRun implements WorkflowRun {
  readonly id: string;
  readonly owner: RunOwner;
  readonly store: Store;
  readonly blobs: RunBlobs;
  readonly metrics: WorkflowRun["metrics"];
  spec: RunSpec;
  state: RunState;
  maxTimeoutSeconds: number;
  isHalted = false;
  readonly #host: BirpcReturn<RunHost, object>;
  readonly #abortController = new AbortController();
  readonly signal = this.#abortController.signal;

  constructor({ owner, spec, state }: RunStart, store: Store, host: BirpcReturn<RunHost, object>) {
    const counter = (name: CounterName): RunCounter => ({
      inc: (labels) => void host.count.asEvent(name, labels),
    });
    this.id = state.id;
    this.owner = owner;
    this.store = store;
    this.blobs = sharedBlobs(host);
    this.metrics = { attempts: counter("attempts"), steps: counter("steps"), climbs: counter("climbs") };
    this.spec = spec;
    this.state = state;
    this.maxTimeoutSeconds = spec.timeout_seconds;
    this.#host = host;
  }

  async execute<Requested extends Job>(
    job: Requested,
    caseId?: string,
  ): Promise<ResultOf<Requested["kind"] | "error">> {
    const sent = job.sandbox === this.spec.sandbox ? { ...job, sandbox: undefined } : job;
    try {
      return (await this.#host.execute(sent, caseId, this.maxTimeoutSeconds)) as ResultOf<
        Requested["kind"] | "error"
      >;
    } catch (error) {
      this.isHalted ||= error instanceof HaltedError;
      throw error;
    }
  }

  startProgress(label: string, total = 0): Progress {
    const counts = new Int32Array(new SharedArrayBuffer(2 * Int32Array.BYTES_PER_ELEMENT));
    void this.#host.startProgress.asEvent(label, total, counts);
    return countedIn(counts, { label, total, done: 0, reused: 0 });
  }

  clearHalt(): void {
    this.isHalted = false;
    void this.#host.clearHalt.asEvent();
  }

  update(changes: Partial<RunState>): void {
    this.state = { ...this.state, ...changes };
    void this.#host.update.asEvent(changes);
  }

  notice(...texts: readonly string[]): void {
    if (texts.length > 0) this.update({ notices: [...new Set([...this.state.notices, ...texts])] });
  }

  publish(files: Readonly<Record<string, Hash>>): void {
    this.update({ files: { ...this.state.files, ...files } });
  }

  stop(): void {
    this.#abortController.abort();
    void this.#host.stop.asEvent();
  }

  onChange(spec: RunSpec, isStopped: boolean): void {
    this.spec = spec;
    if (isStopped) this.#abortController.abort();
  }
}
