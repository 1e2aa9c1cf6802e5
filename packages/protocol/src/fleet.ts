import * as z from "zod";
import { secondsSchema } from "./cases.ts";
import { jobNameSchema, runIdSchema } from "./job-keys.ts";
import { driverNameSchema, imagePinSchema, sandboxSettingsSchema } from "./sandbox.ts";

// Messages between a coordinator and its workers. Heartbeats and orders carry full state, so a lost one does no harm.
// Do not rename their keys: in an upgrade, the previous release's workers keep running with the new coordinator.

export const HEARTBEAT_INTERVAL_MS = 1000;

const RESOURCES = ["slots", "memory", "cpus", "calls"] as const;
/** Tolerance for floating-point sums of fractional cores. */
const ROUNDING = 1e-6;

const amount = z.number().nonnegative();
/** `calls` counts the jobs that need no sandbox. It is absent for all others, since an older worker would refuse it. */
const resourcesSchema = z.object({ slots: amount, memory: amount, cpus: amount, calls: amount.optional() });
export type Resources = z.infer<typeof resourcesSchema>;

export const NO_RESOURCES: Readonly<Resources> = { slots: 0, memory: 0, cpus: 0 };

/** A running total of jobs' reservations. It resets with the last job, so that rounding errors do not accumulate. */
export class ReservedResources {
  #total = NO_RESOURCES;
  #jobs = 0;

  get total(): Resources {
    return this.#total;
  }

  add(reserve: Resources): void {
    this.#change(reserve, 1);
  }

  remove(reserve: Resources): void {
    this.#change(reserve, -1);
  }

  #change(by: Resources, sign: number): void {
    const { slots, memory, cpus, calls = 0 } = this.#total;
    this.#jobs += sign;
    this.#total =
      this.#jobs === 0
        ? NO_RESOURCES
        : {
            slots: slots + sign * by.slots,
            memory: memory + sign * by.memory,
            cpus: cpus + sign * by.cpus,
            calls: calls + sign * (by.calls ?? 0),
          };
  }
}

export function fitsWithin(more: Resources, used: Resources, capacity: Resources): boolean {
  return RESOURCES.every(
    (name) => !more[name] || (used[name] ?? 0) + more[name] <= (capacity[name] ?? 0) + ROUNDING,
  );
}

/** What the jobs in one of a run's queues require of a worker. */
export const jobRequirementsSchema = z.object({
  run: runIdSchema,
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

/**
 * The resources that a job reserves: those in its config, or else its slot's share of the worker. A `prepare` job
 * reserves none, so that a new run never waits to be checked.
 * @param slots the fraction of one slot that the job takes.
 */
export function resourcesFor(
  { sandbox: { caps, reserve, none }, isPreparing }: JobRequirements,
  capacity: Resources,
  slots: number,
): Resources {
  if (isPreparing) return NO_RESOURCES;
  if (none) return { calls: 1, ...NO_RESOURCES };
  return {
    slots,
    memory: reserve.memory ?? Math.floor(Math.min(caps.memory, (slots * capacity.memory) / capacity.slots)),
    cpus: reserve.cpus ?? Math.min(caps.cpus, (slots * capacity.cpus) / capacity.slots),
  };
}

/** One try at a job, as sent to a worker. `id` identifies this execution in heartbeats, results and the ledger. */
export const dispatchedJobSchema = z.object({
  id: z.uuid(),
  reserve: resourcesSchema,
  isLast: z.boolean(),
  job: jobNameSchema.loose(),
});
export type DispatchedJob = z.infer<typeof dispatchedJobSchema>;

/** A job that a worker has. Each heartbeat that lists it renews its lease. `ticket` is the execution's id. */
const leasedJobSchema = jobNameSchema.extend({ ticket: z.uuid(), reserve: resourcesSchema });
export type LeasedJob = z.infer<typeof leasedJobSchema>;

/** A job that a worker gives back without a result. A `fault` uses up one of its tries, and `returned` does not. */
const returnedJobSchema = z.object({
  ticket: z.uuid(),
  cause: z.enum(["fault", "returned"]),
  /** Why the worker cannot get the job's image. It is not sent this job again. */
  lacks: z.string().optional(),
});
export type ReturnedJob = z.infer<typeof returnedJobSchema>;

export const WORKER_STATES = ["ready", "draining", "unready"] as const;

export const heartbeatSchema = z.object({
  name: z.string().max(300),
  /** Null for the worker of a private farm whose run needs no sandbox. */
  driver: driverNameSchema.nullable(),
  /** The newest version of a run's spec that the worker supports. */
  spec_version: z.int().default(1),
  state: z.enum([...WORKER_STATES, "gone"]),
  capacity: resourcesSchema,
  /** The maximum concurrency, which is reached when jobs mostly wait on a model. */
  most_jobs: z.int().positive(),
  /** How many slots' worth of extra jobs the worker takes, to create their sandboxes in advance. */
  ahead: z.int().nonnegative(),
  holding: z.array(leasedJobSchema),
  returns: z.array(returnedJobSchema),
  /** By queue id: why the worker cannot run its jobs, or null if it can. Absent until the worker has checked. */
  lacks: z.record(z.uuid(), z.string().nullable()),
});
export type Heartbeat = z.infer<typeof heartbeatSchema>;

export const workerOrdersSchema = z.object({
  revision: z.string(),
  /** The executions whose sandboxes must be killed. */
  cancel: z.array(z.uuid()),
  /** False while runs compete for slots. The worker must then return the jobs that it has prefetched. */
  may_prepare: z.boolean(),
  /** Each queue's `JobRequirements`. Unparsed, so that a worker of another version can report that it cannot read them. */
  lanes: z.record(z.uuid(), z.unknown()),
});
export type WorkerOrders = z.infer<typeof workerOrdersSchema>;
