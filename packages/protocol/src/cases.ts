import { asText, parseJson } from "@evalfarm/util";
import * as z from "zod";
import { hashSchema } from "./blobs.ts";
import { jsonSchema } from "./json.ts";

export const SPLITS = ["tuning", "held_out", "sealed"] as const;
export const splitSchema = z.enum(SPLITS);
export type Split = z.infer<typeof splitSchema>;

export function splitSizes(cases: readonly { split?: Split }[]): Record<Split, number> {
  const sizeOf = (split: Split): number => cases.filter((item) => item.split === split).length;
  return { tuning: sizeOf("tuning"), held_out: sizeOf("held_out"), sealed: sizeOf("sealed") };
}

/** A grader's name. The registry in `@evalfarm/graders` knows which names exist, and validates user input. */
export const checkNameSchema = z.string().min(1);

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
  /** Cases in one group count as one cluster in the statistics, and stay on one side of the split. */
  group: z.string().optional(),
  suite: suiteSchema.optional(),
  timeout_seconds: secondsSchema.optional(),
  image: z.string().min(1).optional(),
  /** `files` is laid over the workspace, and only the grader gets `grader_files`. Each is a folder's path in a case file, and a tree's hash in a run. For a prompt, `files` has the attachments. */
  files: z.string().min(1).optional(),
  grader_files: z.string().min(1).optional(),
  /** In a run: the outputs that `pairwise` compares with, by the `baseline` that each is from. */
  baselines: z.record(z.string(), z.string()).optional(),
  /** For a conversation: a hash of its user's side, which tells apart cases that open alike. */
  script: z.string().optional(),
  /** For an agent task: a blob with its `Task`. */
  task: hashSchema.optional(),
  /** All other columns, by name. Only the grader sees them. */
  fields: z.record(z.string(), jsonSchema),
});
export type Case = z.infer<typeof caseSchema>;

/** Reads a case's field as a list. The field may be an array, a JSON array in a string, or text split by `separator`. */
export function listIn({ fields }: Pick<Case, "fields">, name: string, separator = /[,;|\n]/): string[] {
  const text = asText(fields[name] ?? "").trim();
  const list = text.startsWith("[") ? parseJson(text) : null;
  return (Array.isArray(list) ? list.map(String) : text.split(separator))
    .map((entry) => entry.trim())
    .filter(Boolean);
}

export function tagsOf(item: Partial<Pick<Case, "fields">>): string[] {
  return item.fields?.["tags"] === undefined ? [] : [...new Set(listIn({ fields: item.fields }, "tags"))];
}

/** `abort` stops validation at the first bad entry, since a list may have a million. */
const entrySchema = z.string().min(1, { abort: true });

export const SPLIT_SCHEMA_VERSION = "evalarc.case-split.v1";

export const splitFileSchema = z.strictObject({
  schema_version: z.literal(SPLIT_SCHEMA_VERSION).describe("Identifies the format."),
  held_out: z
    .array(entrySchema)
    .min(1)
    .describe(
      "Ids or globs of the held-out cases. Each must match a case. Cases in neither list are for tuning.",
    ),
  sealed: z
    .array(entrySchema)
    .optional()
    .describe("Ids or globs of the sealed cases, which only a climb's final test uses."),
  description: z.string().nullish().describe("A note for readers."),
});
export type SplitFile = z.infer<typeof splitFileSchema>;

export const MANIFEST_SCHEMA_VERSION = "evalarc.case-manifest.v1";

/** Metadata for a suite's cases, which its result files do not carry. */
export const manifestSchema = z.strictObject({
  schema_version: z.literal(MANIFEST_SCHEMA_VERSION).describe("Identifies the format."),
  description: z.string().nullish().describe("A note for readers."),
  cases: z
    .array(
      z.strictObject({
        match: entrySchema.describe("A case id or a glob, which must match at least one case."),
        source: z.enum(SOURCES).nullish().describe("Where the cases came from."),
        suite: suiteSchema.nullish().describe("`regression` marks cases that must never break."),
        difficulty: z.string().nullish().describe("Free text, such as `hard`."),
        group: entrySchema
          .nullish()
          .describe("Related cases share a group: one cluster in the statistics, and one side of the split."),
        note: z.string().nullish().describe("A note for readers."),
      }),
    )
    .min(1)
    .describe("A case takes the first entry that matches its id."),
});
export type Manifest = z.infer<typeof manifestSchema>;
