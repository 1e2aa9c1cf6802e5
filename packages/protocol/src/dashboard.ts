import * as z from "zod";
import { listedRunSchema, runListSchema } from "./api.ts";
import { statusSchema } from "./attempts.ts";
import { splitSchema } from "./cases.ts";
import { WORKER_STATES } from "./fleet.ts";
import { gradeSchema } from "./grades.ts";
import { driverNameSchema } from "./sandbox.ts";

/** The part of an attempt that a page lists, filters and searches. Held-out and sealed cases have no text here. */
export const previewSchema = z.object({
  /** A variant, a version or a result file. */
  column: z.string(),
  case_id: z.string(),
  split: splitSchema.nullable(),
  repeat: z.int(),
  status: statusSchema,
  /** Null for an `error`. */
  score: z.number().nullable(),
  /** Each assessed check's score, each metric, and the attempt's score for each tag, by `kind:name`. */
  values: z.record(z.string(), z.number()).optional(),
  /** The checks' weights that are not 1, by their keys in `values`. */
  weights: z.record(z.string(), z.number()).optional(),
  /** What some checks were, if the status does not say so. */
  partly: z.array(z.enum(["passed", "unassessed"])).optional(),
  /** Set for a test that its suite skipped. */
  skipped: z.literal(true).optional(),
  label: gradeSchema.shape.label,
  truncated: z.boolean(),
  input: z.string(),
  output: z.string(),
  /** Why the attempt did not pass. */
  reason: z.string(),
  /** The location of the whole attempt. In the API, a path below `/v1/`. */
  trace: z.string(),
});
export type Preview = z.infer<typeof previewSchema>;

const watchedRunSchema = listedRunSchema.extend({
  /** Changes whenever the run's state does. */
  revision: z.int(),
  /** Under `view`: the run's folder. */
  folder: z.string().optional(),
  /** Why no worker can take the run's jobs, while none can. */
  waiting: z.string().nullable(),
  /** Why the run's last resume was refused. */
  refusal: z.string().nullable(),
  /** The cost of the finished model calls. Null if one has no price. */
  spent_usd: z.number().nullable(),
  calls: z.int(),
  budget_usd: z.number().nullable(),
  /** The variants that a comparison can choose among. */
  variants: z.array(z.string()),
});
export type WatchedRun = z.infer<typeof watchedRunSchema>;

export const MAX_FILTER_CHOICES = 200;

/** The evals and branches of the latest runs, the most recently used first. */
export const filterChoicesSchema = z.object({ names: z.array(z.string()), branches: z.array(z.string()) });
export type FilterChoices = z.infer<typeof filterChoicesSchema>;

/** The runs are of the caller's projects. The queue and the workers are the whole farm's, and `view` has none. */
export const overviewSchema = z.object({
  runs: z.array(watchedRunSchema),
  next: runListSchema.shape.next,
  queue: z
    .object({
      /** By kind of job. */
      waiting: z.record(z.string(), z.int()),
      running: z.int(),
      unplaceable: z.int(),
      slots: z.number(),
      has_redis: z.boolean(),
    })
    .optional(),
  workers: z
    .array(
      z.object({
        name: z.string(),
        driver: driverNameSchema.nullable(),
        state: z.enum([...WORKER_STATES, "gone"]),
        jobs: z.int(),
        slots: z.number(),
      }),
    )
    .optional(),
});
export type Overview = z.infer<typeof overviewSchema>;
