// The run folder's files are assembled from several schemas. test/docs/manual.test.ts checks these against real files.
import {
  attemptSchema,
  climbReportSchema,
  finalVerdictSchema,
  ledgerEntrySchema,
  noiseSchema,
  runStateSchema,
  sweepReportSchema,
} from "@evalfarm/protocol";
import * as z from "zod";

const state = runStateSchema.shape;
const climb = climbReportSchema.shape;
const options = z.object({}).loose().describe("The settings that the decisions depend on.");
const schema_version = z.string().describe("The file's format.");
const notices = state.notices.describe("Notes and warnings for the user.");

const common = z.object({
  schema_version,
  run_id: state.id.describe("The run's id."),
  status: state.status.describe(
    "`incomplete` and `interrupted` runs can be resumed. `failed` needs a fix of yours.",
  ),
  error: state.error.describe("Why the run did not complete."),
  graded_twice: state.graded_twice.describe(
    "How many `outputs` were graded twice, and the cases that `flipped`.",
  ),
  spend: state.spend.describe("The totals of `calls.jsonl`. Null with no upstreams."),
  image: z.object({}).loose().nullable().describe("The image that the run is pinned to."),
  notices,
});

const decisions = {
  recommendation: finalVerdictSchema.shape.recommendation
    .nullable()
    .describe("The verdict. Null until the end."),
  merge_recommended: z.boolean().describe("Whether the verdict is one of the merges."),
  kept: z.string().nullable().describe("The last kept version's result file."),
  steps: climb.steps.describe("Each step's decision."),
};

const ATTEMPT_KEY = { version: true, measurement: true, variant: true, repeat: true } as const;

export const RUN_FILES = {
  "attempts.jsonl": attemptSchema
    .pick({
      ...ATTEMPT_KEY,
      case_id: true,
      split: true,
      status: true,
      checks: true,
      message: true,
      output: true,
      duration_ms: true,
      usage: true,
      cost_usd: true,
    })
    .extend({
      cost_is_estimate: z.literal(true).optional().describe("Set if a call's usage was estimated."),
      passed: z.boolean().nullable().describe("Null for an `error`."),
      trace: z
        .object({})
        .loose()
        .describe("The `file`, `offset` and `bytes` of the attempt's line in `traces/`."),
    }),
  "traces/0001.jsonl": attemptSchema,
  "calls.jsonl": ledgerEntrySchema.extend(attemptSchema.pick(ATTEMPT_KEY).shape),
  "summary.json": common.extend({
    ...sweepReportSchema.omit({ rules_version: true }).shape,
    regrade: state.regrade.describe("For a regrade, what it changed."),
    options,
  }),
  "loop.json": common.extend({
    status_reason: z.string().describe("`max_iterations`, `stopped_below_noise`, or else the status."),
    hidden_from_proposer: climb.hidden.describe("The workspace files that the proposer did not get."),
    ...decisions,
  }),
  "hillclimb.json": z.object({
    schema_version,
    ...decisions,
    noise: noiseSchema.nullable().describe("The baseline's noise and headroom."),
    final: climb.final.describe("The kept version against the baseline."),
    options,
    notices,
  }),
};
