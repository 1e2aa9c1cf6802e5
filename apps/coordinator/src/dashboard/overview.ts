import type { Overview, RunEntry, WatchedRun } from "@evalfarm/protocol";
import type { RunManager } from "../run-manager.ts";
import type { Scheduler } from "../scheduling/scheduler.ts";
import type { Store } from "../store/store.ts";
import type { ResponseCache } from "./response-cache.ts";

export type SpendSoFar = Pick<WatchedRun, "calls" | "spent_usd"> | undefined;

export async function overviewOf(
  { store, runs, scheduler }: { store: Store; runs: RunManager; scheduler: Scheduler },
  entries: readonly RunEntry[],
  cachedSpend: ResponseCache<SpendSoFar>,
): Promise<Overview> {
  const watched: WatchedRun[] = [];
  for (const entry of entries) {
    const { id, status } = entry;
    const stored = store.runs.overviewOf(id);
    if (!stored) continue;
    const live = status === "running" ? await cachedSpend(id, () => store.calls.closedSpend(id)) : undefined;
    watched.push({
      ...entry,
      ...stored,
      ...live,
      progress: runs.progressOf(id),
      waiting: scheduler.obstacleTo(id),
    });
  }
  const { waiting, running, unplaceable, slots, hasRedis } = scheduler.load;
  return {
    runs: watched,
    queue: { waiting, running, unplaceable, slots, has_redis: hasRedis },
    workers: [...scheduler.dispatcher.fleet.values()].map(({ report, state, assignments }) => ({
      name: report.name,
      driver: report.driver,
      state,
      jobs: assignments.size,
      slots: report.capacity.slots,
    })),
  };
}
