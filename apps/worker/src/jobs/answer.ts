import { describeWrongField, parseLenientJson } from "@evalfarm/graders";
import { type CommandFailure, decodeText, jsonSchema, metricsSchema } from "@evalfarm/protocol";
import { SANDBOX_PATHS, type SandboxResult } from "@evalfarm/sandbox";
import { describeExcess, excessInJson } from "@evalfarm/util";
import * as z from "zod";
import { collectedFiles } from "./collected.ts";

export const ANSWER_FILE = "output.json";
/** What {output} stands for. */
export const ANSWER_PATH = `${SANDBOX_PATHS.outputs}/${ANSWER_FILE}`;

/** Providers nest objects of details beside their token counts, and only the counts are kept. */
function numbersIn(usage: Record<string, unknown>): Record<string, number> {
  return Object.fromEntries(
    Object.entries(usage).filter((entry): entry is [string, number] => Number.isFinite(entry[1])),
  );
}

/** The JSON that an app may write to {output}. Other keys are dropped, so that an app cannot set its own grade. */
const answerSchema = z.object({
  output: jsonSchema,
  usage: z.record(z.string(), z.unknown()).transform(numbersIn).nullish(),
  cost_usd: z.number().nonnegative().nullish(),
  stop_reason: z.string().max(200).nullish(),
  transcript: jsonSchema.optional(),
  metrics: metricsSchema.nullish(),
});
export type Answer = z.infer<typeof answerSchema>;

export function answerOf(result: SandboxResult): { answer: Answer; malformed: CommandFailure | null } {
  const printed = { output: decodeText(result.stdout) };
  const [file] = collectedFiles(result.collected.outputs);
  if (!file) return { answer: printed, malformed: null };
  const written = file.content.toString();
  const json = parseLenientJson(written);
  const parsed = answerSchema.safeParse(json);
  if (parsed.success) return { answer: parsed.data, malformed: null };
  const path = parsed.error.issues[0]?.path ?? [];
  const [key] = path;
  if (key === "metrics") {
    const message = `wrote to {output} ${describeWrongField(json, path)}`;
    const answer = answerSchema.omit({ metrics: true }).safeParse(json).data ?? { output: written };
    return { answer, malformed: { status: "crashed", message } };
  }
  const problem = key === undefined ? "no JSON object" : `a missing or wrong "${String(key)}"`;
  const excess = excessInJson(written);
  const message = excess
    ? `wrote JSON to {output} that ${describeExcess(excess)}`
    : `wrote ${problem} to {output}, which takes {"output": …}`;
  return { answer: { output: written }, malformed: { status: "crashed", message } };
}
