import { LIMITS, isRecord } from "@evalfarm/util";
import * as z from "zod";
import type { Status } from "./statuses.ts";

export const scoreSchema = z.number().min(0).max(1);

const checkSchema = z.object({
  pass: z.boolean().nullable().describe("Null if the check was not assessed."),
  score: scoreSchema
    .optional()
    .describe("From 0 to 1. Where the grader gave none, a pass is 1 and a fail 0."),
  weight: z
    .number()
    .nonnegative()
    .optional()
    .describe("Its weight in the attempt's score, unless that is 1."),
  required: z.literal(true).optional().describe("Set if an attempt that fails it scores 0."),
  reason: z.string().optional().describe("The grader's evidence."),
  judge: z.string().optional().describe("The model that graded it, if one did."),
  criteria: z.array(z.string()).optional().describe("For `pairwise`: what makes an output better."),
  failed_tries: z.int().positive().optional().describe("Earlier failures, if a test runner retried it."),
});
export type Check = z.infer<typeof checkSchema>;

export const checksSchema = z.record(z.string(), checkSchema);
export type Checks = z.infer<typeof checksSchema>;

/** zod silently drops this key from a record, so no check or metric may have it as its name. */
export const RESERVED_NAME = "__proto__";

/** A record of checks or metrics from outside, which refuses the name that it would lose. */
export function byName<Output, Input>(
  value: z.ZodType<Output, Input>,
): z.ZodType<Record<string, Output>, Record<string, Input>> {
  const isAllowed = (given: unknown): boolean => !isRecord(given) || !Object.hasOwn(given, RESERVED_NAME);
  const problem = { error: "must have another name, since this one is reserved", path: [RESERVED_NAME] };
  return z.custom<Record<string, Input>>(isAllowed, problem).pipe(z.record(z.string(), value));
}

export const metricsSchema = byName(z.number().min(-LIMITS.metricSize).max(LIMITS.metricSize)).refine(
  (metrics) => Object.keys(metrics).length <= LIMITS.metrics,
  `must have at most ${LIMITS.metrics} names`,
);
export type AttemptMetrics = z.infer<typeof metricsSchema>;

const labellingSchema = z.object({
  expected: z.string().describe("The right label."),
  chosen: z.string().nullable().describe("The label that the app chose, or null for none."),
});
export type Labelling = z.infer<typeof labellingSchema>;

/** What one grader says of one attempt, before its config applies. A check with only a score has no `pass` yet. */
export const graderVerdictSchema = z.object({
  checks: z.record(z.string(), checkSchema.omit({ weight: true, required: true }).partial({ pass: true })),
  metrics: metricsSchema.optional(),
  label: labellingSchema.optional(),
});
export type GraderVerdict = z.infer<typeof graderVerdictSchema>;

/** What all of an attempt's graders say together. */
export const gradeSchema = z.object({
  checks: checksSchema.describe("The result of each check, by name."),
  metrics: z
    .record(z.string(), z.number())
    .optional()
    .describe("The numbers that the graders and the app reported, by name."),
  label: labellingSchema.optional().describe("Set by `label` and `choice`."),
});
export type Grade = z.infer<typeof gradeSchema>;

export function statusOf(checks: Checks): Status {
  const assessed = Object.values(checks).filter((check) => check.pass !== null);
  if (assessed.length === 0) return "error";
  return assessed.every((check) => check.pass) ? "passed" : "failed";
}

/** Null if the check was not assessed. */
export function checkScore({ pass, score }: Check): number | null {
  return pass === null ? null : (score ?? Number(pass));
}

export function failsRequired(checks: Checks): boolean {
  for (const name in checks) if (checks[name]?.required && checks[name].pass === false) return true;
  return false;
}

/**
 * The weighted mean of the assessed checks' scores. It is 0 if the app or a required check failed, and null for an
 * `error`.
 */
export function attemptScore({ status, checks }: { status: Status; checks: Checks }): number | null {
  if (status === "error") return null;
  if (failsRequired(checks)) return 0;
  let [credit, total] = [0, 0];
  for (const name in checks) {
    const check = checks[name];
    if (!check || check.pass === null) continue;
    credit += (check.weight ?? 1) * (checkScore(check) ?? 0);
    total += check.weight ?? 1;
  }
  return total && credit / total;
}

/** Whether a check counts as more than a plain pass or fail. */
export function isScoredCheck({ score, weight, required }: Check): boolean {
  return (score ?? weight ?? required) !== undefined;
}

export function hasScores(checks: Checks): boolean {
  return Object.values(checks).some(isScoredCheck);
}

/** The attempt as version 0.1.0 would have graded it, to compare with attempts that it stored. */
export function withoutScores<Graded extends Grade>(attempt: Graded): Graded {
  const checks = Object.entries(attempt.checks).map(
    ([name, { score, weight, required, ...check }]) => [name, check] as const,
  );
  return { ...attempt, checks: Object.fromEntries(checks), metrics: undefined, label: undefined };
}
