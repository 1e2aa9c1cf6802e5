import type { Finding } from "@evalfarm/protocol";
import { pluralize, formatCount, listSome, percent } from "@evalfarm/util";
import { sum } from "../../intervals.ts";
import type { Scores } from "../../measurement.ts";
import { MAX_NAMED, finding } from "../finding.ts";
import type { SurveyedRun } from "../surveyed.ts";

/** A model that samples always has a few checks on the edge. */
const TOLERABLE_FLAKY_SHARE = 0.1;

/** How many checks were assessed twice or more, and a case's id for each of them that both passed and failed. */
function repeatedChecks(measurement: Scores): { repeated: number; flaky: string[] } {
  let repeated = 0;
  const flaky: string[] = [];
  for (const { id, checks } of measurement) {
    for (const { passed, assessed } of checks.values()) {
      repeated += Number(assessed > 1);
      if (passed > 0 && passed < assessed) flaky.push(id);
    }
  }
  return { repeated, flaky };
}

export function flakyChecks(runs: readonly SurveyedRun[]): Finding[] {
  const byRun = runs.map(({ name, measurement }) => ({ name, ...repeatedChecks(measurement) }));
  const ids = byRun.flatMap(({ flaky }) => flaky);
  if (ids.length === 0) return [];
  const repeated = sum(byRun, (run) => run.repeated);
  const share = ids.length / repeated;
  const where = byRun.flatMap(({ name, flaky }) =>
    flaky.length > 0 ? `${formatCount(flaky.length)} in ${name}` : [],
  );
  const message =
    `${formatCount(ids.length)} of ${pluralize(repeated, "repeated check")} (${percent(share)}) both passed and failed within a run: ${listSome(where, MAX_NAMED)}. ` +
    "Compare a passing attempt with a failing one, to learn whether the app, the wording of the case or the grader varies.";
  return [finding("flaky_checks", share > TOLERABLE_FLAKY_SHARE ? "warning" : "info", message, ids)];
}

export function regressionCaseFailing(runs: readonly SurveyedRun[]): Finding[] {
  const byRun = runs.flatMap(({ name, measurement }) => {
    const guards = measurement.filter(({ suite }) => suite === "regression");
    const failing = guards.filter(({ statuses, moments }) => (statuses.passed ?? 0) < moments.count);
    if (failing.length === 0) return [];
    return { failing, figures: `${formatCount(failing.length)} of ${formatCount(guards.length)} in ${name}` };
  });
  if (byRun.length === 0) return [];
  const where = byRun.map(({ figures }) => figures);
  const message =
    `Regression cases must pass every attempt, and some did not: ${listSome(where, MAX_NAMED)}. ` +
    'Mend what broke them, or set suite = "capability" on any that never passed reliably.';
  const ids = byRun.flatMap(({ failing }) => failing.map(({ id }) => id));
  return [finding("regression_case_failing", "warning", message, ids)];
}
