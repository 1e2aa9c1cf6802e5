import {
  type MeasurementSource,
  type Measured,
  type MeasureRequest,
  type MeasurementRef,
  TooManyErrors,
  countErrors,
} from "@evalfarm/decision";
import { casePosition, stepName } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import { HaltedError, IncompleteError } from "../../run.ts";
import type { WorkflowRun } from "../../workflow-run.ts";
import type { Scope } from "../../store/attempts.ts";
import { explainErrors } from "../attempt-errors.ts";

/** About how many attempts each version gets in a control run of cases. A suite runs once. */
const CONTROL_ATTEMPTS = 8;
/** A single error could be a flaky provider's. */
const MIN_ERRORS_TO_BLAME = 2;

type ControlSource = Pick<MeasurementSource, "fromSuite" | "advance" | "firstRepeats"> & {
  scopeOf(ref: MeasurementRef): Scope;
};

/** Any other error is a bug in evalfarm, or an interruption. */
function stopsRun(error: unknown): error is UserError | IncompleteError {
  return error instanceof UserError || error instanceof IncompleteError;
}

/** The cases that showed the fault, except those on which the kept version has errors too. */
async function suspectCases(
  run: WorkflowRun,
  source: ControlSource,
  error: Error,
  kept: Measured,
): Promise<Set<string>> {
  const open = kept.tallies.filter((tally) => tally.split !== "sealed" && countErrors([tally]) === 0);
  const errorFree = new Set(open.map(({ id }) => id));
  // A suite cannot run single cases.
  if (source.fromSuite) return errorFree;
  const ids =
    error instanceof TooManyErrors
      ? error.part.filter((tally) => countErrors([tally]) > 0).map(({ id }) => id)
      : [error instanceof HaltedError && (await run.store.cases.at(run.id, casePosition(error.job)))?.id];
  return new Set(ids.flatMap((id) => (id && errorFree.has(id) ? id : [])).slice(0, CONTROL_ATTEMPTS));
}

/**
 * A fresh name for the control run's measurement. One from before a resume says nothing about the current fault, so it
 * is never reused.
 */
async function unusedName(
  run: WorkflowRun,
  source: ControlSource,
  kept: Measured,
  version: string,
): Promise<string> {
  for (let count = 1; ; count++) {
    const measurement = `control-${version}${count > 1 ? `-${count}` : ""}`;
    if (!(await run.store.attempts.hasAny(source.scopeOf({ measurement, version: kept.version })))) {
      return measurement;
    }
  }
}

/** How many attempts of one version end in error: Infinity, if it stops the run. */
async function errorsOf(
  run: WorkflowRun,
  source: ControlSource,
  request: MeasureRequest,
  version: string,
): Promise<number> {
  run.clearHalt();
  try {
    await source.advance({ ...request, versions: [version] });
  } catch (error) {
    if (!stopsRun(error)) throw error;
    return Infinity;
  }
  const tallies = await source.firstRepeats({ measurement: request.measurement, version }, Infinity);
  return countErrors(tallies.filter((tally) => request.includes(tally)));
}

/**
 * Tells whether an edit itself caused a fault that stops the run, as by calling a model that has no price, crashing the
 * grader or changing a suite's cases. A spent budget, an outage or a suite with unstable ids looks the same, but
 * affects the kept version too. So a control run measures both again, and blames the edit only if it alone fails.
 * @returns the reason to roll the edit back, or null if the run must stop.
 */
export async function isEditAtFault(
  run: WorkflowRun,
  source: ControlSource,
  error: unknown,
  kept: Measured,
  version: string,
): Promise<string | null> {
  if (!stopsRun(error) || run.signal.aborted) return null;
  const ids = await suspectCases(run, source, error, kept);
  if (ids.size === 0) return null;
  const request: MeasureRequest = {
    measurement: await unusedName(run, source, kept, version),
    versions: [],
    repeats: source.fromSuite ? 1 : Math.ceil(CONTROL_ATTEMPTS / ids.size),
    includes: ({ id }) => ids.has(id),
    label: `control run for step ${stepName(version)}`,
  };
  if ((await errorsOf(run, source, request, kept.version)) > 0) return null;
  if ((await errorsOf(run, source, request, version)) < MIN_ERRORS_TO_BLAME) return null;
  run.clearHalt();
  const message =
    error instanceof TooManyErrors && error.source
      ? await explainErrors(run, source.scopeOf(error.source), error.part, error.partName)
      : error.message;
  return `the edit brings a fault that the kept version does not: ${message.replace(/\.$/, "")}`;
}
