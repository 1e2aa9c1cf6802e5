import { realpath } from "node:fs/promises";
import { dirname } from "node:path";
import {
  DEFAULT_PROJECT,
  RUN_FOLDER_MARK,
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
import * as z from "zod";
import { ConfinedFolder } from "./confined-folder.ts";

/** A run's line in a list: what it is known by, how it ended, and its scores. */
export const ENTRY_FILE = "run.json";
export const ENTRY_SCHEMA_VERSION = "evalfarm.run.v1";

export const IDENTITY_FILE = `${RUN_FOLDER_MARK}/run.json`;

export type FolderEntry = RunEntry & { folder: string };

const reportSchema = z.object({
  run_id: runIdSchema,
  status: runStatusSchema.default("incomplete"),
  variants: sweepReportSchema.shape.variants.default([]),
  regrade: z.unknown().optional(),
});

/** A folder of version 0.1.0 has only its reports. It is named after the folder that holds its `runs`. */
async function entryFromReports(folder: ConfinedFolder): Promise<RunEntry | undefined> {
  const [sweep, climb] = [
    await folder.json("summary.json", reportSchema),
    await folder.json("loop.json", reportSchema),
  ];
  // A sweep that was killed has no report.
  const report = sweep ?? climb ?? (await folder.json(IDENTITY_FILE, reportSchema));
  const written = await folder.locate(sweep ? "summary.json" : climb ? "loop.json" : IDENTITY_FILE);
  if (!report || !written) return undefined;
  const verdict = await folder.json("hillclimb.json", z.object({ final: finalVerdictSchema }));
  const time = written.stats.mtime.toISOString();
  return {
    id: report.run_id,
    project: DEFAULT_PROJECT,
    user: "",
    command: climb ? "hillclimb-run" : report.regrade ? "regrade" : "sweep",
    config: "config.toml",
    name: nameAfter(dirname(folder.path).replace(/\/runs$/, "")),
    ...UNKNOWN_PROVENANCE,
    status: report.status,
    created_at: time,
    ended_at: time,
    scores: verdict
      ? scoreOf("default", verdict.final.headline)
      : report.variants.flatMap((variant) => scoreOf(variant.name, variant)),
  };
}

export async function entryIn(folder: ConfinedFolder): Promise<RunEntry | undefined> {
  return (await folder.json(ENTRY_FILE, runEntrySchema)) ?? entryFromReports(folder);
}

/** Undefined if it is no run folder. */
export async function readRunEntry(folder: string): Promise<FolderEntry | undefined> {
  const entry = await entryIn(new ConfinedFolder(await realpath(folder).catch(() => folder)));
  return entry && { ...entry, folder };
}
