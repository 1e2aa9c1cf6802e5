import * as z from "zod";
import { hashSchema } from "./blobs.ts";
import { runSpecSchema } from "./run-spec.ts";
import { progressSchema, runEntrySchema } from "./run-state.ts";

export const hashListSchema = z.object({ hashes: z.array(hashSchema) });

/** Where a worker may PUT a blob, with these headers and no token. */
const uploadLinkSchema = z.object({
  id: z.string(),
  url: z.url(),
  headers: z.record(z.string(), z.string()),
});
export type UploadLink = z.infer<typeof uploadLinkSchema>;

export const uploadOfferSchema = z.object({
  link: uploadLinkSchema.nullable().describe("Null if the blob must go through the coordinator."),
});

export const acceptanceSchema = z.object({ accepted: z.array(z.boolean()) });

export const listedRunSchema = runEntrySchema.extend({ progress: progressSchema.nullable() });
export type ListedRun = z.infer<typeof listedRunSchema>;

export const runListSchema = z.object({
  runs: z.array(listedRunSchema),
  next: z.int().nullable().describe("The `before` of the next page. Null on the last."),
});

export const submittedSchema = runEntrySchema.extend({ spec: runSpecSchema });
export type SubmittedRun = z.infer<typeof submittedSchema>;

/** The body of every reply that is not a success. */
export const apiErrorSchema = z.object({ message: z.string() });
