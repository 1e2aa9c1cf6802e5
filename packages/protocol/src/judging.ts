import { LIMITS } from "@evalfarm/util";
import * as z from "zod";
import { jsonSchema } from "./json.ts";
import type { Interval } from "./slices.ts";
import type { Finding } from "./verdicts.ts";

const judgingModeSchema = z.enum(["pairwise", "grader"]);
export type JudgingMode = z.infer<typeof judgingModeSchema>;

/** In each mode, the last verdict means undecided. */
export const ALLOWED_VERDICTS = { pairwise: ["A", "B", "tie"], grader: ["pass", "fail", "unsure"] } as const;

/** A judge's answer on one item. If `verdict` is null, `reason` says why. */
export const judgementSchema = z.object({ verdict: z.string().nullable(), reason: z.string().default("") });
export type Judgement = z.infer<typeof judgementSchema>;

const itemSchema = z.object({
  id: z.string(),
  input: jsonSchema,
  expected: jsonSchema,
  /** The statements that the eval's own judge checked. */
  rubric: z.array(z.string()).optional(),
  output: z.string().optional(),
  output_a: z.string().optional(),
  output_b: z.string().optional(),
});
export type PacketItem = z.infer<typeof itemSchema>;

/** All that a judge may see. */
export const packetSchema = z.object({
  schema_version: z.literal("evalfarm.judge-packet.v1"),
  id: z.string(),
  mode: judgingModeSchema,
  instructions: z.string(),
  allowed_verdicts: z.array(z.string()),
  items: z.array(itemSchema).min(1).max(LIMITS.packetItems),
});
export type Packet = z.infer<typeof packetSchema>;

/** What a judge reads for one item. */
export const judgeRequestSchema = packetSchema
  .pick({ mode: true, instructions: true, allowed_verdicts: true })
  .extend({ item: itemSchema.omit({ id: true }) });

const keyEntrySchema = z.object({
  id: z.string(),
  case_id: z.string(),
  repeat: z.int(),
  group: z.string().nullable(),
  /** The side that shows the current result, in a pairwise packet. */
  current: z.enum(["A", "B"]).nullable(),
  /** The eval's own grade, expressed as one of the allowed verdicts. */
  recorded: z.string(),
});
export type KeyEntry = z.infer<typeof keyEntrySchema>;

export const packetKeySchema = z.object({
  schema_version: z.literal("evalfarm.judge-key.v1"),
  packet: z.string(),
  sources: z.array(z.object({ name: z.string(), hash: z.string() })),
  /** The models under test. */
  models: z.array(z.string()),
  /** Cases that were left out because both sides gave the same output. */
  identical: z.int(),
  items: z.array(keyEntrySchema),
});
export type PacketKey = z.infer<typeof packetKeySchema>;

export const VERDICTS_SCHEMA_VERSION = "evalfarm.verdicts.v1";

export const verdictsSchema = z.object({
  schema_version: z.literal(VERDICTS_SCHEMA_VERSION),
  packet: z.string(),
  judge: z.object({ name: z.string(), kind: z.enum(["model", "person"]) }),
  /** The run that began this file, which distinguishes a copied file from a second pass. A person's file has none. */
  run: z.string().optional(),
  /** By the item's id. */
  verdicts: z.record(z.string(), judgementSchema),
});
export type VerdictFile = z.infer<typeof verdictsSchema>;

/** A proportion, `count` out of `of`. The rate is null if `of` is 0. */
export interface Proportion {
  count: number;
  of: number;
  rate: number | null;
  interval_95: Interval | null;
}

/** Agreement between two raters. Cohen's kappa is null if they would always agree by chance. */
export interface Agreement extends Proportion {
  kappa: number | null;
}

export interface JudgeScore {
  name: string;
  kind: VerdictFile["judge"]["kind"];
  unassessed: number;
  /** `tie` or `unsure`. */
  undecided: number;
  /** The share of the decided items that prefer the current result, or that the judge passed. */
  preference: Proportion;
  position: (Proportion & { p_value: number; biased: boolean }) | null;
  /** Agreement with the eval's own grader, over the items that both decided. */
  agreement: Agreement;
  current_preferred: boolean;
}

export interface Disagreement extends Pick<KeyEntry, "id" | "case_id" | "repeat"> {
  /** In a pairwise packet, the sides are unblinded to `baseline` and `current`. */
  recorded: string;
  rulings: (Judgement & { judge: string })[];
}

export interface JudgingScore {
  mode: JudgingMode;
  items: number;
  identical: number;
  judges: JudgeScore[];
  between_judges: (Agreement & { judges: [string, string] })[];
  disagreements: Disagreement[];
  findings: Finding[];
  /** Whether every judge prefers the current result, beyond noise and without bias. */
  current_preferred: boolean;
}
