import { statSync } from "node:fs";
import type { FarmClient } from "@evalfarm/client";
import {
  type ListedRun,
  type RunFilter,
  type RunListing,
  type Trend,
  type TrendFilter,
  listRuns,
  trendOf,
} from "@evalfarm/protocol";
import { type FolderEntry, findRunFolders } from "@evalfarm/run-folder";
import { UserError } from "@evalfarm/util";
import type { Defer } from "../cleanup.ts";
import { connectTo } from "../farm/shared.ts";

export interface HistoryFlags {
  farm?: string;
  folder?: string;
  project?: string;
}

/** A run on a farm has no `folder`. */
export type PastRun = ListedRun & { folder?: string };

/** Where past runs are: on a farm, or in run folders. */
export interface RunHistory {
  /** Completes "No run …", as in "on the farm". */
  place: string;
  /** Null for run folders. */
  client: FarmClient | null;
  list(filter: RunFilter): Promise<RunListing<PastRun>>;
  trend(filter: TrendFilter): Promise<Trend>;
}

export function farmHistory(client: FarmClient): RunHistory {
  return {
    place: "on the farm",
    client,
    list: (filter) => client.runPage(filter),
    trend: ({ name, ...filter }) => client.trend(name, filter),
  };
}

export function folderHistory(folder = "."): RunHistory {
  if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory()) {
    throw new UserError(`--folder ${folder} is not a folder. Give one that has run folders in or below it.`);
  }
  let found: Promise<FolderEntry[]> | undefined;
  const entries = async (): Promise<PastRun[]> =>
    (await (found ??= findRunFolders(folder))).map((entry) => ({ ...entry, progress: null }));
  return {
    place: `below ${folder === "." ? "this folder" : folder}`,
    client: null,
    list: async (filter) => listRuns(await entries(), filter),
    async trend(filter) {
      const all = await entries();
      return trendOf(filter, (given) => listRuns(all, given));
    },
  };
}

/** `--folder` wins, since a farm's address is mostly set in the environment. */
export function openHistory({ farm, folder }: HistoryFlags, defer: Defer, byDefault = "."): RunHistory {
  if (folder !== undefined) return folderHistory(folder);
  return farm ? farmHistory(connectTo(farm, defer)) : folderHistory(byDefault);
}

export function looksLikeRunId(text: string): boolean {
  return /^[\da-f]{4}[\da-f-]{0,32}$/i.test(text);
}

/** @param start a run's id, or the start of one. */
export async function findRun(history: RunHistory, start: string): Promise<PastRun> {
  const filter = { prefix: start.toLowerCase(), limit: 2 };
  const [only, another] = looksLikeRunId(start) ? (await history.list(filter)).runs : [];
  if (only && !another) return only;
  throw new UserError(
    `${another ? "Several runs have" : "No run has"} an id that starts with "${start}" ${history.place}. Give four or more characters of one from \`evalfarm runs list\`.`,
  );
}
