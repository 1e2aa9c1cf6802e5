import type { QueueDemand, WorkerHeartbeat } from "@evalfarm/protocol";
import { sum } from "@evalfarm/util";
import type { Capacities } from "./fair-share.ts";

type Needs = Pick<QueueDemand, "queue" | "spec_version">;

/** The farm's workers, as their last heartbeats show them. */
export class Fleet {
  readonly workers: readonly WorkerHeartbeat[];
  readonly capacities: readonly Capacities[];
  #jobs: Map<string, "started" | "prefetched"> | undefined;

  constructor(workers: Iterable<WorkerHeartbeat>) {
    this.workers = [...workers];
    this.capacities = this.workers.map(({ state, offers }) => {
      const served = Object.entries(offers).filter(
        ([, { missing }]) => state === "ready" && missing === null,
      );
      return new Map(served.map(([queue, { capacity }]) => [queue, capacity]));
    });
  }

  /** The jobs that workers have, by id. */
  get jobs(): ReadonlyMap<string, "started" | "prefetched"> {
    return (this.#jobs ??= new Map(
      this.workers.flatMap((worker) =>
        (["prefetched", "started"] as const).flatMap((stage) =>
          worker[stage].map((id) => [id, stage] as const),
        ),
      ),
    ));
  }

  serving(queue: string): WorkerHeartbeat[] {
    return this.workers.filter((_, index) => this.capacities[index]?.has(queue));
  }

  capacityFor(queue: string): number {
    return sum(this.capacities, (capacities) => capacities.get(queue) ?? 0);
  }

  /** The workers' missing capabilities, if all have refused the queue or this job. Those that are draining or too old have no say. */
  refusalOf(needs: Needs, jobId = ""): string | null {
    const staying = this.#newEnoughFor(needs).filter(({ state }) => state !== "draining");
    const reasons = staying.map(({ declined, offers }) => declined[jobId] ?? offers[needs.queue]?.missing);
    if (reasons.length === 0 || !reasons.every(Boolean)) return null;
    const lead = reasons.length > 1 ? `None of the ${reasons.length} workers can take this run.\n` : "";
    return lead + [...new Set(reasons)].slice(0, 5).join("\n");
  }

  /** Why no worker will take the queue's jobs even when slots come free, or null if one will. */
  whyBlocked(needs: Needs): string | null {
    if (this.workers.length === 0) {
      return "No worker is connected to the farm and its Redis. Start one: evalfarm worker --help";
    }
    const workers = this.#newEnoughFor(needs);
    if (workers.length === 0) {
      return "Every worker runs an older evalfarm, which lacks what this run needs. Upgrade one.";
    }
    if (workers.some(({ state, offers }) => state === "ready" && !offers[needs.queue]?.missing)) return null;
    return (
      this.refusalOf(needs) ??
      "Each worker that could take it is draining, has lost its engine, or cannot reach a coordinator."
    );
  }

  #newEnoughFor({ spec_version }: Needs): WorkerHeartbeat[] {
    return this.workers.filter((worker) => worker.spec_version >= spec_version);
  }
}
