import { asText, parseJson } from "@evalfarm/util";
import * as z from "zod";
import { jsonSchema } from "./json.ts";

export const SPLITS = ["tuning", "held_out", "sealed"] as const;
export const splitSchema = z.enum(SPLITS);
export type Split = z.infer<typeof splitSchema>;

export function splitSizes(cases: readonly { split?: Split }[]): Record<Split, number> {
  const sizeOf = (split: Split): number => cases.filter((item) => item.split === split).length;
  return { tuning: sizeOf("tuning"), held_out: sizeOf("held_out"), sealed: sizeOf("sealed") };
}

export const checkNameSchema = z.enum([
  "exact",
  "contains",
  "label",
  "regex",
  "number",
  "json_schema",
  "command",
  "tests",
  "rubric",
]);
export type CheckName = z.infer<typeof checkNameSchema>;

export const suiteSchema = z.enum(["capability", "regression"]);

export const SOURCES = [
  "production",
  "bug_report",
  "support_ticket",
  "user_traffic",
  "manual",
  "synthetic",
  "model_failure",
] as const;

export const secondsSchema = z.number().positive().max(86_400);

export const caseSchema = z.object({
  id: z.string().min(1),
  input: jsonSchema,
  expected: jsonSchema.optional(),
  check: checkNameSchema.optional(),
  split: splitSchema.optional(),
  /** Related cases: one cluster in the statistics, one side of the split. */
  group: z.string().optional(),
  suite: suiteSchema.optional(),
  timeout_seconds: secondsSchema.optional(),
  image: z.string().min(1).optional(),
  /** Folders: one laid over the workspace, one for the grader alone. Paths in a case file, and trees' hashes in a run. */
  files: z.string().min(1).optional(),
  grader_files: z.string().min(1).optional(),
  /** Every other column, under its own name. These reach the grader only. */
  fields: z.record(z.string(), jsonSchema),
});
export type Case = z.infer<typeof caseSchema>;

/** A field that lists things: a list, a list written as JSON, or text that `separator` parts. */
export function listIn({ fields }: Pick<Case, "fields">, name: string, separator = /[,;|\n]/): string[] {
  const text = asText(fields[name] ?? "").trim();
  const list = text.startsWith("[") ? parseJson(text) : null;
  return (Array.isArray(list) ? list.map(String) : text.split(separator))
    .map((entry) => entry.trim())
    .filter(Boolean);
}

/** Stops its list, which may have a million more. */
const entrySchema = z.string().min(1, { abort: true });

export const SPLIT_SCHEMA_VERSION = "evalarc.case-split.v1";

/** Entries are case ids or globs over them. Cases that none matches are for tuning. */
export const splitFileSchema = z.strictObject({
  schema_version: z.literal(SPLIT_SCHEMA_VERSION),
  held_out: z.array(entrySchema).min(1),
  sealed: z.array(entrySchema).optional(),
  description: z.string().nullish(),
});
export type SplitFile = z.infer<typeof splitFileSchema>;

export const MANIFEST_SCHEMA_VERSION = "evalarc.case-manifest.v1";

/** What a suite's results do not say of its cases. A case takes the first entry that matches its id. */
export const manifestSchema = z.strictObject({
  schema_version: z.literal(MANIFEST_SCHEMA_VERSION),
  description: z.string().nullish(),
  cases: z
    .array(
      z.strictObject({
        match: entrySchema,
        source: z.enum(SOURCES).nullish(),
        suite: suiteSchema.nullish(),
        difficulty: z.string().nullish(),
        group: entrySchema.nullish(),
        note: z.string().nullish(),
      }),
    )
    .min(1),
});
export type Manifest = z.infer<typeof manifestSchema>;
