import type { LedRun } from "@evalfarm/protocol";
import { sum } from "@evalfarm/util";
import type { FarmLoad } from "../metrics.ts";
import { waitingIn } from "./admission.ts";
import type { Fleet } from "./fleet.ts";

/** The jobs of these runs, and all of the farm's workers. */
export function loadOf(runs: readonly LedRun[], fleet: Fleet, hasRedis: boolean): FarmLoad {
  const demands = runs.flatMap(({ queues }) => queues);
  const waiting: Record<string, number> = {};
  for (const [kind, jobs] of demands.flatMap((demand) => Object.entries(demand.waiting))) {
    waiting[kind] = (waiting[kind] ?? 0) + jobs;
  }
  const queue = {
    waiting,
    running: sum(demands, ({ running }) => running),
    unplaceable: sum(demands, (demand) => (fleet.whyBlocked(demand) ? waitingIn(demand) : 0)),
    slots: sum(fleet.workers, ({ state, slots }) => (state === "ready" ? slots : 0)),
    has_redis: hasRedis,
  };
  const workers = fleet.workers.map(({ name, driver, state, slots, started, prefetched }) => {
    return { name, driver, state, slots, jobs: started.length + prefetched.length };
  });
  return { queue, workers, activeRuns: runs.filter(({ is_stopped }) => !is_stopped).length };
}
