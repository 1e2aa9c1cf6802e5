import {
  type AttemptMetrics,
  type Checks,
  type Grade,
  type GraderSpec,
  type GraderVerdict,
  type Status,
  failsRequired,
  statusOf,
} from "@evalfarm/protocol";
import { OWN_CHECK } from "./command-io.ts";
import { quote } from "./text/normalize.ts";

/** One grader's verdict on an attempt. `check` is the kind of grader that gave it. */
export interface GivenVerdict {
  spec: GraderSpec;
  check: string;
  verdict: GraderVerdict;
}

function negate(check: Checks[string], kind: string): void {
  if (check.pass === null) return;
  check.pass = !check.pass;
  if (typeof check.score === "number") check.score = 1 - check.score;
  if (check.pass) delete check.reason;
  else check.reason = `the output passes "${kind}", and must not${check.reason ? `: ${check.reason}` : ""}`;
}

/**
 * Merges the verdicts on one attempt, and applies each grader's name, threshold, negation and weight. A check or metric whose
 * name is taken becomes `grader/name`.
 * @param graders all of the run's, since a check's name must not depend on which of them gave a verdict.
 */
export function combineVerdicts(
  verdicts: readonly GivenVerdict[],
  graders: readonly GraderSpec[],
  appMetrics?: AttemptMetrics,
): Grade {
  const checks = new Map<string, Checks[string]>();
  const metrics = new Map<string, number>();
  for (const { spec, check: kind, verdict } of verdicts) {
    const { name: grader, threshold, weight, required } = spec;
    for (const [given, result] of Object.entries(verdict.checks)) {
      const name = grader !== null && (given === kind || given === OWN_CHECK) ? grader : given;
      const isTaken = checks.has(name) || (name !== grader && graders.some((other) => other.name === name));
      const check: Checks[string] = { pass: null, ...result };
      if (result.pass === undefined) check.pass = (result.score ?? 0) >= threshold;
      if (spec.negate) negate(check, kind);
      if (weight !== 1) check.weight = weight;
      if (required) check.required = true;
      checks.set(isTaken ? `${grader}/${given}` : name, check);
    }
    for (const [name, value] of Object.entries(verdict.metrics ?? {})) {
      metrics.set(metrics.has(name) ? `${grader}/${name}` : name, value);
    }
  }
  const grade: Grade = { checks: Object.fromEntries(checks) };
  // A grader's metric overrides the app's, or an edit to the app could report a better one.
  if (appMetrics || metrics.size > 0) grade.metrics = { ...appMetrics, ...Object.fromEntries(metrics) };
  const label = verdicts.find(({ verdict }) => verdict.label)?.verdict.label;
  if (label) grade.label = label;
  return grade;
}

/**
 * An unassessed check might have failed, so it makes the attempt an `error` unless another check did fail. If it is
 * required, the whole score depends on it, and only another required check can settle that.
 */
export function outcomeOf(checks: Checks): { status: Status; message: string | null } {
  const status = statusOf(checks);
  const unassessed = Object.entries(checks).filter(([, { pass }]) => pass === null);
  const [name, check] =
    unassessed.find(([, { required }]) => status !== "failed" || (required && !failsRequired(checks))) ?? [];
  if (name === undefined) return { status, message: null };
  return { status: "error", message: `no verdict on ${quote(name)}: ${check?.reason}` };
}
