import { jsonSchema } from "@evalfarm/protocol";
import { LIMITS, isRecord } from "@evalfarm/util";
import * as z from "zod";
import { describeIssue, parseOrThrow } from "../../schema-problems.ts";
import { valueAt } from "../../value-at.ts";
import { tagFieldsSchema } from "../tags.ts";

// The parts of `promptfoo eval --output x.json` that we read.

/** For free-form fields that no count depends on. An invalid value is ignored. */
function lenient<Schema extends z.ZodType>(schema: Schema): z.ZodCatch<z.ZodOptional<Schema>> {
  return schema.optional().catch(undefined);
}
const text = lenient(z.string());
const count = lenient(z.number());
const settings = lenient(z.record(z.string(), z.unknown()));
/** Not a record, which would drop a reserved name before it can be refused. */
const namedScores = lenient(z.custom<Record<string, unknown>>(isRecord));
const varsSchema = z.record(z.string(), jsonSchema);
export type Vars = z.infer<typeof varsSchema>;

const leafSchema = z.object({
  type: text,
  metric: text,
  weight: lenient(z.number().nonnegative().max(LIMITS.metricSize)),
  value: lenient(jsonSchema),
  provider: z.unknown().optional(),
});
const assertionSchema = leafSchema.extend({ assert: lenient(z.array(leafSchema)) });
export type Assertion = z.infer<typeof assertionSchema>;

const testSchema = z.object({
  description: lenient(z.union([z.string(), z.number()]).transform(String)),
  vars: varsSchema.nullish(),
  assert: z.array(assertionSchema).nullish(),
  options: lenient(z.object({ provider: z.unknown().optional(), repeat: count })),
  metadata: tagFieldsSchema,
});
export type Test = z.infer<typeof testSchema>;

const gradingResultSchema = z.object({
  pass: z.boolean(),
  score: count,
  namedScores,
  reason: text,
  assertion: lenient(assertionSchema),
  /** Some are whatever a user's script returned, so each is parsed only where it is needed. */
  componentResults: lenient(z.array(z.unknown())),
  metadata: settings,
});
export type GradingResult = z.infer<typeof gradingResultSchema>;

const promptSchema = z.object({ raw: text, label: text, display: text, provider: text, config: settings });
export type Prompt = z.infer<typeof promptSchema>;

const tokenUsageSchema = z.object({
  prompt: count,
  completion: count,
  total: count,
  cached: count,
  completionDetails: lenient(
    z.object({ reasoning: count, cacheReadInputTokens: count, cacheCreationInputTokens: count }),
  ),
});

const responseSchema = z.object({
  output: lenient(jsonSchema),
  cached: lenient(z.boolean()),
  cost: count,
  finishReason: text,
  raw: settings,
  metadata: settings,
  tokenUsage: lenient(tokenUsageSchema),
});

const rowSchema = z.object({
  success: z.boolean(),
  testIdx: z.int().optional(),
  promptIdx: z.int().optional(),
  repeatGroupId: text,
  testCase: testSchema.nullish(),
  vars: varsSchema.nullish(),
  provider: lenient(z.object({ id: text, label: text, config: settings })),
  prompt: lenient(promptSchema),
  error: text,
  failureReason: z.int().optional(),
  gradingResult: gradingResultSchema.nullish(),
  namedScores,
  latencyMs: count,
  cost: count,
  response: lenient(responseSchema),
});
export type ResultRow = z.infer<typeof rowSchema>;

const repeats = lenient(z.object({ repeat: count }));

const outputSchema = z.object({
  results: z.object({
    results: z.array(rowSchema),
    /** One for each provider and prompt, which `promptIdx` counts. */
    prompts: lenient(z.array(promptSchema)),
    /** Version 2 has its prompts and tests only here. */
    table: lenient(
      z.object({
        head: z.object({ prompts: z.array(promptSchema) }),
        body: z.array(z.object({ test: lenient(testSchema) })),
      }),
    ),
    stats: lenient(z.object({ successes: count, failures: count, errors: count })),
  }),
  config: lenient(
    z.object({
      providers: z.unknown().optional(),
      defaultTest: lenient(testSchema),
      evaluateOptions: repeats,
    }),
  ),
  runtimeOptions: repeats,
});
export type PromptfooOutput = z.infer<typeof outputSchema>;

/** The Node API returns the inner `results` alone. */
function wrapped(json: unknown): unknown {
  const isInner = isRecord(json) && Array.isArray(json["results"]) && isRecord(json["stats"]);
  return isInner ? { results: json } : json;
}

export function isPromptfooOutput(json: unknown): boolean {
  return Array.isArray(valueAt(wrapped(json), "results.results"));
}

export function parseOutput(json: unknown, name: string): PromptfooOutput {
  const lead = `${name} is not valid promptfoo output`;
  const fix = "Give the file as `promptfoo eval --output FILE.json` wrote it.";
  return parseOrThrow(outputSchema, wrapped(json), (issue) => `${lead}: ${describeIssue(issue)} ${fix}`);
}

/** Undefined for anything else, such as the hole that an assertion leaves when it is not run. */
export function asGradingResult(component: unknown): GradingResult | undefined {
  return gradingResultSchema.safeParse(component).data;
}
