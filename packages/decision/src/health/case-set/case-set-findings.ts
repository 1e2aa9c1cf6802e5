import type { Case, Finding } from "@evalfarm/protocol";
import { asText, formatCount, pluralize } from "@evalfarm/util";
import { type SetScan, countWhere, mostCommon, scanCases, together } from "../../cases/scan.ts";
import { finding, quoted, warningsFirst } from "../finding.ts";
import { duplicateInputs } from "./duplicates.ts";
import { expectsAction } from "./fields.ts";
import { sourceFindings } from "./sources.ts";
import { typoFindings } from "./typos.ts";
import { unstatedRequirement } from "./unstated-requirements.ts";

const ENOUGH_CASES = 20;
const DOMINANT_SHARE = 0.6;
const MIN_CASES_TO_DOMINATE = 5;

function* fewCases(): SetScan<Finding[]> {
  const count = yield* countWhere(() => true);
  if (count >= ENOUGH_CASES) return [];
  const message = `With ${pluralize(count, "case")}, only a large change will stand out from noise. Grow the set to ${ENOUGH_CASES} or more.`;
  return [finding("few_cases", "info", message)];
}

function* dominantAnswer(): SetScan<Finding[]> {
  const [cases, { key: answer, count }] = yield* together(
    countWhere(() => true),
    mostCommon(({ expected }) => asText(expected ?? "").trim() || null),
  );
  if (answer === null || cases < MIN_CASES_TO_DOMINATE || count / cases <= DOMINANT_SHARE) return [];
  const message =
    `${formatCount(count)} of ${pluralize(cases, "case")} expect ${quoted(answer)}, so an app that always says so passes all of those. ` +
    "Add cases with other answers.";
  return [finding("dominant_answer", "info", message)];
}

function* noHeldOut(): SetScan<Finding[]> {
  const [cases, heldOut] = yield* together(
    countWhere(() => true),
    countWhere(({ split }) => split === "held_out"),
  );
  if (cases === 0 || heldOut > 0) return [];
  const message =
    `No case of ${formatCount(cases)} is held out, so a gain cannot be told from overfitting. ` +
    "Name held-out cases in a split column or a split file.";
  return [finding("no_held_out", "info", message)];
}

function* oneSidedBehavior(): SetScan<Finding[]> {
  const [acting, idle] = yield* together(
    countWhere((item) => expectsAction(item) === true),
    countWhere((item) => expectsAction(item) === false),
  );
  const shouldAct = acting > 0;
  if (shouldAct === idle > 0) return [];
  const message =
    `expect_action is ${shouldAct} wherever it is set (${pluralize(acting + idle, "case")}), so an app that ${shouldAct ? "always" : "never"} acts would look right. ` +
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
export function* caseSetScan({ splitsKnown, prompts }: CaseSetContext): SetScan<Finding[]> {
  const found = yield* together(
    duplicateInputs(),
    typoFindings(),
    ...(prompts === null ? [] : [unstatedRequirement(prompts)]),
    oneSidedBehavior(),
    sourceFindings(),
    fewCases(),
    dominantAnswer(),
    ...(splitsKnown ? [noHeldOut()] : []),
  );
  return warningsFirst(found.flat());
}

export function caseSetFindings(cases: readonly Case[], context: CaseSetContext): Finding[] {
  return scanCases(cases, caseSetScan(context));
}
