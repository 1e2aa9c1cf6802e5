import type { Case, Checks, Judgement } from "@evalfarm/protocol";
import { parseJson } from "@evalfarm/util";
import * as z from "zod";
import { matchVerdict, truncateReason } from "./judge/reply.ts";

/** The JSON that a grader command reads on stdin. */
export function graderRequest({ fields, files: _, grader_files: __, ...item }: Case, output: string): string {
  return JSON.stringify({
    input: item.input,
    output,
    expected: item.expected ?? null,
    case: { ...fields, ...item },
  });
}

const reasonSchema = z
  .string()
  .nullish()
  .transform((reason) => (typeof reason === "string" ? truncateReason(reason) : undefined));

const checkSchema = z.object({ pass: z.boolean(), reason: reasonSchema });

const graderOutputSchema = z.union([
  z
    .object({ checks: z.record(z.string(), checkSchema), pass: z.boolean().optional() })
    .refine(({ checks }) => Object.keys(checks).length > 0)
    // A top-level `pass: false` counts even if every named check passed.
    .transform(({ checks, pass }): Checks =>
      pass === false && Object.values(checks).every((check) => check.pass)
        ? { ...checks, grader: { pass } }
        : checks,
    ),
  z
    .looseObject({ checks: z.never().optional() })
    .pipe(checkSchema)
    .transform((check): Checks => ({ grader: check })),
]);

function parseLastLine(stdout: string): unknown {
  const printed = stdout.trimEnd();
  return parseJson(printed.slice(printed.lastIndexOf("\n") + 1));
}

/** The checks on the last line of a grader command's stdout, or null if that line is not a valid result. */
export function parseGraderOutput(stdout: string): Checks | null {
  return graderOutputSchema.safeParse(parseLastLine(stdout)).data ?? null;
}

const judgeOutputSchema = z.object({ verdict: z.string(), reason: reasonSchema });

/** The judgement on the last line of a judge command's stdout, or null if it has no allowed verdict. */
export function parseJudgeOutput(stdout: string, allowed: readonly string[]): Judgement | null {
  const { data } = judgeOutputSchema.safeParse(parseLastLine(stdout));
  const verdict = data && matchVerdict(data.verdict, allowed);
  return verdict === undefined ? null : { verdict, reason: data?.reason ?? "" };
}
