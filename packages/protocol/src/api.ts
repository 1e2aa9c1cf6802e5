import * as z from "zod";
import { hashSchema } from "./blobs.ts";
import { runSpecSchema } from "./run-spec.ts";
import { progressSchema, runEntrySchema } from "./run-state.ts";
import { projectSchema } from "./tokens.ts";

export const hashListSchema = z.object({ hashes: z.array(hashSchema) });

export const acceptanceSchema = z.object({ accepted: z.array(z.boolean()) });

export const runFilterSchema = z.object({
  project: projectSchema.optional(),
  /** The start of an id. */
  prefix: z.string().max(36).optional(),
  limit: z.coerce.number().int().min(1).max(10_000).default(50),
});
export type RunFilter = z.infer<typeof runFilterSchema>;

export const listedRunSchema = runEntrySchema.extend({ progress: progressSchema.nullable() });
export type ListedRun = z.infer<typeof listedRunSchema>;

export const runListSchema = z.object({ runs: z.array(listedRunSchema) });

export const submittedSchema = runEntrySchema.extend({ spec: runSpecSchema });
export type SubmittedRun = z.infer<typeof submittedSchema>;

/** The body of every reply that is not a success. */
export const apiErrorSchema = z.object({ message: z.string() });
