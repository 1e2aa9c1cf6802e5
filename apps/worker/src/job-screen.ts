import { type LedRun, runStatusFor } from "@evalfarm/protocol";
import type { PulledJob } from "@evalfarm/queue";
import { LRUCache } from "lru-cache";

/** A job can reach a worker before the heartbeat that tells of its run. One that is pulled this often has no run. */
const MAX_PULLS_UNANNOUNCED = 5;
/** How often a worker passes on a job that failed on it, before it tries the job again itself. */
const PASSES_AFTER_FAULT = 3;

/** Why this worker leaves a job to the others. */
interface Avoidance {
  run: string;
  /** Set if it cannot get the job's image, and so never runs the job. */
  lacks: string | undefined;
  passes: number;
}

/** Decides whether this worker runs a job that it has pulled from a shared queue. */
export class JobScreen {
  readonly #avoided = new LRUCache<string, Avoidance>({ max: 1000, ttl: 60_000, updateAgeOnGet: true });
  #runs: readonly LedRun[] = [];

  /** By job id: why this worker cannot get its image. */
  get declined(): Record<string, string> {
    const entries = [...this.#avoided.entries()];
    return Object.fromEntries(entries.flatMap(([id, { lacks }]) => (lacks ? [[id, lacks]] : [])));
  }

  update(runs: readonly LedRun[]): void {
    this.#runs = runs;
    // After a resume, the image may be there.
    const active = new Set(runs.flatMap(({ id, is_stopped }) => (is_stopped ? [] : id)));
    const ended = [...this.#avoided.entries()].filter(([, { run }]) => !active.has(run));
    for (const [id] of ended) this.#avoided.delete(id);
  }

  avoid({ id, job }: PulledJob, lacks?: string): void {
    this.#avoided.set(id, { run: job.key.run, lacks, passes: PASSES_AFTER_FAULT });
  }

  /** It is safe to drop a job, since its coordinator adds one again that it still wants. */
  verdictOn({ id, job, ticket, pulls }: PulledJob, queue: string): "run" | "postponed" | "done" {
    const status = runStatusFor(this.#runs, job.key.run, ticket);
    if (status !== "active") return status || pulls > MAX_PULLS_UNANNOUNCED ? "done" : "postponed";
    const avoidance = this.#avoided.get(id);
    if (!avoidance) return "run";
    const hasOthers = this.#runs.some(({ queues }) =>
      queues.some((each) => each.queue === queue && each.workers > 1),
    );
    return avoidance.lacks || (hasOthers && avoidance.passes-- > 0) ? "postponed" : "run";
  }
}
