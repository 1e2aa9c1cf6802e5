import {
  BASELINE,
  type ClimbReport,
  type RunEntry,
  type RunState,
  auditReportSchema,
  climbReportSchema,
  gateSchema,
  initialState,
  runStateSchema,
  sweepReportSchema,
  variantSchema,
  versionOf,
} from "@evalfarm/protocol";
import type { RunOutline } from "@evalfarm/ui/pages";
import * as z from "zod";
import { shardPath } from "../attempt-files.ts";
import { PARAMS_FILE } from "../params.ts";
import { CLIMB_FILE } from "../run-folder.ts";
import type { ConfinedFolder } from "../confined-folder.ts";

const NO_RESULTS =
  "Its folder has no results that can be read: it is still running, was killed, or is damaged.";

const { shape: climb } = climbReportSchema;
const headSchema = runStateSchema.pick({ error: true, spend: true, notices: true });
const optionsSchema = z.object({
  form: z.string(),
  variants: z.array(variantSchema).default([]),
  gate: gateSchema.optional(),
});
const summarySchema = headSchema.extend({
  ...sweepReportSchema.shape,
  regrade: runStateSchema.shape.regrade,
  options: optionsSchema,
});
const loopSchema = headSchema.extend({ steps: climb.steps, hidden_from_proposer: climb.hidden });
const verdictSchema = z.object({ noise: climb.noise, final: climb.final, options: optionsSchema });
const recordSchema = z.object({ record: z.object({ results: climb.results }) });

/** A run as its folder's documents tell it. Its `state` has what a page needs, and no more. */
export interface DocumentedRun {
  outline: RunOutline;
  state: RunState;
}

type Reading = Partial<RunState> & { options?: z.infer<typeof optionsSchema> };

async function readSweep(folder: ConfinedFolder): Promise<Reading | undefined> {
  const summary = await folder.json("summary.json", summarySchema);
  if (!summary) return undefined;
  const { error, spend, notices, regrade, options, ...sweep } = summary;
  return {
    error,
    spend,
    notices,
    regrade,
    options,
    sweep,
    audit: await folder.json("audit.json", auditReportSchema),
  };
}

async function readClimb(folder: ConfinedFolder): Promise<Reading | undefined> {
  const loop = await folder.json("loop.json", loopSchema);
  if (!loop) return undefined;
  const { steps, hidden_from_proposer: hidden, ...head } = loop;
  const { noise = null, final = null, options } = (await folder.json("hillclimb.json", verdictSchema)) ?? {};
  const recorded = await folder.json(CLIMB_FILE, climbReportSchema);
  if (recorded) return { ...head, options, climb: recorded };
  // A folder of version 0.1.0 lacks that file, and so does a copy that left out hidden ones.
  const results = (await folder.json(PARAMS_FILE, recordSchema))?.record.results ?? {};
  const later = steps.flatMap((step) =>
    step.decision === "keep" ? { name: versionOf(step), tree: "", result: step.result ?? "" } : [],
  );
  const kept: ClimbReport["kept"] = [{ name: BASELINE, tree: "", result: `${BASELINE}.json` }, ...later];
  const unshown = { sealed_tests: [], leaks: [], stopped: null };
  return { ...head, options, climb: { noise, hidden, steps, kept, results, final, ...unshown } };
}

export async function readRun(folder: ConfinedFolder, entry: RunEntry): Promise<DocumentedRun> {
  const { id, status, command, config } = entry;
  const reading = await (command === "hillclimb-run" ? readClimb(folder) : readSweep(folder));
  const { options, ...known }: Reading = reading ?? { error: NO_RESULTS };
  const lacksTraces = status === "complete" && !(await folder.locate(shardPath(1)));
  if (lacksTraces) known.error ??= "Its folder has no traces/, so its cases cannot be shown or compared.";
  const { form, variants = [], gate } = options ?? {};
  return {
    outline: { name: config, variants, gate, gradesItself: form === "evaluate" },
    state: { ...initialState(id), status, ...known },
  };
}
