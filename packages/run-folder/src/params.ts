import {
  RULES_VERSION,
  type RunSpec,
  type RunState,
  climbReportSchema,
  diffOptionsSchema,
  gateSchema,
  hashSchema,
  healthOptionsSchema,
  relativePathSchema,
  resultFormOf,
  resultFormatSchema,
  reviewRulesSchema,
  rulesSchema,
  rulesVersionSchema,
  stepRecordSchema,
  subjectTraits,
  variantSchema,
} from "@evalfarm/protocol";
import * as z from "zod";

/** All that `verify` needs, besides the files that it names. */
export const PARAMS_FILE = "params.json";
export const PARAMS_SCHEMA_VERSION = "evalfarm.params.v1";

const readingSchema = z.object({ format: resultFormatSchema, threshold: z.number() });

const runOptionsSchema = readingSchema.extend({
  form: z.enum(["run", "evaluate"]),
  grades_files: z.boolean(),
});

const selectionSchema = readingSchema.extend({ exclude_cases: z.array(z.string()) });

/** An input's name in reports, and the path of its copy in the folder. */
const inputSchema = z.object({ name: z.string(), file: relativePathSchema });
export type InputFile = z.infer<typeof inputSchema>;

const reviewSchema = z.object({
  inputs: z.object({
    results: z.tuple([inputSchema], inputSchema),
    split: inputSchema.nullable(),
    manifest: inputSchema.nullable(),
    harness: z.array(inputSchema),
  }),
});

const reviewPlanSchema = z.discriminatedUnion("command", [
  reviewSchema.extend({
    command: z.literal("hillclimb-review"),
    options: selectionSchema.extend(reviewRulesSchema.shape),
  }),
  reviewSchema.extend({
    command: z.literal("diff"),
    options: selectionSchema.extend(diffOptionsSchema.shape),
    /** For sweeps matched by variant. `inputs.results` then has a baseline and a current result for each compared one. */
    variants: z.object({ compared: z.array(z.string()), one_sided: z.array(z.string()) }).optional(),
  }),
  reviewSchema.extend({
    command: z.literal("eval-health"),
    options: selectionSchema.extend(healthOptionsSchema.shape),
  }),
]);
export type ReviewPlan = z.infer<typeof reviewPlanSchema>;

const sweepPlanSchema = z.object({
  command: z.literal("sweep"),
  options: runOptionsSchema.extend({
    min_effect: z.number().nullable(),
    variants: z.array(variantSchema),
    gate: gateSchema.optional(),
  }),
});
export type SweepPlan = z.infer<typeof sweepPlanSchema>;

const climbPlanSchema = z.object({
  command: z.literal("hillclimb-run"),
  options: runOptionsSchema.extend({ ...rulesSchema.shape, repeats: z.int() }),
  /** What cannot be recomputed from the attempts. A step has its decision here only if it was not measured. */
  record: climbReportSchema
    .pick({ results: true, leaks: true, final_plan: true })
    .extend({ steps: z.array(stepRecordSchema) }),
});
export type ClimbPlan = z.infer<typeof climbPlanSchema>;

export const paramsSchema = z
  .object({
    schema_version: z.literal(PARAMS_SCHEMA_VERSION),
    rules_version: rulesVersionSchema,
    /** The SHA-256 of every other file. */
    files: z.record(relativePathSchema, hashSchema),
  })
  .and(z.discriminatedUnion("command", [...reviewPlanSchema.options, sweepPlanSchema, climbPlanSchema]));
export type Params = z.infer<typeof paramsSchema>;

/** Whether an earlier release's rules decided any of it, as in a climb that a later one resumed. */
export function hasEarlierRules(params: Params): boolean {
  const steps = "record" in params ? params.record.steps : [];
  return [params, ...steps].some(({ rules_version }) => rules_version < RULES_VERSION);
}

export function planOfRun(
  spec: RunSpec,
  { climb, sweep }: RunState,
): (SweepPlan | ClimbPlan) & Pick<Params, "rules_version"> {
  // A farm may have runs that an earlier release decided.
  const rules_version = (climb?.final ?? sweep)?.rules_version ?? RULES_VERSION;
  const { variants, min_effect, repeats, gate } = spec;
  const { reading, gradesFiles } = subjectTraits(spec);
  const common = { form: resultFormOf(spec), ...reading, grades_files: gradesFiles };
  if (!spec.climb) {
    return { command: "sweep", rules_version, options: { ...common, min_effect, variants, gate } };
  }
  const { steps = [], results = {}, leaks = [], final_plan } = climb ?? {};
  return {
    command: "hillclimb-run",
    rules_version,
    options: { ...rulesSchema.parse(spec.climb), repeats, ...common },
    record: {
      steps: steps.map(({ decision, reason, attempts, ...step }) =>
        stepRecordSchema.parse({ ...step, ...(step.result === null && { decision, reason, attempts }) }),
      ),
      final_plan,
      results,
      leaks,
    },
  };
}
