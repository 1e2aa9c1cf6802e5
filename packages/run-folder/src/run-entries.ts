import { readdir, realpath, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import {
  DEFAULT_PROJECT,
  type RunEntry,
  UNKNOWN_PROVENANCE,
  finalVerdictSchema,
  nameAfter,
  runEntrySchema,
  runIdSchema,
  runStatusSchema,
  scoreOf,
  sweepReportSchema,
} from "@evalfarm/protocol";
import { compareText } from "@evalfarm/util";
import * as z from "zod";
import { readStored } from "./stored-json.ts";

/** A run's line in a list: what it is known by, how it ended, and its scores. */
export const ENTRY_FILE = "run.json";
export const ENTRY_SCHEMA_VERSION = "evalfarm.run.v1";

const MAX_DEPTH = 4;

export type FolderEntry = RunEntry & { folder: string };

const reportSchema = z.object({
  run_id: runIdSchema,
  status: runStatusSchema,
  variants: sweepReportSchema.shape.variants.default([]),
  regrade: z.unknown().optional(),
});

/** A folder of version 0.1.0 has only its reports. It is named after the folder that holds its `runs`. */
async function entryFromReports(folder: string): Promise<RunEntry | undefined> {
  const sweep = await readStored(join(folder, "summary.json"), reportSchema);
  const report = sweep ?? (await readStored(join(folder, "loop.json"), reportSchema));
  if (!report) return undefined;
  const verdict = await readStored(join(folder, "hillclimb.json"), z.object({ final: finalVerdictSchema }));
  const time = (await stat(join(folder, sweep ? "summary.json" : "loop.json"))).mtime.toISOString();
  return {
    id: report.run_id,
    project: DEFAULT_PROJECT,
    user: "",
    command: !sweep ? "hillclimb-run" : sweep.regrade ? "regrade" : "sweep",
    config: "config.toml",
    name: nameAfter(dirname(await realpath(folder)).replace(/\/runs$/, "")),
    ...UNKNOWN_PROVENANCE,
    status: report.status,
    created_at: time,
    ended_at: time,
    scores: verdict
      ? scoreOf("default", verdict.final.headline)
      : report.variants.flatMap((variant) => scoreOf(variant.name, variant)),
  };
}

/** Undefined if it is no run folder. */
export async function readRunEntry(folder: string): Promise<FolderEntry | undefined> {
  const entry =
    (await readStored(join(folder, ENTRY_FILE), runEntrySchema)) ?? (await entryFromReports(folder));
  return entry && { ...entry, folder };
}

async function* entriesBelow(folder: string, depth: number): AsyncGenerator<FolderEntry> {
  const own = await readRunEntry(folder);
  if (own) yield own;
  if (own || depth === MAX_DEPTH) return;
  for (const child of await readdir(folder, { withFileTypes: true }).catch(() => [])) {
    const isSearched = child.isDirectory() && !child.name.startsWith(".") && child.name !== "node_modules";
    if (isSearched) yield* entriesBelow(join(folder, child.name), depth + 1);
  }
}

/** The run folders in or below a folder, oldest first. Of several copies of a run, the one that ended last counts. */
export async function findRunFolders(root: string): Promise<FolderEntry[]> {
  const byId = new Map<string, FolderEntry>();
  for await (const entry of entriesBelow(root, 0)) {
    const known = byId.get(entry.id);
    if (!known || (entry.ended_at ?? "") > (known.ended_at ?? "")) byId.set(entry.id, entry);
  }
  return [...byId.values()].sort(
    (a, b) => compareText(a.created_at, b.created_at) || compareText(a.id, b.id),
  );
}
