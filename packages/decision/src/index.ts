export { type ProbeAttempt, SCORE_TOLERANCE, auditCase } from "./audit/audit-case.ts";
export { type CopiedFile, revealingCopies, statesAnswer } from "./audit/copies.ts";
export * from "./audit/forgeries.ts";
export { otherQuestions, requireSameCases } from "./cases/same-cases.ts";
export { sampleCases, sampleScan } from "./cases/sample.ts";
export { type SetScan, mostCommon, together } from "./cases/scan.ts";
export { seededSplit } from "./cases/seeded-split.ts";
export { excludeCases, withManifest } from "./cases/selection.ts";
export { casesOfShards } from "./cases/shards.ts";
export { inheritSplit, relevantHistory, splitHistory, withTuningCases } from "./cases/split-history.ts";
export { declaredSplit, requireClimbableSplit, splitFileOf } from "./cases/splits.ts";
export { ClimbDecider } from "./climb/decider.ts";
export {
  type CaseAttempts,
  type CaseLabels,
  type MeasurementSource,
  type Measured,
  type MeasureRequest,
  type MeasurementRef,
  lastRepeatOf,
  savedSource,
} from "./climb/measurement-source.ts";
export { type FailureTraits, chooseAims, traitsOf } from "./climb/aims.ts";
export { bitsRevealed, consultedHeldOut } from "./climb/final-looks.ts";
export { OutOfAttempts } from "./climb/measurer.ts";
export type { Budget } from "./climb/pace.ts";
export { attemptRange } from "./climb/sizes.ts";
export { isAdvance } from "./climb/triage.ts";
export type { RoundEntry } from "./climb/round.ts";
export { frontierOf, variantsByVersion } from "./climb/frontier.ts";
export { NEXT_STEPS } from "./climb/triage.ts";
export { fixableFailure, truncateForBrief, tuningFailuresJson } from "./climb/tuning-failures.ts";
export { findUnknownMeasure } from "./guardrails/unknown-measure.ts";
export { caseSetFindings, caseSetScan } from "./health/case-set/case-set-findings.ts";
export type { ObservedAttempt } from "./health/detector.ts";
export { graderFlips } from "./health/detectors/inconsistent-grading.ts";
export { callFindings, selfJudgedChecks } from "./health/detectors/model-calls.ts";
export { warningsFirst } from "./health/finding.ts";
export { DEFAULT_SATURATION } from "./health/scores/saturation.ts";
export { sharingTallier } from "./scores/shared-tallies.ts";
export { TallyInterner } from "./health/tally-interner.ts";
export { scoreLabels } from "./judging/label-score.ts";
export { graderPacket, pairwisePacket } from "./judging/packets.ts";
export { scoreJudging } from "./judging/score.ts";
export { CopyDetector } from "./leaks/copy-detector.ts";
export { LeakDetector, type SearchedCase, answerColumns } from "./leaks/leak-detector.ts";
export { checkPatch } from "./leaks/patch-check.ts";
export { redact, suiteLeakDetectors } from "./leaks/redaction.ts";
export { type VariantResults, diffResults, diffVariants } from "./saved/diff.ts";
export { healthOfResults } from "./saved/health.ts";
export { type VariantChoice, matchVariants } from "./saved/match-variants.ts";
export { type Review, reviewResults } from "./saved/review.ts";
export {
  type Annotations,
  type SavedAttempt,
  type SavedResult,
  annotatedCases,
  reviewGate,
  savedResult,
} from "./saved/saved-results.ts";
export { changeOf, pairUp } from "./scores/comparison.ts";
export { TooManyErrors, countErrors, describeErrors, hasTooManyErrors } from "./scores/error-limit.ts";
export { countStatus, rateOf, summarise } from "./scores/rates.ts";
export { Regrading } from "./scores/regrading.ts";
export {
  type CaseTally,
  type Measurement,
  type ScoredAttempt,
  type ScoreTally,
  type Scores,
  inSplit,
  tallyCase,
} from "./scores/tally.ts";
export { breakdownOf } from "./slices/breakdown.ts";
export { compareSlices } from "./slices/slice-change.ts";
export { seedFrom } from "./stats/seeds.ts";
export { capabilityPairsOf, reportOnSweep, sweepHealthCheck } from "./sweep.ts";
export { fold } from "./text/fold.ts";
export { SubstringMatcher } from "./text/substring-matcher.ts";
export { matcherIn } from "./scores/tally.ts";
