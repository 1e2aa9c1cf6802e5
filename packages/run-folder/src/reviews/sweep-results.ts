import { join } from "node:path";
import { type Gate, gateSchema } from "@evalfarm/protocol";
import { LIMITS, UserError, formatBytes } from "@evalfarm/util";
import * as z from "zod";
import { RESULTS_END, resultsStart, withoutPayloads } from "../attempt-files.ts";
import { dialogueIn } from "../frozen-outputs.ts";
import { readAttempts } from "../traces.ts";
import { readStored } from "../stored-json.ts";

const summarySchema = z.object({
  schema_version: z.literal("evalfarm.summary.v1"),
  status: z.string(),
  variants: z.array(z.object({ name: z.string() })),
  options: z.object({
    form: z.enum(["run", "evaluate"]),
    grades_files: z.boolean(),
    gate: gateSchema.optional(),
  }),
});
type Summary = z.infer<typeof summarySchema>;

/** One of the results in a folder. */
export interface FolderVariant {
  variant: string;
  gate?: Gate | undefined;
  read(this: void, forJudges?: boolean): Promise<Uint8Array>;
}

/**
 * One variant's attempts as a result file, without the fields that no verdict reads.
 * @param forJudges whether a conversation's output is all of it.
 */
async function resultFileOf(
  folder: string,
  summary: Summary,
  variant: string,
  forJudges = false,
): Promise<Uint8Array> {
  const { status, options } = summary;
  const lines: string[] = [];
  let chars = 0;
  for await (const { attempt } of readAttempts(folder)) {
    if (attempt.variant !== variant) continue;
    const dialogue = forJudges ? dialogueIn(attempt) : undefined;
    const output = dialogue ?? (options.grades_files ? "" : attempt.output);
    const line = JSON.stringify({ ...withoutPayloads(attempt), output, stderr: "", transcript: null });
    lines.push(line);
    chars += line.length;
    if (chars <= LIMITS.resultFileBytes) continue;
    throw new UserError(
      `Variant ${variant} of ${folder} has over ${formatBytes(LIMITS.resultFileBytes)} of attempts, the maximum for a result. The sweep's own summary.json compares its variants.`,
    );
  }
  if (lines.length === 0) {
    throw new UserError(`Variant ${variant} of ${folder} has no attempts. Resume the sweep.`);
  }
  const incomplete = status === "complete" ? null : `the sweep is ${status}`;
  return Buffer.from(`${resultsStart(options.form, incomplete)}${lines.join(",\n")}${RESULTS_END}`);
}

export async function variantsOfSweep(folder: string): Promise<FolderVariant[]> {
  const summary = await readStored(join(folder, "summary.json"), summarySchema);
  if (!summary) {
    throw new UserError(
      `${folder} is a folder, but not a sweep's: it has no summary.json that can be read. Nor is it a Harbor job's. Give a result file, such as one in a climb's results/.`,
    );
  }
  return summary.variants.map(({ name: variant }) => ({
    variant,
    gate: summary.options.gate,
    read: (forJudges) => resultFileOf(folder, summary, variant, forJudges),
  }));
}
