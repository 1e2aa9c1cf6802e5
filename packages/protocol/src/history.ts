import * as z from "zod";
import { runIdSchema } from "./job-keys.ts";
import { type Provenance, UNKNOWN_PROVENANCE, nameAfter } from "./provenance.ts";
import { runKindOf } from "./run-kinds.ts";
import type { RunSpec } from "./run-spec.ts";
import { type RunEntry, type RunScore, type RunState, runEntrySchema, runScoreSchema } from "./run-state.ts";
import { projectSchema } from "./tokens.ts";
import type { Rate } from "./verdicts.ts";

// Finding runs and following their scores, alike for a farm's store and for run folders.

const textSchema = z.string().max(1000);
const limitSchema = z.coerce.number().int().min(1).max(10_000);

export const runFilterSchema = z.object({
  project: projectSchema.optional(),
  prefix: z.string().max(36).optional().describe("The start of an id."),
  name: textSchema.optional().describe("The eval's name."),
  branch: textSchema.optional(),
  label: z
    .union([textSchema, z.array(textSchema).max(32)])
    .optional()
    .describe("KEY=VALUE. If repeated, a run must have them all."),
  status: runEntrySchema.shape.status.optional(),
  command: runEntrySchema.shape.command.optional(),
  text: textSchema
    .optional()
    .describe("Words that must all occur in the id, name, config, branch, commit, labels, user or actor."),
  before: z.coerce.number().int().min(1).optional().describe("The `next` of the previous page."),
  limit: limitSchema.default(50),
});
export type RunFilter = z.infer<typeof runFilterSchema>;

/** Newest first. `next` is null on the last page. */
export interface RunListing<Entry = RunEntry> {
  runs: Entry[];
  next: number | null;
}

export const trendFilterSchema = runFilterSchema
  .pick({ project: true, branch: true, label: true })
  .extend({ name: textSchema.min(1), limit: limitSchema.default(200) });
export type TrendFilter = z.infer<typeof trendFilterSchema>;

const trendPointSchema = z.object({
  run: runIdSchema,
  ...runEntrySchema.pick({ project: true, created_at: true, branch: true, commit: true, dirty: true }).shape,
  ...runScoreSchema.omit({ variant: true }).shape,
});
export type TrendPoint = z.infer<typeof trendPointSchema>;

export const trendSchema = z.object({
  name: z.string(),
  variants: z.array(z.object({ variant: z.string(), points: z.array(trendPointSchema) })),
});
export type Trend = z.infer<typeof trendSchema>;

/** A run with none, such as one that version 0.1.0 stored, is named after its config's folder: the first of its masks. */
export function provenanceOf({ provenance, masks, origin }: RunSpec): Provenance {
  return provenance ?? { name: nameAfter(masks[0] ?? origin.root), ...UNKNOWN_PROVENANCE };
}

/** A rate that version 0.1.0 stored has no score, which was then the pass rate. */
export function scoreOf(variant: string, rate: Rate): RunScore[] {
  const { cases, pass_rate, score = pass_rate, score_interval_95: interval_95 = rate.interval_95 } = rate;
  return score === null || pass_rate === null ? [] : [{ variant, score, interval_95, pass_rate, cases }];
}

/** A climb's score is that of its kept version in the final test. An audit's variants are probes, and have none. */
export function scoresOf(spec: RunSpec, { status, sweep, climb }: RunState): RunScore[] {
  if (status === "running" || runKindOf(spec).name === "audit") return [];
  if (climb?.final) return scoreOf(spec.variants[0]?.name ?? "", climb.final.headline);
  return sweep?.variants.flatMap((variant) => scoreOf(variant.name, variant)) ?? [];
}

export function labelTexts(labels: Provenance["labels"]): string[] {
  return Object.entries(labels).map(([key, value]) => `${key}=${value}`);
}

type Searched = Provenance & Pick<RunEntry, "id" | "config" | "user">;

/** What a filter's `text` is looked for in. */
export function searchTextOf({ id, name, config, branch, commit, labels, user, actor }: Searched): string {
  return [id, name, config, branch, commit, ...labelTexts(labels), user, actor].join(" ").toLowerCase();
}

export function searchWordsOf(text = ""): string[] {
  return text.toLowerCase().split(/\s+/).filter(Boolean);
}

/** The fields that a filter matches exactly. An empty value is no condition. */
export const EXACT_FILTERS = ["project", "name", "branch", "status", "command"] as const;

function matches(entry: RunEntry, filter: RunFilter): boolean {
  return (
    EXACT_FILTERS.every((key) => !filter[key] || entry[key] === filter[key]) &&
    entry.id.startsWith(filter.prefix ?? "") &&
    [filter.label || []].flat().every((label) => labelTexts(entry.labels).includes(label)) &&
    searchWordsOf(filter.text).every((word) => searchTextOf(entry).includes(word))
  );
}

/** Does for runs in memory what the store does in SQL. */
export function listRuns<Entry extends RunEntry>(
  oldestFirst: readonly Entry[],
  filter: RunFilter,
): RunListing<Entry> {
  const found = oldestFirst
    .slice(0, (filter.before ?? Infinity) - 1)
    .flatMap((entry, index) => (matches(entry, filter) ? [{ entry, position: index + 1 }] : []));
  return pageOf(found.reverse(), filter.limit);
}

/** @param found newest first, and more than `limit` if there is another page. */
export function pageOf<Entry>(found: { entry: Entry; position: number }[], limit: number): RunListing<Entry> {
  const next = found.length > limit ? (found[limit - 1]?.position ?? null) : null;
  return { runs: found.slice(0, limit).map(({ entry }) => entry), next };
}

/** Only a complete sweep measures a commit: a regrade scores older outputs, and a climb an edit on a part of the cases. */
export const MEASURED = { status: "complete", command: "sweep" } as const;

/** Each variant's scores, oldest first, in the latest runs that `list` finds. */
export async function trendOf(
  filter: TrendFilter,
  list: (filter: RunFilter) => RunListing | Promise<RunListing>,
): Promise<Trend> {
  const variants = new Map<string, TrendPoint[]>();
  for (const entry of (await list({ ...filter, ...MEASURED })).runs.reverse()) {
    const { id: run, project, created_at, branch, commit, dirty } = entry;
    for (const { variant, ...score } of entry.scores) {
      const points = variants.get(variant) ?? [];
      points.push({ run, project, created_at, branch, commit, dirty, ...score });
      variants.set(variant, points);
    }
  }
  return { name: filter.name, variants: Array.from(variants, ([variant, points]) => ({ variant, points })) };
}
