import { statfsSync } from "node:fs";
import {
  type Overview,
  RETRY_CAUSES,
  WORKER_STATES,
  decisionSchema,
  jobKindSchema,
  recommendationSchema,
  runStatusSchema,
  statusSchema,
} from "@evalfarm/protocol";
import { Counter, Gauge, Histogram, Registry, collectDefaultMetrics } from "prom-client";

export const METRICS_TYPE = Registry.PROMETHEUS_CONTENT_TYPE;

const WAIT_BUCKETS_SECONDS = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 900, 3600];

/** A snapshot of the farm's queues and workers. */
export type FarmLoad = Required<Pick<Overview, "queue" | "workers">> & { activeRuns: number };

/** The coordinator's metrics. They are served without a token, so no label may name a run, case, project or user. */
export class Metrics {
  readonly registry = new Registry();

  readonly attempts = this.#counter("attempts", "Attempts recorded, by status.", {
    status: statusSchema.options,
  });
  readonly retries = this.#counter(
    "job_retries",
    "Jobs queued again, by cause: after a failed try (fault), given back untried (returned), or lost with a worker or by Redis (lost).",
    { cause: RETRY_CAUSES },
  );
  readonly steps = this.#counter("step_verdicts", "Climb steps, by decision.", {
    decision: decisionSchema.options,
  });
  readonly climbs = this.#counter("climb_verdicts", "Climbs finished, by recommendation.", {
    recommendation: recommendationSchema.options,
  });
  readonly runsEnded = this.#counter("runs_ended", "Runs that stopped, by status.", {
    status: runStatusSchema.exclude(["running"]).options,
  });
  readonly calls = this.#counter(
    "model_calls",
    "Model calls and their retries, by upstream and outcome: answered or failed.",
    {
      upstream: [],
      outcome: [],
    },
  );
  readonly tokens = this.#counter("model_tokens", "Tokens of finished model calls, by upstream.", {
    upstream: [],
  });
  readonly cost = this.#counter(
    "model_cost_usd",
    "Dollars spent on finished calls of known price, by upstream.",
    {
      upstream: [],
    },
  );
  readonly requests = this.#counter("http_requests", "API requests, by route and code.", {
    route: [],
    code: [],
  });
  readonly queueWait = new Histogram({
    name: "evalfarm_queue_wait_seconds",
    help: "How long jobs waited for a worker, by kind.",
    labelNames: ["kind"],
    buckets: WAIT_BUCKETS_SECONDS,
    registers: [this.registry],
  });

  readonly #depth = this.#gauge(
    "queue_depth",
    "Jobs of this coordinator's runs that wait for a worker, in Redis or not yet, by kind. Sum it over coordinators.",
    "kind",
  );
  readonly #running = this.#gauge("jobs_running", "Jobs of this coordinator's runs that workers have.");
  readonly #unplaceable = this.#gauge("jobs_unplaceable", "Waiting jobs that no connected worker can take.");
  readonly #workers = this.#gauge(
    "workers",
    "The whole farm's workers, by state: ready, draining or unready. Every coordinator reports the same.",
    "state",
  );
  readonly #slots = this.#gauge(
    "worker_slots",
    "Sandboxes that the whole farm's ready workers can run at one time.",
  );
  readonly #runs = this.#gauge("runs_active", "Runs that this coordinator leads.");
  readonly #redis = this.#gauge("redis_up", "Whether Redis is connected.");
  readonly #free = this.#gauge("store_free_bytes", "Free space on the disk of a store that is a folder.");

  /** Adds Node's process metrics: memory, CPU and event loop lag. */
  watchProcess(): void {
    collectDefaultMetrics({ register: this.registry });
    // promtool rejects these three, which are gauges named like counters.
    for (const what of ["handles", "requests", "resources"]) {
      this.registry.removeSingleMetric(`nodejs_active_${what}_total`);
    }
  }

  scrape({ queue, workers, activeRuns }: FarmLoad, storeFolder: string | null): Promise<string> {
    for (const kind of jobKindSchema.options) this.#depth.set({ kind }, queue.waiting[kind] ?? 0);
    for (const state of WORKER_STATES) {
      this.#workers.set({ state }, workers.filter((worker) => worker.state === state).length);
    }
    this.#running.set(queue.running);
    this.#unplaceable.set(queue.unplaceable);
    this.#slots.set(queue.slots);
    this.#runs.set(activeRuns);
    this.#redis.set(Number(queue.has_redis));
    const disk = storeFolder !== null && statfsSync(storeFolder);
    if (disk) this.#free.set(disk.bavail * disk.bsize);
    else this.#free.remove();
    return this.registry.metrics();
  }

  /** @param labels each label's known values. Their series start at 0, or Prometheus would miss the first increase. */
  #counter<Label extends string>(
    name: string,
    help: string,
    labels: Record<Label, readonly string[]>,
  ): Counter<Label> {
    const labelNames = Object.keys(labels) as Label[];
    const counter = new Counter({
      name: `evalfarm_${name}_total`,
      help,
      labelNames,
      registers: [this.registry],
    });
    for (const value of labelNames.flatMap((label) => labels[label])) counter.labels(value).inc(0);
    return counter;
  }

  #gauge(name: string, help: string, ...labelNames: string[]): Gauge {
    return new Gauge({ name: `evalfarm_${name}`, help, labelNames, registers: [this.registry] });
  }
}
