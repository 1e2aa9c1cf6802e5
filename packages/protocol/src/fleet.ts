import { compiled } from "@evalfarm/util";
import * as z from "zod";
import { secondsSchema } from "./cases.ts";
import { jobNameSchema, runIdSchema, ticketedJobSchema } from "./job-keys.ts";
import { driverNameSchema, imagePinSchema, sandboxSettingsSchema } from "./sandbox.ts";

// Messages among a farm's coordinators and workers. Heartbeats carry full state, so a lost one does no harm.

/** A coordinator refuses a worker with another. 0.1.0 has version 1. */
export const FLEET_PROTOCOL = 3;
export const HEARTBEAT_INTERVAL_MS = 1000;

/** What the jobs in one queue require of a worker. All runs whose jobs require the same share the queue. */
export const jobRequirementsSchema = z.object({
  sandbox: sandboxSettingsSchema,
  /** Null until the image is pinned, and for jobs that each have their own. */
  image: imagePinSchema.nullable(),
  /** True for a `prepare` job, which checks the image before any other job runs. */
  isPreparing: z.boolean().default(false),
  timeout_seconds: secondsSchema,
  /** The lowest `spec_version` that the worker must support. An older one would ignore the job fields that it does not know. */
  spec_version: z.int().default(1),
});
export type JobRequirements = z.infer<typeof jobRequirementsSchema>;

const jobEnvelopeSchema = z.object({ id: z.string(), ticket: z.string(), job: jobNameSchema.loose() });
export type JobEnvelope = z.infer<typeof jobEnvelopeSchema>;

/** The data of a BullMQ job: one job under its own id, or a bundle of short ones. */
export const queuedJobsSchema = compiled(z.array(jobEnvelopeSchema).min(1));

/** A ticket starts with the edition of its run: a hash of the spec, which a resume may change. */
export function editionOfTicket(ticket: string): string {
  return ticket.slice(0, ticket.indexOf("."));
}

export const WORKER_STATES = ["ready", "draining", "unready"] as const;

/** A worker's answer to one queue's requirements. */
const queueOfferSchema = z.object({
  /** Why it cannot run the queue's jobs, or null if it can. */
  missing: z.string().nullable(),
  /** How many it could run at once, if it ran nothing else. */
  capacity: z.number(),
  /** Whether it could start one now. */
  has_room: z.boolean(),
});
export type QueueOffer = z.infer<typeof queueOfferSchema>;

/** What a worker publishes to the coordinators. */
export const workerHeartbeatSchema = z.object({
  name: z.string(),
  /** Null for the worker of a private farm whose run needs no sandbox. */
  driver: driverNameSchema.nullable(),
  /** The newest version of a run's spec that the worker supports. */
  spec_version: z.int(),
  state: z.enum(WORKER_STATES),
  slots: z.number(),
  /** By queue name. Absent until the worker has checked. */
  offers: z.record(z.string(), queueOfferSchema),
  /** The ids of its jobs, until their results are acknowledged. */
  started: z.array(z.string()),
  prefetched: z.array(z.string()),
  /** By job id: why it cannot get the job's image. */
  declined: z.record(z.string(), z.string()),
  /** The stopped runs of which it has no sandbox left. */
  killed: z.array(runIdSchema),
});
export type WorkerHeartbeat = z.infer<typeof workerHeartbeatSchema>;

/** One run's use of one queue. */
const queueDemandSchema = z.object({
  queue: z.string(),
  /** `JobRequirements`. Unparsed, so that a worker of another version can report that it cannot read them. */
  requirements: z.unknown(),
  spec_version: z.int(),
  /** Only jobs that use the same resource compete. `prepare` jobs use none. */
  resource: z.enum(["slots", "calls"]).nullable(),
  /** The jobs that no worker has, in Redis or not, by kind. */
  waiting: z.record(z.string(), z.int()),
  running: z.int(),
  /** How many workers can run the jobs. */
  workers: z.int(),
  /** What a worker with no room does: take jobs ahead of time, keep those that it took, or return them. */
  prefetch: z.enum(["take", "keep", "return"]),
});
export type QueueDemand = z.infer<typeof queueDemandSchema>;

const ledRunSchema = z.object({
  id: runIdSchema,
  user: z.string(),
  edition: z.string(),
  /** If so, workers kill its sandboxes. */
  is_stopped: z.boolean(),
  queues: z.array(queueDemandSchema),
});
export type LedRun = z.infer<typeof ledRunSchema>;

/** Whether a job with this ticket is wanted, by what these coordinators' runs say. Null if none of them is its run. */
export function runStatusFor(
  runs: readonly Omit<LedRun, "queues">[],
  run: string,
  ticket: string,
): "active" | "stopped" | "superseded" | null {
  // During a takeover, two coordinators list the run.
  const listed = runs.filter(({ id }) => id === run);
  const current = listed.filter(({ edition }) => edition === editionOfTicket(ticket));
  if (current.length === 0) return listed.length > 0 ? "superseded" : null;
  return current.some(({ is_stopped }) => is_stopped) ? "stopped" : "active";
}

/** What a coordinator publishes to the workers and the other coordinators: the runs that it leads. */
export const coordinatorHeartbeatSchema = z.array(ledRunSchema);

export const RETRY_CAUSES = ["fault", "returned", "lost"] as const;
export type RetryCause = (typeof RETRY_CAUSES)[number];

/** What a worker sends to any coordinator over HTTP. The defaults let one of another version be told so. */
export const checkInSchema = z.object({
  protocol: z.int().default(1),
  driver: driverNameSchema.nullable(),
  jobs: z.array(ticketedJobSchema).default([]).describe("Running jobs that may no longer be wanted."),
  retries: z
    .partialRecord(z.enum(RETRY_CAUSES), z.int().nonnegative())
    .default({})
    .describe("The jobs that went back to their queues since the last check-in, by cause."),
});
export type CheckIn = z.infer<typeof checkInSchema>;

export const checkInReplySchema = z.object({
  farm: z.string().describe("Names the farm's channels in Redis."),
  is_heard: z.boolean().describe("Whether the worker's heartbeats reach the coordinator through Redis."),
  wanted: z.array(z.boolean()).describe("For each of `jobs`, whether it is still wanted."),
});
export type CheckInReply = z.infer<typeof checkInReplySchema>;
