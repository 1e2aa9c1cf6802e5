import type { Case } from "@evalfarm/protocol";
import { pluralize } from "@evalfarm/util";
import { SIGNIFICANT } from "../../comparison.ts";
import type { MatchedCases } from "../diff-cases.ts";
import { type SavedAttempt, type SavedResult, isTestSuite } from "../saved-results.ts";
import {
  type CheckRuns,
  type CountedCheck,
  type ErrorPolicy,
  alwaysPassed,
  checkRunsOf,
  countChecks,
  disagrees,
  fell,
  hasUnassessedRun,
  isMixed,
  wentFromAlwaysToNever,
} from "./check-runs.ts";
import {
  caseDifferences,
  caseFall,
  casesOf,
  listCases,
  rateFall,
  rerunFall,
  varyingChecks,
} from "./falls.ts";

export interface GateVerdict {
  /** Why the gate fails, if it does. */
  failure: string | undefined;
  notices: string[];
}

/**
 * What the results show of whether they can vary.
 * `steady`: repeats that never disagree, or a test suite run once. `flaky`: repeats that disagree.
 * `sampled_once`: anything else that was run once.
 */
type Variation = "steady" | "flaky" | "sampled_once";

/** One variant's two results, under one policy for errors. */
interface Reading {
  matched: MatchedCases;
  checks: CountedCheck[];
  variation: Variation;
  /** Its share of the rate of false alarms. */
  alpha: number;
}

/** Where some runs were not assessed, the gate is decided twice, and the two decisions share `alpha`. */
const SHARES: Readonly<Record<ErrorPolicy, number>> = { left_out: 2 / 3, failed: 1 / 3 };
/** Cases that rose, and as many that fell. */
const MIN_FLIPS_OF_SAMPLING = 3;

function variationOf({ baseline }: MatchedCases, checks: readonly CountedCheck[]): Variation {
  const repeated = checks.filter(({ before, after }) => Math.max(before.total, after.total) > 1);
  return isTestSuite(baseline) || repeated.length > checks.length / 2 ? "steady" : "sampled_once";
}

/** The gateway is a sandbox's only way out, so a sweep's attempts show whether its app or a judge called a model. */
function calledNoModel({ fromSuite, fromRows, attempts }: SavedResult): boolean {
  const calledModel = ({ usage, model, checks }: SavedAttempt): boolean =>
    Boolean(usage ?? model) || Object.values(checks).some(({ judge }) => judge);
  return !fromSuite && !fromRows && ![...attempts.values()].flat().some(calledModel);
}

/** An app can also sample inside its sandbox, as with a model that it loads. Cases then flip both ways. */
function mayHaveSampled({ matched, checks }: Reading): boolean {
  const directions = caseDifferences(checks).map(({ value }) => Math.sign(value));
  return (
    ![matched.baseline, matched.current].every(calledNoModel) ||
    [-1, 1].every((sign) => directions.filter((own) => own === sign).length >= MIN_FLIPS_OF_SAMPLING)
  );
}

function describeLost(cases: readonly Case[], what: string, noun = "case"): string | undefined {
  return cases.length > 0
    ? `${pluralize(cases.length, noun)} passed before and ${what}: ${listCases(cases)}`
    : undefined;
}

function lostPasses(checks: readonly CountedCheck[]): string | undefined {
  return describeLost(casesOf(checks.filter(fell)), "did not pass now");
}

function brokenRegressionCases(checks: readonly CountedCheck[]): string | undefined {
  const broken = checks.filter(
    (check) => check.runs.item.suite === "regression" && wentFromAlwaysToNever(check),
  );
  return describeLost(casesOf(broken), "did not pass now", "regression case");
}

/**
 * In a suite that ran once, several passes under one name are separate tests, as from a table of parameters.
 * They are no retries, since a runner never tries a passing test again.
 */
function brokenNamesakes(checks: readonly CountedCheck[]): string | undefined {
  if (checks.filter(({ runs }) => runs.before.length === 1).length <= checks.length / 2) return undefined;
  return lostPasses(
    checks.filter(
      ({ before, after }) => before.total > 1 && !isMixed(before) && after.passed < before.passed,
    ),
  );
}

function flakyFailure({ matched, checks, alpha }: Reading): string | undefined {
  // The paired test cannot reach its half on a few cases, and then leaves all of `alpha` to the others.
  const canTestRate = 0.5 ** casesOf(varyingChecks(checks)).length <= alpha / 2;
  const share = canTestRate ? alpha / 2 : alpha;
  const isSuite = isTestSuite(matched.baseline);
  const isLostAfterOneRun = (check: CountedCheck): boolean =>
    isSuite && check.runs.before.length === 1 && wentFromAlwaysToNever(check);
  return (
    brokenRegressionCases(checks) ??
    (isSuite ? brokenNamesakes(checks) : undefined) ??
    rateFall(checks, alpha / 2) ??
    rerunFall(checks.filter(isLostAfterOneRun), checks, share) ??
    caseFall(checks, share)
  );
}

