import {
  type Case,
  type GraderVerdict,
  type Judgement,
  type Usage,
  RESERVED_NAME,
  byName,
  metricsSchema,
  scoreSchema,
} from "@evalfarm/protocol";
import { type Json, LIMITS, isRecord, parseJson, truncate } from "@evalfarm/util";
import * as z from "zod";
import { matchVerdict, truncateReason } from "./judge/reply.ts";

/** The JSON that a grader command reads on stdin. */
export function graderRequest(
  { fields, files: _, grader_files: __, baselines: ___, ...item }: Case,
  { output, ...rest }: { output: string; transcript: Json; usage: Usage | null; attachments?: string[] },
): string {
  const { input, expected = null } = item;
  return JSON.stringify({ input, output, expected, case: { ...fields, ...item }, ...rest });
}

/** The name of the check of a command that names none. */
export const OWN_CHECK = "grader";

const reasonSchema = z
  .string()
  .nullish()
  .transform((reason) => (typeof reason === "string" ? truncateReason(reason) : undefined));

const checkSchema = z.object({
  pass: z.boolean().optional(),
  // Null stands for "no score" beside a `pass`, as Python's None does.
  score: scoreSchema.nullish().transform((score) => score ?? undefined),
  reason: reasonSchema,
  metrics: metricsSchema.nullish(),
});
const verdictSchema = checkSchema.extend({ checks: byName(checkSchema).optional() });

const REQUIREMENTS: Readonly<Record<string, string>> = {
  pass: "true or false",
  score: "a number from 0 to 1. Give any other number under `metrics`",
  reason: "text",
  checks: 'an object such as {"polite": {"pass": true}}',
  metrics: `an object of at most ${LIMITS.metrics} numbers`,
};

/** Python prints these for floats that JSON cannot express. */
const NOT_FINITE = /"(?:[^"\\]|\\.)*"|(-?Infinity|NaN)/g;

/** Parses JSON, but reads NaN and Infinity as strings, so that the field that holds one can be named. */
export function parseLenientJson(text: string): unknown {
  const quoted = (match: string, word?: string): string => (word ? `"${word}"` : match);
  return parseJson(text) ?? (text.length < 100_000 ? parseJson(text.replace(NOT_FINITE, quoted)) : undefined);
}

/** Names the wrong field of a grader's verdict or of an app's metrics, as in `score` as 87, but it must be…. */
export function describeWrongField(value: unknown, path: readonly PropertyKey[]): string {
  if (path.at(-1) === RESERVED_NAME) return `\`${truncate(path.join("."), 100)}\`, but that name is reserved`;
  const found = path.reduce((parent, key) => (isRecord(parent) ? parent[String(key)] : undefined), value);
  const text = truncate(typeof found === "number" ? String(found) : (JSON.stringify(found) ?? "nothing"), 60);
  const shown = text.replace(/^"(-?Infinity|NaN)"$/, "$1");
  const [key, parent] = [String(path.at(-1)), path.at(-2)];
  const isCheck = parent === "checks" && path.length === 2;
  const needed = isCheck
    ? 'an object such as {"pass": true}'
    : parent === "metrics" && path.at(-3) !== "checks"
      ? "a finite number"
      : (REQUIREMENTS[key] ?? "a finite number");
  return `\`${truncate(path.join("."), 100)}\` as ${shown}, but it must be ${needed}`;
}

function lastLine(stdout: string): string {
  const printed = stdout.trimEnd();
  return printed.slice(printed.lastIndexOf("\n") + 1);
}

/**
 * The verdict on the last line of a grader command's stdout. Otherwise what is wrong with it, worded to follow "the
 * grader", or null if that line is no verdict at all.
 */
export function parseGraderOutput(stdout: string): GraderVerdict | string | null {
  const json = parseLenientJson(lastLine(stdout));
  if (!isRecord(json)) return null;
  const { data, error } = verdictSchema.safeParse(json);
  if (error) return `gave ${describeWrongField(json, error.issues[0]?.path ?? [])}`;

  const { checks: named = {}, ...overall } = data;
  const listed = Object.entries(named);
  const undecided = listed.find(([, { pass, score }]) => (pass ?? score) === undefined);
  if (undecided) return `gave its check ${JSON.stringify(undecided[0])} neither \`pass\` nor \`score\``;
  if (listed.length === 0 && (overall.pass ?? overall.score) === undefined) return null;

  const metrics = [...listed.map(([, check]) => check), overall].flatMap((part) =>
    Object.entries(part.metrics ?? {}),
  );
  if (listed.length === 0) listed.push([OWN_CHECK, overall]);
  else {
    // Named checks make up the score, so a score beside them is only kept as a number.
    if (overall.score !== undefined) metrics.push(["grader_score", overall.score]);
    // A top-level `pass: false` counts even if every named check passed.
    if (overall.pass === false && listed.every(([, { pass }]) => pass !== false)) {
      listed.push([OWN_CHECK, { ...overall, score: undefined }]);
    }
  }
  const values = new Map(metrics);
  const repeated = metrics.find(([name, value]) => values.get(name) !== value);
  if (values.size > LIMITS.metrics) return `gave more than ${LIMITS.metrics} metrics`;
  if (repeated) return `gave two values for the metric ${JSON.stringify(repeated[0])}. Name each differently`;
  return {
    checks: Object.fromEntries(listed.map(([name, { metrics: _, ...check }]) => [name, check])),
    ...(metrics.length > 0 && { metrics: Object.fromEntries(metrics) }),
  };
}

const judgeOutputSchema = z.object({ verdict: z.string(), reason: reasonSchema });

/** The judgement on the last line of a judge command's stdout, or null if it has no allowed verdict. */
export function parseJudgeOutput(stdout: string, allowed: readonly string[]): Judgement | null {
  const { data } = judgeOutputSchema.safeParse(parseJson(lastLine(stdout)));
  const verdict = data && matchVerdict(data.verdict, allowed);
  return verdict === undefined ? null : { verdict, reason: data?.reason ?? "" };
}
