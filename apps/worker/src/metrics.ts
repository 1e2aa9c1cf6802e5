import { Counter, Gauge, Histogram, Registry } from "prom-client";
import type { Resources } from "./resource-pool.ts";

/** Histogram buckets that span a trivial command and a long test suite. */
const BUCKETS_SECONDS = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 900, 3600];

/** A worker's metrics. They are served without a token, so no label may name a run, case, project or user. */
export class WorkerMetrics {
  readonly registry = new Registry();

  readonly sandboxStart = this.#histogram(
    "sandbox_start",
    "Time from a job getting its slot to its command starting, by driver.",
  );
  readonly sandboxRun = this.#histogram(
    "sandbox_run",
    "How long commands ran, by driver, not counting waits for a rate limit.",
  );
  readonly jobs = new Counter({
    name: "evalfarm_worker_jobs_total",
    help: "Jobs that left this worker, by kind and outcome: finished, failed (fault), or given back untried (returned).",
    labelNames: ["kind", "outcome"],
    registers: [this.registry],
  });

  readonly #ready = this.#gauge("worker_ready", "Whether this worker takes jobs.");
  readonly #running = this.#gauge("worker_jobs_running", "Slots in use.");
  readonly #memory = this.#gauge("worker_reserved_memory_bytes", "Memory that running jobs have reserved.");
  readonly #cpus = this.#gauge("worker_reserved_cpus", "Cores that running jobs have reserved.");

  scrape(isReady: boolean, { slots, memory, cpus }: Resources): Promise<string> {
    this.#ready.set(Number(isReady));
    this.#running.set(slots);
    this.#memory.set(memory);
    this.#cpus.set(cpus);
    return this.registry.metrics();
  }

  #gauge(name: string, help: string): Gauge {
    return new Gauge({ name: `evalfarm_${name}`, help, registers: [this.registry] });
  }

  #histogram(name: string, help: string): Histogram<"driver"> {
    const options = { help, buckets: BUCKETS_SECONDS, registers: [this.registry] };
    return new Histogram({ name: `evalfarm_${name}_seconds`, labelNames: ["driver"], ...options });
  }
}
