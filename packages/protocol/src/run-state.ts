import * as z from "zod";
import { attemptLimitsSchema } from "./attempt-limits.ts";
import { auditReportSchema } from "./audits.ts";
import { hashSchema, relativePathSchema } from "./blobs.ts";
import { climbReportSchema } from "./climbs.ts";
import { runIdSchema } from "./job-keys.ts";
import { jobAverageSchema, runSpendSchema } from "./ledger.ts";
import { provenanceSchema } from "./provenance.ts";
import { reusedSchema, setupSchema } from "./reuse.ts";
import { imagePinSchema } from "./sandbox.ts";
import { intervalSchema } from "./slices.ts";
import { regradeSchema, sweepReportSchema } from "./verdicts.ts";

/** An `incomplete` or `interrupted` run can be resumed as it is. A `failed` run needs a fix from the user first. */
export const runStatusSchema = z.enum(["running", "complete", "incomplete", "interrupted", "failed"]);

export const runStateSchema = z.object({
  id: runIdSchema,
  status: runStatusSchema.describe(
    "An `incomplete` or `interrupted` run can be resumed. A `failed` one needs a fix first.",
  ),
  error: z.string().nullable().describe("Why the run did not complete."),
  /** Null until a worker has provided the images. */
  images: z
    .object({
      /** Both are null for tasks, each of which has its own, unless a climb needs a proposer. */
      app: imagePinSchema.nullable(),
      proposer: imagePinSchema.nullable(),
      /** The images that attempts have needed so far, each by its name or its build. */
      cases: z.array(z.tuple([z.string(), imagePinSchema])),
    })
    .nullable(),
  /** The exact version of each ready agent, by the NAME@VERSION that was asked for. */
  agents: z.record(z.string(), z.string()).optional(),
  /** As the workers reported it at the last start or resume. */
  setup: setupSchema.optional(),
  reused: reusedSchema
    .optional()
    .describe("What `--reuse` took from earlier runs. It is no part of `spend`."),
  /** False from a start or resume until a worker has confirmed the pinned images. Nothing runs before that. */
  prepared: z.boolean(),
  /** The limits on each attempt that are in force. */
  limits: attemptLimitsSchema.optional(),
  /** Why the last resume was refused. The run was left unchanged. */
  refusal: z.string().nullable(),
  notices: z.array(z.string()).describe("Messages for the user, in order."),
  /** Blobs that belong in the run folder, by their path there. */
  files: z.record(relativePathSchema, hashSchema),
  sweep: sweepReportSchema.nullable(),
  graded_twice: z
    .object({ outputs: z.int(), flipped: z.array(z.string()) })
    .nullable()
    .describe("How many `outputs` were graded twice, and the cases whose result `flipped`."),
  regrade: regradeSchema.nullable().describe("What a regrade changed."),
  audit: auditReportSchema.optional(),
  climb: climbReportSchema.nullable(),
  /** `spend` and `averages` are updated whenever the run stops. */
  spend: runSpendSchema
    .nullable()
    .describe("The totals of the model calls. Null if no sandbox has an upstream."),
  averages: z.array(jobAverageSchema),
});
export type RunState = z.infer<typeof runStateSchema>;

export function initialState(id: string): RunState {
  const results = { sweep: null, graded_twice: null, regrade: null, climb: null, spend: null, averages: [] };
  const start = { prepared: false, images: null, error: null, refusal: null, notices: [], files: {} };
  return { id, status: "running", ...start, ...results };
}

export const progressSchema = z.object({
  label: z.string(),
  total: z.int(),
  done: z.int(),
  /** The part of `done` that was already in the store. */
  reused: z.int(),
});
export type Progress = z.infer<typeof progressSchema>;

export const runViewSchema = z.object({
  /** Changes whenever `state` does. */
  revision: z.int(),
  state: runStateSchema,
  progress: progressSchema.nullable(),
  /** Why no worker can take the run's jobs, while none can. */
  waiting: z.string().nullable(),
});
export type RunView = z.infer<typeof runViewSchema>;

export const runScoreSchema = z.object({
  variant: z.string().describe("The variant's name."),
  score: z.number().describe("The mean of the cases' scores, from 0 to 1."),
  interval_95: intervalSchema.nullable().describe("The 95% interval of the score."),
  pass_rate: z.number().describe("The share of a case's checks that passed, averaged over cases."),
  cases: z.int().describe("How many cases were assessed."),
});
export type RunScore = z.infer<typeof runScoreSchema>;

export const runEntrySchema = z.object({
  id: runIdSchema.describe("The run's id."),
  project: z.string().describe("Its project on a farm."),
  user: z.string().describe("The name of the token that submitted it, or with no farm the `actor`."),
  command: z.enum(["sweep", "hillclimb-run", "regrade", "judge-run", "audit"]).describe("What started it."),
  config: z.string().describe("The config's path, as it was given."),
  ...provenanceSchema.shape,
  status: runStatusSchema.describe("How it ended, unless it is `running`."),
  created_at: z.string().describe("When it was submitted."),
  ended_at: z.string().nullable().describe("When it last stopped."),
  scores: z.array(runScoreSchema).describe("Once it has stopped. A climb's is that of its final test."),
});
export type RunEntry = z.infer<typeof runEntrySchema>;

/** Holds a run folder's own state. A folder that has it is a run folder, and stays out of snapshots. */
export const RUN_FOLDER_MARK = ".evalfarm";
