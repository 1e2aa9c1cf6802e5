import * as protocol from "@evalfarm/protocol";
import * as z from "zod";

const { attemptSchema, climbReportSchema, runStateSchema } = protocol;
const climb = climbReportSchema.shape;
const ATTEMPT_KEY = { version: true, measurement: true, variant: true, repeat: true } as const;

const state = runStateSchema.pick({
  status: true,
  error: true,
  graded_twice: true,
  spend: true,
  reused: true,
  notices: true,
});

/** The stored fields that each file of a run folder has. test/docs/examples.test.ts compares them with real files. */
export const RUN_FILES = {
  "attempts.jsonl": attemptSchema
    .pick({
      ...ATTEMPT_KEY,
      case_id: true,
      split: true,
      status: true,
      checks: true,
      metrics: true,
      label: true,
      message: true,
      output: true,
      duration_ms: true,
      usage: true,
      cost_usd: true,
      reused_from: true,
    })
    .extend({ score: z.number().nullable().describe("From 0 to 1. Null for an `error`.") }),
  "traces/0001.jsonl": attemptSchema,
  "calls.jsonl": protocol.ledgerEntrySchema.extend(attemptSchema.pick(ATTEMPT_KEY).shape),
  "summary.json": state.extend({
    ...protocol.sweepReportSchema.omit({ rules_version: true }).shape,
    regrade: runStateSchema.shape.regrade,
  }),
  "run.json": protocol.runEntrySchema,
  "loop.json": state.extend({
    hidden_from_proposer: climb.hidden,
    attempts: z.int().nullable().describe("All attempts so far, the final test's included."),
    kept_variant: z.string().nullable().describe("The kept version's variant."),
    frontier: z
      .array(protocol.frontierPointSchema)
      .describe("What a climb over variants tried, from the cheapest up."),
    steps: climb.steps,
  }),
  "hillclimb.json": z.object({ steps: climb.steps, noise: climb.noise, final: climb.final }),
};
