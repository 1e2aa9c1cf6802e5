import { type RunEntry, type WatchedRun, trendOf } from "@evalfarm/protocol";
import { unknownRun } from "../run-manager.ts";
import { responseCache } from "../dashboard/response-cache.ts";
import { runPage } from "../dashboard/run-page.ts";
import type { RunSource } from "../dashboard/run-source.ts";
import { viewOf } from "../dashboard/stored-view.ts";
import type { ApiServices } from "./services.ts";

export function storeSource({ store, runs, scheduler, threads }: ApiServices): RunSource {
  const cachedSpend = responseCache<Pick<WatchedRun, "calls" | "spent_usd"> | undefined>();
  async function watch(entry: RunEntry): Promise<WatchedRun[]> {
    const { id, status } = entry;
    const stored = await store.runs.overviewOf(id);
    if (!stored) return [];
    const spend = status === "running" && (await cachedSpend(id, () => store.calls.closedSpend(id)));
    const activity = status === "running" ? runs.activityOf(id) : { progress: null, waiting: null };
    return [{ ...entry, ...stored, ...spend, ...activity }];
  }
  return {
    isLocal: false,
    async overview(filter, visible) {
      const { runs: entries, next } = await store.runs.list(filter, visible);
      const watched = (await Promise.all(entries.map(watch))).flat();
      const { queue, workers } = scheduler.farmLoad;
      return { runs: watched, next, queue, workers };
    },
    filterChoices: (name, visible) => store.runs.filterChoices(name, visible),
    trend: (filter, visible) => trendOf(filter, (measured) => store.runs.list(measured, visible)),
    async open(id, visible) {
      const run = await runs.find(id);
      if (visible && !visible.includes(run.owner.project)) throw unknownRun(id);
      return viewOf(store, run);
    },
    // Only a sweep's page reads its attempts.
    page: (run) =>
      run.command === "hillclimb-run" ? runPage(run) : threads.runQuery([run.state.id], "page", run.state.id),
    compare(baseline, current) {
      const [before, after] = [baseline.run.state.id, current.run.state.id];
      const sides = [
        { id: before, variant: baseline.variant },
        { id: after, variant: current.variant },
      ] as const;
      return threads.runQuery([before, after], "comparison", ...sides);
    },
  };
}
