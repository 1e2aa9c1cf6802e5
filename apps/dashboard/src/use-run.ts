import type { WatchedRun } from "@evalfarm/protocol";
import { type AsyncState, useAsync } from "@evalfarm/ui/browser";
import { IS_LOCAL, useSession } from "./session.ts";

const ID_CHARS = 36;

/** Follows a run. Empty if `id` is, which may be the start of one. */
export function useRun(id = ""): AsyncState<WatchedRun | undefined> {
  const { api } = useSession();
  const load = async (): Promise<WatchedRun | undefined> => {
    const prefix = id.trim().toLowerCase();
    if (id === "") return undefined;
    const [run, other] =
      prefix && prefix.length <= ID_CHARS ? (await api.overview({ prefix, limit: 2 })).runs : [];
    if (other) throw new Error(`Several runs have an id that starts with ${id}. Give more of it.`);
    if (run) return run;
    throw new Error(`There is no run ${id} ${IS_LOCAL ? "in this folder" : "that your token may see"}.`);
  };
  return useAsync(id, load, id !== "");
}
