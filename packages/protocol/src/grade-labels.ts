import { LIMITS } from "@evalfarm/util";
import * as z from "zod";
import { attemptSchema } from "./attempts.ts";
import type { Proportion } from "./judging.ts";

const gradeWordSchema = z.enum(["pass", "fail"]);

/** What a person says of one attempt. A null verdict takes back their earlier label. */
export const labelDraftSchema = z.object({
  verdict: gradeWordSchema.nullable(),
  note: z.string().max(LIMITS.labelNoteChars).default(""),
});
export type LabelDraft = z.infer<typeof labelDraftSchema>;

export const gradeLabelSchema = attemptSchema
  .pick({ version: true, measurement: true, variant: true, case_id: true, repeat: true })
  .extend({
    /** The eval's own grade. */
    recorded: gradeWordSchema,
    ...labelDraftSchema.shape,
    /** Null on an offline page, which knows no names. */
    by: z.string().nullable(),
    at: z.iso.datetime(),
  });
export type GradeLabel = z.infer<typeof gradeLabelSchema>;

export const LABELS_SCHEMA_VERSION = "evalfarm.labels.v1";

/** The labels that people gave to the attempts of one run or review. */
export const labelFileSchema = z.object({
  schema_version: z.literal(LABELS_SCHEMA_VERSION),
  run: z.string(),
  /** How many of its attempts have a grade, labelled or not. */
  graded: z.int().nonnegative(),
  labels: z.array(gradeLabelSchema),
});
export type LabelFile = z.infer<typeof labelFileSchema>;

/** A run's labels, as a farm or `view` serves them. */
export const labelListSchema = z.object({
  labels: z.array(gradeLabelSchema),
  /** The `by` of the caller's own. */
  me: z.string(),
  /** Where `view` keeps them. */
  folder: z.string().optional(),
  graded: labelFileSchema.shape.graded.optional(),
});
export type LabelList = z.infer<typeof labelListSchema>;

export interface LabellerScore {
  name: string;
  labelled: number;
  agreed: number;
  /** The grader passed these, and the person failed them. */
  wrong_passes: number;
  wrong_fails: number;
  /** The agreement if every unlabelled grade is right. People choose what to label, so no estimate is possible. */
  agreement_at_most: number;
}

export interface LabelScore {
  run: string;
  graded: number;
  judges: LabellerScore[];
  between_judges: (Pick<Proportion, "count" | "of"> & { judges: [string, string] })[];
  /** Every label of each attempt on which somebody disagrees with the grader. */
  disagreements: GradeLabel[];
}
