import type { Json } from "@evalfarm/util";
import type { TestRow } from "./tests.ts";

/** Assertions whose value is an answer or part of one, and not code, a rubric, a pattern or a thing to avoid. */
const HOLDS_ANSWER =
  /^(equals|i?contains(-all|-any)?|starts-with|similar(:.*)?|levenshtein|rouge-n|bleu|gleu|meteor|(model-graded-)?factuality|context-recall)$/;
const ONE_VARIABLE = /^\{\{\s*(\w+)\s*\}\}$/;

/** The one answer that a test's assertions name, or a list of several. */
export function expectedOf({ test, vars }: TestRow): Json | undefined {
  const answers = (test.assert ?? [])
    .flatMap((assertion) => assertion.assert ?? [assertion])
    .flatMap(({ type, value }): Json[] => {
      if (!HOLDS_ANSWER.test(type ?? "") || value === undefined || value === null) return [];
      if (typeof value !== "string") return [value];
      if (value.startsWith("file://")) return [];
      const variable = ONE_VARIABLE.exec(value)?.[1];
      return [variable !== undefined && Object.hasOwn(vars, variable) ? (vars[variable] ?? value) : value];
    });
  return answers.length > 1 ? answers : answers[0];
}
