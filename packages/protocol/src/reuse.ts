import { dollars, pluralize, sum } from "@evalfarm/util";
import * as z from "zod";
import { hashSchema } from "./blobs.ts";
import { jobKindSchema, runIdSchema } from "./job-keys.ts";

export const MAX_REUSE_SOURCES = 100;

/**
 * Hashes of what a job depends on that only its worker knows: each upstream's address and settings, by its name, and
 * `SANDBOX_SETUP`.
 */
export const setupSchema = z.record(z.string(), hashSchema);
export type WorkerSetup = z.infer<typeof setupSchema>;

/** The state of a run's mounts, and the operator's runtime and registries. No upstream's name has a space. */
export const SANDBOX_SETUP = "mounts, runtime or registries";

const reuseSourceSchema = z.object({
  run: runIdSchema,
  /** Set for a run that is not on this farm. */
  sent: z
    .object({
      /** Blobs with one earlier result a line. */
      packs: z.array(hashSchema),
      /** Hashes of its main settings, to tell the user which differ. */
      settings: z.record(z.string(), hashSchema),
    })
    .optional(),
});
export type ReuseSource = z.infer<typeof reuseSourceSchema>;

export const reuseSpecSchema = z.object({
  /** Of two that have the same work, the first counts. */
  sources: z.array(reuseSourceSchema).max(MAX_REUSE_SOURCES),
  /** Set to find out what would be reused, run nothing, and stop. */
  dry_run: z.literal(true).optional(),
});

export const reusedSchema = z.object({
  from: z.array(runIdSchema).describe("The runs that did the work."),
  jobs: z
    .array(
      z.object({
        kind: jobKindSchema.describe(
          "`run`, `task` or `evaluate` for the app; `grade` or `ask` for a grader.",
        ),
        variant: z.string().describe("The variant's name."),
        count: z.int().describe("How many results were reused."),
      }),
    )
    .describe("What was reused."),
  saved_usd: z.number().describe("What its priced model calls cost at the time."),
});
export type Reused = z.infer<typeof reusedSchema>;

const NOUNS = { attempt: ["run", "task"], "suite run": ["evaluate"], verdict: ["grade", "ask"] };

/** Completes "Reused …". */
export function describeReused({ jobs, from, saved_usd }: Reused): string {
  const counts = Object.entries(NOUNS).flatMap(([noun, kinds]) => {
    const total = sum(jobs, ({ kind, count }) => (kinds.includes(kind) ? count : 0));
    return total > 0 ? pluralize(total, noun) : [];
  });
  if (counts.length === 0) return "nothing, since no earlier result is of the same work";
  const runs = from.map((id) => id.slice(0, 8)).join(", ");
  return `${counts.join(" and ")} from ${runs}${saved_usd > 0 ? `, saving ${dollars(saved_usd)}` : ""}`;
}
