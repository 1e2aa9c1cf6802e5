import type { Overview, RunEntry, WatchedRun } from "@evalfarm/protocol";
import type { RunManager } from "../run-manager.ts";
import type { RunServices } from "../run.ts";
import type { ResponseCache } from "./response-cache.ts";

export type SpendSoFar = Pick<WatchedRun, "calls" | "spent_usd"> | undefined;

export async function overviewOf(
  { store, runs, scheduler }: RunServices & { runs: RunManager },
  entries: readonly RunEntry[],
  cachedSpend: ResponseCache<SpendSoFar>,
): Promise<Overview> {
  const watched: WatchedRun[] = [];
  for (const entry of entries) {
    const { id, status } = entry;
    const stored = store.runs.overviewOf(id);
    if (!stored) continue;
    const spend = status === "running" ? await cachedSpend(id, () => store.calls.closedSpend(id)) : undefined;
    const activity = { progress: runs.progressOf(id), waiting: scheduler.whyBlocked(id) };
    watched.push({ ...entry, ...stored, ...spend, ...activity });
  }
  const { queue, workers } = scheduler.load;
  return { runs: watched, queue, workers };
}
