import { UserError, pluralize, sum } from "@evalfarm/util";
import { countAttempts, countStatus } from "./rates.ts";
import type { Scores } from "./tally.ts";

const MAX_ERROR_SHARE = 0.1;

/** The number of attempts that ended in error, not counting tests that a suite skipped. */
export function countErrors(part: Scores): number {
  return countStatus(part, "error") - sum(part, (tally) => tally.skipped);
}

function errorsIn(part: Scores): { errors: number; attempts: number } {
  return { errors: countErrors(part), attempts: countAttempts(part) - sum(part, (tally) => tally.skipped) };
}

/** Above the error limit the remaining attempts may not be representative, so no verdict is given. */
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
  /** In a climb, the measurement that had the errors. */
  readonly source: { measurement: string; version: string } | undefined;

  constructor(part: Scores, partName: string, source: TooManyErrors["source"]) {
    super(
      `${describeErrors(part, partName)} There is no verdict on the rest: fix the cause, and run the eval again.`,
    );
    this.part = part;
    this.partName = partName;
    this.source = source;
  }
}

/** @throws UserError if `part` has too many errors, or no score at all. */
export function requireAssessed(part: Scores, partName: string, source?: TooManyErrors["source"]): void {
  if (hasTooManyErrors(part)) throw new TooManyErrors(part, partName, source);
  if (part.length > 0 && part.every((tally) => tally.score === null)) {
    throw new UserError(
      `All of ${partName} were skipped, so there is nothing to compare. Run some of them, or change the split.`,
    );
  }
}
