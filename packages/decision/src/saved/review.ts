import { type ClimbOutcome, type Leak, type Rules, recommendsMerge } from "@evalfarm/protocol";
import { type Json, UserError } from "@evalfarm/util";
import { requireClimbableSplit } from "../cases/splits.ts";
import { ClimbDecider } from "../climb/decider.ts";
import { savedSource } from "../climb/measurement-source.ts";
import { isUnsealed } from "../climb/measurer.ts";
import { fixableFailure, tuningFailuresJson } from "../climb/tuning-failures.ts";
import { suspicions } from "../guardrails/outcome.ts";
import type { LeakDetector } from "../leaks/leak-detector.ts";
import { redact, suiteLeakDetectors } from "../leaks/redaction.ts";
import { lostCheckNotices } from "./check-changes.ts";
import {
  type Annotations,
  type SavedResult,
  annotatedCases,
  onOneScale,
  requireComparable,
} from "./saved-results.ts";

const NOTHING_TO_SEARCH =
  "The results contain no text of unseen cases to search the harness for, so a leak would go unnoticed.";

export interface Review extends ClimbOutcome {
  /** The name of the result that was kept last. */
  kept: string;
  /** The redacted tuning failures, for a proposer to base the next step on. */
  tuningFailures: object;
}

/**
 * Applies a climb's rules to saved results: a baseline, then one result per step. `harness` is the text of the final
 * prompts and code, by file name, which is searched for leaks.
 */
export async function reviewResults(
  given: readonly [SavedResult, ...SavedResult[]],
  notes: Annotations,
  harness: ReadonlyMap<string, string>,
  rules: Rules,
): Promise<Review> {
  const { results, notices: scaleNotices } = onOneScale(given);
  const { cases, notices } = annotatedCases(results, notes);
  notices.push(...scaleNotices, ...requireComparable(results, cases));
  if (cases.some((item) => item.split === undefined)) {
    throw new UserError("A review needs to know which cases were held out. Add --held-out SPLIT.");
  }
  requireClimbableSplit(cases);
  const resultOf = (version: string): SavedResult => results[Number.parseInt(version)] ?? results[0];
  const source = savedSource({
    cases,
    canRerun: false,
    fromSuite: results.some((result) => result.fromSuite),
    gradesFiles: false,
    resultName: (version) => resultOf(version).name,
    attemptsOf: (_measurement, version) => resultOf(version).attempts,
  });

  const decider = await ClimbDecider.begin(source, rules, null);
  const { figures, forecast } = await decider.advice();
  for (const result of results.slice(1)) {
    notices.push(...lostCheckNotices(cases.filter(isUnsealed), resultOf(decider.kept.version), result));
    const { guardrails = [] } = await decider.measureStep(result.name, result.droppedAfter);
    const suspect = guardrails.filter(({ status }) => status === "suspect");
    notices.push(...suspicions(suspect).map((text) => `${result.name}: ${text}`));
  }

  const failures: Json[] = [];
  for await (const tuningCase of decider.tuningCases()) {
    const failure = fixableFailure(tuningCase);
    if (failure !== null) failures.push(failure);
  }
  const detectors = suiteLeakDetectors(cases, rules.leak_min_chars);
  const tuningFailures = tuningFailuresJson(results.length, redact(failures, detectors) as Json[]);
  const hitsOf = (detector: LeakDetector): (Leak & { file: string })[] =>
    [...harness].flatMap(([file, text]) => detector.unseenIn(text).map((hit) => ({ ...hit, file })));
  // Only a whole case text blocks a merge. An input without its inferred template just gets a notice.
  const leaks = hitsOf(detectors[0]);
  const leakNotices = [
    ...new Map([...detectors.slice(1).flatMap(hitsOf), ...leaks].map((hit) => [hit.file, hit])).values(),
  ].map(({ file, role, split, case_id }) => `${file} holds the ${role} text of ${split} case "${case_id}".`);
  const cannotSearch = harness.size > 0 && (results[0].format === "junit" || !detectors[0].canSearch);

  const final = await decider.finish(leaks);
  notices.push(...figures, ...(recommendsMerge(final) ? [] : forecast), ...leakNotices);
  if (cannotSearch) notices.push(NOTHING_TO_SEARCH);
  const { noise, steps, kept } = decider;
  return { noise, steps, final, kept: resultOf(kept.version).name, notices, tuningFailures };
}
