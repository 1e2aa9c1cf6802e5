import type { WatchedRun } from "@evalfarm/protocol";
import { type AsyncState, useAsync } from "@evalfarm/ui/browser";
import { useSession } from "./session.ts";

export function useRun(id: string, isLive: boolean): AsyncState<WatchedRun> {
  const { api } = useSession();
  const load = async (): Promise<WatchedRun> => {
    const [run] = (await api.overview({ prefix: id, limit: 1 })).runs;
    if (run?.id === id) return run;
    throw new Error(`There is no run ${id} that your token may see.`);
  };
  return useAsync(id, load, isLive);
}
