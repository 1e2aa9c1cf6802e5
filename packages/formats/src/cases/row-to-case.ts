import { strictCaseSchema } from "@evalfarm/graders";
import { isRecord, UserError, compiled } from "@evalfarm/util";
import * as z from "zod";
import { describeIssue, parseOrThrow } from "../schema-problems.ts";
import type { ColumnMap, Field } from "./column-map.ts";
import { withAssertions } from "./promptfoo-assertions.ts";
import { foldName, type CaseDraft, type RawCase } from "./rows.ts";

const NOT_A_BOOLEAN = "must be true or false";
const draftSchema = compiled(
  strictCaseSchema.partial({ id: true }).extend({
    held_out: z.union([z.boolean(), z.stringbool()], NOT_A_BOOLEAN).optional(),
  }),
);

/** Normalises each field for the schema, since a table has only text, which people pad and capitalise. */
const NORMALISERS: readonly [Field, (value: unknown) => unknown][] = [
  ["id", asName],
  ["input", (value) => value],
  ["expected", (value) => value],
  ["check", asKeyword],
  ["split", asKeyword],
  ["held_out", asKeyword],
  ["group", asName],
  ["suite", asKeyword],
  ["timeout_seconds", asNumber],
  ["image", asName],
  ["files", asName],
  ["grader_files", asName],
];

function asName(value: unknown): unknown {
  if (typeof value === "number" || typeof value === "boolean") return String(value);
  return typeof value === "string" ? value.trim() || undefined : value;
}

function asKeyword(value: unknown): unknown {
  const name = asName(value);
  return typeof name === "string" ? foldName(name) : name;
}

function asNumber(value: unknown): unknown {
  const text = asName(value);
  return typeof text === "string" && Number.isFinite(Number(text)) ? Number(text) : text;
}

/** BIG-bench scores each option of a question. The options are labels, and those with the top score are right. */
function withBestTargets(draft: CaseDraft): CaseDraft {
  if (!isRecord(draft.expected)) return draft;
  const scores = Object.entries(draft.expected);
  const top = scores.reduce((max, [, score]) => Math.max(max, Number(score)), -Infinity);
  const best = scores.flatMap(([option, score]) => (score === top ? option : []));
  const fields = { labels: scores.map(([option]) => option), ...draft.fields };
  return { ...draft, check: draft.check ?? "label", expected: best.length === 1 ? best[0] : best, fields };
}

export function rowToCase(row: RawCase, { columnOf, extras }: ColumnMap, path: string): CaseDraft {
  const refusal = (problem: string): UserError => new UserError(`${path}, ${row.location}: ${problem}`);
  const fields: RawCase["values"] = {};
  // Iterates over the row's keys and not the file's columns, of which there may be as many as rows.
  const filled = [];
  for (const column in row.values) filled.push(...(extras.get(column) ?? []));
  filled.sort((a, b) => a.position - b.position);
  for (const { name, column } of filled) fields[name] = row.values[column];
  const written: RawCase["values"] = {};
  for (const [field, normalise] of NORMALISERS) {
    const column = columnOf[field];
    const value = column === undefined ? undefined : normalise(row.spelled[column] ?? undefined);
    if (value !== undefined) written[field] = value;
  }
  if (written["input"] === undefined) {
    throw refusal(`the case has no \`${columnOf.input}\`. Add it, or delete the case.`);
  }
  written["fields"] = fields;

  const { held_out: heldOut, ...read } = parseOrThrow(draftSchema, written, (issue) => {
    const [field, extra] = issue.path;
    const column = Object.entries(columnOf).find(([name]) => name === field)?.[1] ?? String(extra);
    return `${path}, ${row.location}: ${describeIssue(issue, column)} Correct it, or rename the column if it means something else.`;
  });
  const answers = columnOf.expected ?? "";
  const draft =
    answers === "target_scores" ? withBestTargets(read) : withAssertions(read, row, answers, refusal);
  if (heldOut === undefined) return draft;
  const split = draft.split ?? (heldOut ? "held_out" : "tuning");
  if (split === (heldOut ? "tuning" : "held_out")) {
    throw refusal(`\`split\` is ${split}, but \`held_out\` is ${heldOut}. Keep one of them.`);
  }
  return { ...draft, split };
}
