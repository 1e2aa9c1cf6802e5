import { LIMITS } from "@evalfarm/util";
import * as z from "zod";

export const runIdSchema = z.uuid();

export const jobKindSchema = z.enum([
  "prepare",
  "run",
  "grade",
  "ask",
  "judge",
  "evaluate",
  "task",
  "propose",
]);

/** With the job's kind, this identifies one job. Only the first result for it is accepted. */
export const jobKeySchema = z.object({
  run: runIdSchema,
  /** The name of one pass over a version. Measuring the version again takes a new name. */
  measurement: z.string(),
  version: z.string(),
  variant: z.string(),
  /** A case's position, or whatever else tells jobs of one kind apart. */
  item: z.int(),
  repeat: z.int(),
});
export type JobKey = z.infer<typeof jobKeySchema>;

/** The key of the job with which the grader at `index` grades the attempt that has `key`. */
export function graderKey(key: JobKey, index: number): JobKey {
  return index === 0 ? key : { ...key, item: key.item + index * LIMITS.cases };
}

export function graderIndex({ item }: JobKey): number {
  return Math.floor(item / LIMITS.cases);
}

/** The position of the case that an app's or a grader's job is for. */
export function casePosition({ item }: JobKey): number {
  return item % LIMITS.cases;
}

/** The part of a job that a worker needs to report an error, even if it cannot parse the rest. */
export const jobNameSchema = z.object({ kind: jobKindSchema, key: jobKeySchema });

export function jobIdOf({ kind, key }: z.infer<typeof jobNameSchema>): string {
  return JSON.stringify([key.run, kind, key.measurement, key.version, key.variant, key.item, key.repeat]);
}

/** A job's name, with the coordinator's proof that it handed the job out. */
export const ticketedJobSchema = jobNameSchema.extend({ ticket: z.string() });
export type TicketedJob = z.infer<typeof ticketedJobSchema>;

/** Carries a `TicketedJob`, as JSON in base64url, in a worker's requests for blobs. */
export const TICKET_HEADER = "evalfarm-ticket";
