import * as z from "zod";
import { jobKeySchema, jobKindSchema } from "./job-keys.ts";
import { upstreamLimitsSchema, upstreamNameSchema } from "./upstreams.ts";

/** A call whose worker stays silent for this long is taken to be over, at its reserved cost. */
export const CALL_LEASE_MS = 20_000;

const chargeSchema = z.object({
  tokens: z.int().nonnegative().describe("Input and output tokens together."),
  cost_usd: z
    .number()
    .nonnegative()
    .nullable()
    .describe("The cost in dollars, or null where a model's price is unknown."),
});
export type Charge = z.infer<typeof chargeSchema>;

/** The part of `tokens` that the provider leaves out of its rate limit. */
const exemptTokensSchema = z.int().nonnegative().optional();

/** Asks for one try at one model call. The charge is the most that it should come to. */
export const reservationSchema = chargeSchema.extend({
  id: z.uuid(),
  kind: jobKindSchema,
  key: jobKeySchema,
  /** One sandbox's run of the job, which may be run more than once. */
  execution: z.uuid(),
  upstream: upstreamNameSchema,
  model: z.string().nullable(),
  limits: upstreamLimitsSchema,
  exempt_tokens: exemptTokensSchema,
  /** False where the request sets no limit on its output that the provider is sure to keep, so that the charge is a guess. */
  is_bounded: z.boolean(),
  /** Since the sandbox made the call. The oldest goes first. */
  waited_ms: z.number().nonnegative(),
});
export type Reservation = z.infer<typeof reservationSchema>;

export const admissionSchema = z.discriminatedUnion("kind", [
  z.object({ kind: z.enum(["granted", "ask_again"]) }),
  z.object({ kind: z.literal("refused"), message: z.string() }),
]);
export type Admission = z.infer<typeof admissionSchema>;

const settlementSchema = z.object({
  id: z.uuid(),
  /** Null for a try that the provider turned away, or that was never sent. */
  charge: chargeSchema
    .extend({
      model: z.string().nullable(),
      exempt_tokens: exemptTokensSchema,
      estimated: z.boolean(),
      /** Whether the provider failed it, so that it is none of the command's own spend. */
      wasted: z.boolean(),
    })
    .nullable(),
  /** How long the provider asked everyone to stay away. */
  pause_ms: z.number().nonnegative(),
});
export type Settlement = z.infer<typeof settlementSchema>;

/** All that a worker has for the ledger at one moment, so that a busy one makes few requests. */
export const postingSchema = z.object({
  settlements: z.array(settlementSchema),
  reservations: z.array(reservationSchema),
  /** The ids of calls that are still under way. */
  renewals: z.array(z.uuid()),
});
export type Posting = z.infer<typeof postingSchema>;

export const admissionsSchema = z.object({ admissions: z.array(admissionSchema) });

/** The farm's one limiter and record of spend. Each call is safe to repeat. */
export interface Ledger {
  /** Answers at once, for each reservation in turn. */
  post(posting: Posting): Admission[] | Promise<Admission[]>;
  /** Answers when the upstream's limits and the run's budget let the call go, or after a while. */
  reserve(reservation: Reservation, signal: AbortSignal): Promise<Admission>;
}

export const SPEND_PARTS = ["app", "retries", "graders", "proposer"] as const;

/** One paid call: a line of `calls.jsonl`. */
export const ledgerEntrySchema = chargeSchema.extend({
  part: z
    .enum(SPEND_PARTS)
    .describe(
      "Who spent it: the `app`, `graders` or `proposer`. `retries` is paid work whose result was not used: a failed call, or a job that was lost, stopped or run again.",
    ),
  ...jobKeySchema.pick({ measurement: true, version: true, variant: true, repeat: true }).shape,
  upstream: z.string().describe("The upstream that was called."),
  model: z.string().nullable().describe("The model, or null where the call named none."),
  estimated: z
    .boolean()
    .describe("Whether the figures are estimates, because the provider reported no final usage."),
});
export type LedgerEntry = z.infer<typeof ledgerEntrySchema>;

const totalSchema = chargeSchema.extend({
  calls: z.int().describe("The number of paid calls."),
  estimated_calls: z.int().describe("Calls for which the provider reported no final usage."),
  unpriced_calls: z.int().describe("Calls of unknown price. With any of these, `cost_usd` is null."),
});
export type SpendTotal = z.infer<typeof totalSchema>;

export const runSpendSchema = totalSchema.extend({
  budget_usd: z.number().nullable().describe("The run's budget, or null for none."),
  parts: z
    .record(z.enum(SPEND_PARTS), totalSchema)
    .describe("The same totals for `app`, `retries`, `graders` and `proposer`."),
});
export type RunSpend = z.infer<typeof runSpendSchema>;

/** What one job of a kind and variant took on average, from which a later run is estimated. */
export const jobAverageSchema = z.object({
  kind: jobKindSchema,
  variant: z.string(),
  jobs: z.int(),
  duration_ms: z.number(),
  cost_usd: z.number().nullable(),
});
export type JobAverage = z.infer<typeof jobAverageSchema>;
