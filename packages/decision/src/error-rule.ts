import { UserError, pluralize } from "@evalfarm/util";
import { sum } from "./intervals.ts";
import type { Scores } from "./measurement.ts";
import { countAttempts, countStatus } from "./rates.ts";

const MAX_ERROR_SHARE = 0.1;

/** Errors, less the tests that a suite chose to skip. */
export function countFaults(part: Scores): number {
  return countStatus(part, "error") - sum(part, (tally) => tally.skipped);
}

function errorsIn(part: Scores): { errors: number; attempts: number } {
  return { errors: countFaults(part), attempts: countAttempts(part) - sum(part, (tally) => tally.skipped) };
}

/** Past this, what is left may no longer stand for the whole, so there is no verdict. */
export function hasTooManyErrors(part: Scores): boolean {
  const { errors, attempts } = errorsIn(part);
  return errors / attempts > MAX_ERROR_SHARE;
}

export function describeErrors(part: Scores, partName: string): string {
  const { errors, attempts } = errorsIn(part);
  return `${errors} of ${pluralize(attempts, "attempt")} of ${partName} ended in error, which is over 10%.`;
}

export class TooManyErrors extends UserError {
  override readonly name = "TooManyErrors";
  readonly part: Scores;
  readonly partName: string;
  /** Which of a climb's measurements it is. */
  readonly source: { measurement: string; version: string } | undefined;

  constructor(part: Scores, partName: string, source: TooManyErrors["source"]) {
    super(
      `${describeErrors(part, partName)} There is no verdict on the rest: mend the cause, and run the eval again.`,
    );
    this.part = part;
    this.partName = partName;
    this.source = source;
  }
}

/** @throws UserError where no verdict may be drawn from `part`. */
export function requireAssessed(part: Scores, partName: string, source?: TooManyErrors["source"]): void {
  if (hasTooManyErrors(part)) throw new TooManyErrors(part, partName, source);
  if (part.length > 0 && part.every((tally) => tally.score === null)) {
    throw new UserError(
      `All of ${partName} were skipped, so there is nothing to compare. Run some of them, or change the split.`,
    );
  }
}
