import * as z from "zod";
import { jobKeySchema, jobKindSchema } from "./job-keys.ts";
import { upstreamLimitsSchema, upstreamNameSchema } from "./upstreams.ts";

/** A call whose lease is not renewed for this long is settled at its reserved cost. */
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

/** A request to send one try of a model call. Its charge is an upper bound. */
export const reservationSchema = chargeSchema.extend({
  id: z.uuid(),
  /** The job's, or `simulator` for the simulated user of a `run` job, or `verifier` for that of a `task` job. */
  kind: z.enum([...jobKindSchema.options, "simulator", "verifier"]),
  key: jobKeySchema,
  /** Identifies one execution of the job, since a job may be run more than once. */
  execution: z.uuid(),
  /** The job's ticket, which the API requires. */
  ticket: z.string().optional(),
  upstream: upstreamNameSchema,
  model: z.string().nullable(),
  limits: upstreamLimitsSchema,
  exempt_tokens: exemptTokensSchema,
  /** False if the request has no output limit that the provider is sure to honour, which makes the charge a guess. */
  is_bounded: z.boolean(),
  /** Time since the sandbox made the call. The longest wait is admitted first. */
  waited_ms: z.number().nonnegative(),
});
export type Reservation = z.infer<typeof reservationSchema>;

/** Why a call of unknown price is refused under a `setting` in dollars. */
export function describeUnpriced(setting: string, upstream: string, model: string | null): string {
  return `${setting} needs the price of every call, and that of ${model === null ? "a call that names no model" : `"${model}"`} is unknown. Add it to [upstreams.${upstream}.prices] in the operator's config, or remove ${setting}`;
}

export const admissionSchema = z.discriminatedUnion("kind", [
  z.object({ kind: z.enum(["granted", "ask_again"]) }),
  z.object({ kind: z.literal("refused"), message: z.string() }),
]);
export type Admission = z.infer<typeof admissionSchema>;

const settlementSchema = z.object({
  id: z.uuid(),
  /** Null for a try that the provider rejected, or that was never sent. */
  charge: chargeSchema
    .extend({
      model: z.string().nullable(),
      exempt_tokens: exemptTokensSchema,
      estimated: z.boolean(),
      /** Whether the provider failed the try, so that it does not count as the command's spend. */
      wasted: z.boolean(),
    })
    .nullable(),
  /** Set for a call that a service answered, which has no charge. */
  is_answered: z.boolean().optional(),
  /** How long to pause all calls to the upstream after a rate limit. */
  pause_ms: z.number().nonnegative(),
});
export type Settlement = z.infer<typeof settlementSchema>;

/** A worker's pending ledger operations, batched into one request. */
export const ledgerBatchSchema = z.object({
  settlements: z.array(settlementSchema),
  reservations: z.array(reservationSchema),
  /** The ids of calls in flight, whose leases are to be renewed. */
  renewals: z.array(z.uuid()),
});
export type LedgerBatch = z.infer<typeof ledgerBatchSchema>;

export const admissionsSchema = z.object({ admissions: z.array(admissionSchema) });

/** The farm's shared rate limiter and record of spend. Both methods are idempotent. */
export interface Ledger {
  /** Returns at once, with an admission for each reservation. */
  post(operations: LedgerBatch): Promise<Admission[]>;
  /** Waits until the upstream's limits and the run's budget admit the call, or returns `ask_again` after a timeout. */
  reserve(reservation: Reservation, signal: AbortSignal): Promise<Admission>;
}

export const SPEND_PARTS = ["app", "retries", "graders", "proposer", "simulator"] as const;

/** One paid call: a line of `calls.jsonl`. */
export const ledgerEntrySchema = chargeSchema.extend({
  part: z
    .enum(SPEND_PARTS)
    .describe(
      "Who spent it: the `app`, `graders`, `proposer` or the user's `simulator`. `retries` is paid work whose result was not used: a failed call, or a job that was lost, stopped or run again.",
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
    .partialRecord(z.enum(SPEND_PARTS), totalSchema)
    .describe(
      "The same totals for `app`, `retries`, `graders` and `proposer`, and for a `simulator` that made calls.",
    ),
});
export type RunSpend = z.infer<typeof runSpendSchema>;

/** The mean duration and cost of one kind of job in one variant. A dry run estimates from these. */
export const jobAverageSchema = z.object({
  kind: jobKindSchema,
  variant: z.string(),
  jobs: z.int(),
  duration_ms: z.number(),
  cost_usd: z.number().nullable(),
});
export type JobAverage = z.infer<typeof jobAverageSchema>;
