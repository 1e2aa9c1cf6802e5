import type { Case, Finding } from "@evalfarm/protocol";
import { asText, formatCount, groupBy, pluralize } from "@evalfarm/util";
import { finding, quoted, warningsFirst } from "../finding.ts";
import { duplicateInputs } from "./duplicates.ts";
import { expectsAction } from "./fields.ts";
import { sourceFindings } from "./sources.ts";
import { typoFindings } from "./typos.ts";
import { unstatedRequirement } from "./unstated-requirements.ts";

const ENOUGH_CASES = 20;
const DOMINANT_SHARE = 0.6;
const MIN_CASES_TO_DOMINATE = 5;

function fewCases(cases: readonly Case[]): Finding[] {
  if (cases.length >= ENOUGH_CASES) return [];
  const message = `With ${pluralize(cases.length, "case")}, only a large change will stand out from noise. Grow the set to ${ENOUGH_CASES} or more.`;
  return [finding("few_cases", "info", message)];
}

function dominantAnswer(cases: readonly Case[]): Finding[] {
  if (cases.length < MIN_CASES_TO_DOMINATE) return [];
  const byAnswer = groupBy(cases, ({ expected }) => asText(expected ?? "").trim() || null);
  return [...byAnswer].flatMap(([answer, same]) => {
    if (same.length / cases.length <= DOMINANT_SHARE) return [];
    const message =
      `${formatCount(same.length)} of ${pluralize(cases.length, "case")} expect ${quoted(answer)}, so an app that always says so passes all of those. ` +
      "Add cases with other answers.";
    return finding("dominant_answer", "info", message);
  });
}

function noHeldOut(cases: readonly Case[]): Finding[] {
  if (cases.length === 0 || cases.some(({ split }) => split === "held_out")) return [];
  const message =
    `No case of ${formatCount(cases.length)} is held out, so a gain cannot be told from overfitting. ` +
    "Name held-out cases in a split column or a split file.";
  return [finding("no_held_out", "info", message)];
}

function oneSidedBehavior(cases: readonly Case[]): Finding[] {
  const [only, other] = groupBy(cases, expectsAction);
  if (!only || other) return [];
  const [shouldAct, declared] = only;
  const message =
    `expect_action is ${shouldAct} wherever it is set (${pluralize(declared.length, "case")}), so an app that ${shouldAct ? "always" : "never"} acts would look right. ` +
    `Add cases where it ${shouldAct ? "should not" : "should"} act, with expect_action = ${!shouldAct}.`;
  return [finding("one_sided_behavior", "warning", message)];
}

export interface CaseSetContext {
  /** False if the cases' splits are unknown, as in a result file. */
  splitsKnown: boolean;
  /** The text of all the app's prompt and code files, or null if it is not available. */
  prompts: string | null;
}

/** Findings about the case set itself, which need no run. Warnings first. */
export function caseSetFindings(cases: readonly Case[], { splitsKnown, prompts }: CaseSetContext): Finding[] {
  return warningsFirst([
    ...duplicateInputs(cases),
    ...typoFindings(cases),
    ...(prompts === null ? [] : unstatedRequirement(cases, prompts)),
    ...oneSidedBehavior(cases),
    ...sourceFindings(cases),
    ...fewCases(cases),
    ...dominantAnswer(cases),
    ...(splitsKnown ? noHeldOut(cases) : []),
  ]);
}
