import { type ClimbOutcome, recommendsMerge, type Rules, type Leak } from "@evalfarm/protocol";
import { type Json, UserError } from "@evalfarm/util";
import { isOpen } from "../climb/measurer.ts";
import type { CaseText } from "../case-text.ts";
import { redact, suiteTexts } from "../climb/redaction.ts";
import { Referee } from "../climb/referee.ts";
import { savedLab } from "../climb/saved-lab.ts";
import { mendableFailure, tuningFailuresJson } from "../climb/tuning-failures.ts";
import { requireClimbableSplit } from "../splits.ts";
import { lostCheckNotices } from "./lost-checks.ts";
import { type CaseNotes, type SavedResult, describedCases, requireComparable } from "./saved-results.ts";

export interface Review extends ClimbOutcome {
  /** The name of the result that was kept last. */
  kept: string;
  /** What a proposer may read for the next step. */
  tuningFailures: object;
}

/**
 * A climb's rules over a baseline and the result of each step.
 * @param harness the text of the final prompts and code, by file.
 */
export async function reviewResults(
  results: readonly [SavedResult, ...SavedResult[]],
  notes: CaseNotes,
  harness: ReadonlyMap<string, string>,
  rules: Rules,
): Promise<Review> {
  const { cases, notices } = describedCases(results, notes);
  notices.push(...requireComparable(results, cases));
  if (cases.some((item) => item.split === undefined)) {
    throw new UserError("A review needs to know which cases were held out. Add --held-out SPLIT.");
  }
  requireClimbableSplit(cases);
  const resultOf = (version: string): SavedResult => results[Number.parseInt(version)] ?? results[0];
  const lab = savedLab({
    cases,
    canRerun: false,
    fromSuite: results.some((result) => result.fromSuite),
    gradesFiles: false,
    resultName: (version) => resultOf(version).name,
    attemptsOf: (_measurement, version) => resultOf(version).attempts,
  });

  const referee = await Referee.begin(lab, rules, null);
  const { figures, forecast } = await referee.advice();
  for (const result of results.slice(1)) {
    notices.push(...lostCheckNotices(cases.filter(isOpen), resultOf(referee.kept.version), result));
    await referee.judge(result.name, result.droppedAfter);
  }

  const texts = suiteTexts(cases, rules.leak_min_chars);
  const hitsOf = (caseText: CaseText): (Leak & { file: string })[] =>
    [...harness].flatMap(([file, text]) => caseText.unseenIn(text).map((hit) => ({ ...hit, file })));
  // Only a whole text bars a merge. An input without its guessed template is named all the same.
  const leaks = hitsOf(texts[0]);
  const leakNotices = [
    ...new Map([...texts.slice(1).flatMap(hitsOf), ...leaks].map((hit) => [hit.file, hit])).values(),
  ].map(({ file, role, split, case_id }) => `${file} holds the ${role} text of ${split} case "${case_id}".`);
  const blind = harness.size > 0 && (results[0].format === "junit" || texts[0].searchableUnseenCases === 0);

  const failures: Json[] = [];
  for await (const tuningCase of referee.tuningCases()) {
    failures.push(redact(mendableFailure(tuningCase), texts));
  }
  const final = await referee.finish(leaks);
  return {
    noise: referee.noise,
    steps: referee.steps,
    final,
    kept: resultOf(referee.kept.version).name,
    notices: [
      ...notices,
      ...figures,
      ...(recommendsMerge(final) ? [] : forecast),
      ...leakNotices,
      ...(blind
        ? [
            "The results hold no text of unseen cases to search the harness for, so a leak would go unnoticed.",
          ]
        : []),
    ],
    tuningFailures: tuningFailuresJson(
      results.length,
      failures.filter((failure) => failure !== null),
    ),
  };
}
