// `protocol` cannot import the registry, so its schemas accept any check name and settings. These are the strict ones, for user input.
import { caseSchema, configSchema, runSpecSchema } from "@evalfarm/protocol";
import * as z from "zod";
import { GRADERS } from "./registry.ts";

/** A setting's default is shown but not filled in, since a key that is set selects its grader. */
function asWritten(schema: z.core.$ZodType): z.core.$ZodType {
  if (!(schema instanceof z.ZodDefault)) return z.optional(schema);
  return z.optional(schema.unwrap()).meta({ default: schema.def.defaultValue, ...schema.meta() });
}

const settings = Object.fromEntries(
  GRADERS.flatMap((grader) =>
    Object.entries(grader.settings).map(([key, schema]) => [key, asWritten(schema)]),
  ),
);
const checkName = z.enum(GRADERS.map(({ name }) => name));

const { grader: looseTable } = configSchema.shape;
const { shape: sharedKeys } = looseTable.unwrap();
const check = checkName.optional().meta({ ...sharedKeys.check.meta() });
const table = z.strictObject({ ...sharedKeys, check, ...settings }) as unknown as z.ZodObject<
  typeof sharedKeys,
  z.core.$loose
>;

export const strictConfigSchema = configSchema.extend({
  grader: table.default({}).meta({ ...looseTable.meta() }),
});

export const strictCaseSchema = caseSchema.extend({
  check: checkName.optional().meta({ ...caseSchema.shape.check.meta() }),
});

const [commandSpec, ...otherSpecs] = runSpecSchema.shape.evaluation.options;
const gradingFields = {
  check: checkName,
  settings: z.object(settings) as unknown as typeof commandSpec.shape.settings,
};

export const strictRunSpecSchema = runSpecSchema.safeExtend({
  evaluation: z.discriminatedUnion("form", [commandSpec.extend(gradingFields), ...otherSpecs]),
});
