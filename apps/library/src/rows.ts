import { type SavedAttempt, type SavedResult } from "@evalfarm/decision";
import { type Case, caseSchema, statusOf, usageSchema } from "@evalfarm/protocol";
import { UserError, groupBy } from "@evalfarm/util";
import * as z from "zod";
import { parseArgument } from "./parse-argument.ts";

const rowSchema = caseSchema.pick({ split: true, group: true, suite: true }).extend({
  case_id: caseSchema.shape.id,
  /** Null for an attempt that could not be graded, which no score counts. */
  passed: z.boolean().nullable(),
  cost_usd: z.number().nonnegative().nullable().default(null),
  duration_ms: z.number().nonnegative().nullable().default(null),
  usage: usageSchema.nullable().default(null),
});
export type Row = z.input<typeof rowSchema>;
type CheckedRow = z.output<typeof rowSchema>;

const rowsSchema = z.array(rowSchema.strict()).min(1);

function caseOf(id: string, rows: readonly CheckedRow[]): Case {
  const agreed = <Key extends "split" | "group" | "suite">(key: Key): CheckedRow[Key] | undefined => {
    if (new Set(rows.map((row) => row[key])).size === 1) return rows[0]?.[key];
    throw new UserError(`The rows of case "${id}" differ in \`${key}\`. Give each the same.`);
  };
  const [split, group, suite] = [agreed("split"), agreed("group"), agreed("suite")];
  return { id, input: id, split, group, suite, fields: {} };
}

function attemptOf(
  { case_id, passed, cost_usd, duration_ms, usage }: CheckedRow,
  index: number,
): SavedAttempt {
  const checks = { passed: { pass: passed } };
  return {
    case_id,
    repeat: index + 1,
    status: statusOf(checks),
    checks,
    message: passed === null ? "not graded" : null,
    output: "",
    cost_usd,
    duration_ms,
    usage,
    stop_reason: null,
    model: null,
  };
}

/** A result from a harness of your own. Each row is one attempt, and rows with one `case_id` are its repeats. */
export function resultFromRows(name: string, rows: readonly Row[]): SavedResult {
  const byCase = [...groupBy(parseArgument(rowsSchema, rows, name), (row) => row.case_id)];
  return {
    name,
    format: "evalfarm",
    fromSuite: false,
    fromRows: true,
    incomplete: null,
    cases: byCase.map(([id, repeats]) => caseOf(id, repeats)),
    attempts: new Map(byCase.map(([id, repeats]) => [id, repeats.map(attemptOf)])),
  };
}
