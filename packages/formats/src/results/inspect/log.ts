import { byName } from "@evalfarm/protocol";
import { STOP_AT_FIRST_PROBLEM, isRecord, mapLazily, compiled } from "@evalfarm/util";
import * as z from "zod";
import { describeIssue, parseOrThrow } from "../../schema-problems.ts";
import { tagFieldsSchema } from "../tags.ts";

// The parts of Inspect AI's log that we read. Nearly all are optional, since scripts write these logs too.

const contentSchema = z.union([
  z.string(),
  z.array(z.union([z.string(), z.object({ text: z.string().nullish() })])),
]);
const messageSchema = z.object({ content: contentSchema.nullish() });
export type LogMessage = z.infer<typeof messageSchema>;

const scoreSchema = z.object({
  value: z.unknown().optional(),
  answer: z.unknown().optional(),
  explanation: z.unknown().optional(),
});
export type Score = z.infer<typeof scoreSchema>;

// These parse twice as fast as records.
const countsSchema = z.looseObject({});
const errorSchema = z.union([
  z.string(),
  z.object({ message: z.string() }).transform((error) => error.message),
]);

/** Events vary by type and release, and are only used to subtract a grader's usage, so an invalid one is ignored. */
const eventSchema = z
  .object({
    event: z.string(),
    type: z.string().nullish(),
    model: z.string().nullish(),
    cache: z.string().nullish(),
    output: z.object({ usage: countsSchema.nullish() }).nullish(),
  })
  .catch({ event: "unknown" });

export const sampleSchema = z.object({
  id: z.union([z.string().min(1), z.number()], "must be text or a number").transform(String),
  epoch: z.int().min(1).default(1),
  input: z.union([z.string(), z.array(messageSchema)], "must be text or a list of chat messages").nullish(),
  target: z.unknown().optional(),
  metadata: tagFieldsSchema,
  messages: z.array(z.unknown()).nullish(),
  output: z
    .object({
      model: z.string().nullish(),
      completion: z.string().nullish(),
      choices: z
        .array(z.object({ message: messageSchema.nullish(), stop_reason: z.string().nullish() }))
        .nullish(),
      usage: countsSchema.nullish(),
    })
    .nullish(),
  scores: byName(scoreSchema).nullish(),
  /** The oldest logs have one scorer. */
  score: scoreSchema.nullish(),
  model_usage: z.object({}).catchall(countsSchema).nullish(),
  events: z.array(eventSchema).nullish().catch(null),
  limit: z.object({ type: z.string() }).nullish(),
  total_time: z.number().nullish(),
  error: errorSchema.nullish(),
  attachments: z.record(z.string(), z.string()).nullish(),
});
export type Sample = z.infer<typeof sampleSchema>;

const settingsSchema = z.record(z.string(), z.unknown()).nullish();
const scorerSchema = z.object({ name: z.string(), options: settingsSchema });
export type Scorer = z.infer<typeof scorerSchema>;

export const headerSchema = z.object({
  status: z.string().trim().toLowerCase(),
  eval: z.object({
    model: z.string().nullish(),
    model_generate_config: settingsSchema,
    model_roles: settingsSchema,
    scorers: z.array(scorerSchema).nullish(),
  }),
  plan: z.object({ config: settingsSchema }).nullish(),
  error: errorSchema.nullish(),
});
export type LogHeader = z.infer<typeof headerSchema>;

const logSchema = headerSchema.extend({ samples: z.array(sampleSchema).nullish() });
const outlineSchema = headerSchema.extend({ samples: z.array(z.unknown()).nullish() });
const quickSampleSchema = compiled(sampleSchema);

/**
 * Each sample is parsed when it is reached, so that the parts that are not kept never outlive the young generation.
 * @param entries the samples, if they were taken out of `json`.
 */
export function parseLog(
  json: unknown,
  name: string,
  entries?: Iterable<unknown>,
): { header: LogHeader; samples: Iterable<Sample> } {
  const { samples, ...header } = parseLogPart(outlineSchema, json, name);
  const parse = (sample: unknown, index: number): Sample =>
    quickSampleSchema.safeParse(sample, STOP_AT_FIRST_PROBLEM).data ??
    // These throw, the first with the sample's place in the log.
    parseLogPart(logSchema, json, name).samples?.[index] ??
    parseLogPart(sampleSchema, sample, name);
  return { header, samples: mapLazily(entries ?? samples ?? [], parse) };
}

export function parseLogPart<Part>(schema: z.ZodType<Part>, json: unknown, name: string): Part {
  const lead = `${name} is not a valid Inspect log`;
  return parseOrThrow(schema, json, (issue) => `${lead}: ${describeIssue(issue)} Correct what writes it.`);
}

export function isInspectLog(json: unknown): boolean {
  return isRecord(json) && isRecord(json["eval"]);
}