function sampledFailure(reading: Reading): string | undefined {
  const { checks, alpha } = reading;
  return (
    brokenRegressionCases(checks) ??
    rateFall(checks, alpha) ??
    (mayHaveSampled(reading) ? undefined : lostPasses(checks))
  );
}

const FAILURES: Readonly<Record<Variation, (reading: Reading) => string | undefined>> = {
  steady: ({ checks }) => lostPasses(checks),
  flaky: flakyFailure,
  sampled_once: sampledFailure,
};

/** Chance neither skips nor deletes a test, so a flaky test elsewhere in the suite excuses neither. */
function droppedPasses({ matched, variation }: Reading, runs: readonly CheckRuns[]): string | undefined {
  const { baseline, current, removed } = matched;
  const mustKeepAll = variation === "steady" || isTestSuite(baseline);
  const dropped = [...runs, ...removed.flatMap((item) => checkRunsOf(item, baseline, current))].filter(
    (check) => check.isSkipped && alwaysPassed(check) && (mustKeepAll || check.item.suite === "regression"),
  );
  const lost = describeLost([...new Set(dropped.map(({ item }) => item))], "went missing or got skipped");
  return lost && `${lost} (where that is meant, use --exclude-cases)`;
}

/** Unless errors come and go between repeats, a check that now errs every time was broken, however flaky the rest. */
function newErrors({ variation }: Reading, runs: readonly CheckRuns[]): string | undefined {
  const errsAtTimes = (side: CheckRuns["after"]): boolean =>
    side.includes(null) && side.some((run) => run !== null);
  if (
    variation === "sampled_once" ||
    runs.some(({ before, after }) => errsAtTimes(before) || errsAtTimes(after))
  ) {
    return undefined;
  }
  const broken = runs.filter(
    (check) => alwaysPassed(check) && !check.isSkipped && check.after.every((run) => run === null),
  );
  return describeLost([...new Set(broken.map(({ item }) => item))], "could not be assessed now");
}

function noticesOf({ checks, variation }: Reading, hasPassed: boolean): string[] {
  if (variation === "sampled_once") {
    return [
      "Each case was run once, so one case's fall cannot be told from chance. Repeats would tell more.",
    ];
  }
  const flaky = casesOf(checks.filter(disagrees));
  const excused = hasPassed ? casesOf(checks.filter(wentFromAlwaysToNever)) : [];
  return [
    ...(flaky.length > 0
      ? [`Repeats disagree on ${pluralize(flaky.length, "case")}: ${listCases(flaky)}.`]
      : []),
    ...(excused.length > 0
      ? [
          `${pluralize(excused.length, "case")} went from always passing to never, which chance can give among this many flaky ones: ${listCases(excused)}. More repeats would tell.`,
        ]
      : []),
  ];
}

/**
 * The `paired` gate, with a verdict for each variant. The variants and all of the tests share one
 * rate of false alarms, so that flaky code which has not changed fails at most 5% of the time.
 */
export function gateVariants(variants: readonly MatchedCases[]): GateVerdict[] {
  const runs = variants.map(({ shared, baseline, current }) =>
    shared.flatMap((item) => checkRunsOf(item, baseline, current)),
  );
  const hasErrors = runs.some((own) => own.some(hasUnassessedRun));
  const read = (errors: ErrorPolicy): Reading[] => {
    const counts = runs.map((own) => countChecks(own, errors));
    // The variants run the same code, so one whose repeats agree may only have been lucky.
    const isFlaky = counts.some((checks) => checks.some(disagrees));
    const alpha = (SIGNIFICANT / variants.length) * (hasErrors ? SHARES[errors] : 1);
    return variants.map((matched, index) => {
      const checks = counts[index] ?? [];
      return { matched, checks, alpha, variation: isFlaky ? "flaky" : variationOf(matched, checks) };
    });
  };
  const failureOf = (reading: Reading | undefined): string | undefined =>
    reading && FAILURES[reading.variation](reading);
  const withErrors = hasErrors ? read("failed") : [];
  return read("left_out").map((reading, index) => {
    const byErrors = failureOf(withErrors[index]);
    const failure =
      failureOf(reading) ??
      droppedPasses(reading, runs[index] ?? []) ??
      newErrors(reading, runs[index] ?? []) ??
      (byErrors && `with what was not assessed counted as failed, ${byErrors}`);
    return { failure, notices: noticesOf(reading, failure === undefined) };
  });
}
