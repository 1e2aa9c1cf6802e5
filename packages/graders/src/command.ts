import type { Case, Checks, Judgement } from "@evalfarm/protocol";
import { truncate, parseJson } from "@evalfarm/util";
import * as z from "zod";

const REASON_CHARS = 4000;

/** What a grader command reads on stdin. */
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
  .transform((reason) => (typeof reason === "string" ? truncate(reason, REASON_CHARS, "") : undefined));

const checkSchema = z.object({ pass: z.boolean(), reason: reasonSchema });

const verdictSchema = z.union([
  z
    .object({ checks: z.record(z.string(), checkSchema), pass: z.boolean().optional() })
    .refine(({ checks }) => Object.keys(checks).length > 0)
    // A stated failure stands even where every named check passed.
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

export function lastLineOf(stdout: string): unknown {
  const printed = stdout.trimEnd();
  return parseJson(printed.slice(printed.lastIndexOf("\n") + 1));
}

/** The verdict on the last line of a grader's stdout, or null where there is none. */
export function readVerdict(stdout: string): Checks | null {
  return verdictSchema.safeParse(lastLineOf(stdout)).data ?? null;
}

const answerSchema = z.object({ verdict: z.string(), reason: reasonSchema });

/** A judge's answer, whatever the letter case of its verdict. Null where that is none of those allowed. */
export function readRuling(answer: unknown, allowed: readonly string[]): Judgement | null {
  const { data } = answerSchema.safeParse(answer);
  const verdict = allowed.find((candidate) => candidate.toLowerCase() === data?.verdict.trim().toLowerCase());
  return verdict === undefined ? null : { verdict, reason: data?.reason ?? "" };
}
