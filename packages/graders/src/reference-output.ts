import type { Case } from "@evalfarm/protocol";
import { asText } from "@evalfarm/util";
import type { CaseGrader } from "./grading.ts";
import { acceptedAnswers } from "./text/expected.ts";

/** An output that all of a case's graders should pass. Null if `expected` is missing, or is no output to them. */
export function referenceOutput({ expected = null }: Case, graders: readonly CaseGrader[]): string | null {
  const readings = graders.map(({ grader, spec }) => grader.readsExpectedAs?.(spec.settings));
  const needsMore = graders.some(({ grader }) => grader.gradesChanges ?? grader.readsTranscript);
  if (graders.some(({ spec }) => spec.negate && spec.column === undefined)) return null;
  if (expected === null || needsMore || readings.includes("rule")) return null;
  return (readings.includes("answers") ? acceptedAnswers(expected)?.[0] : undefined) ?? asText(expected);
}
