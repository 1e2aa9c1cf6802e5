import type { Finding } from "@evalfarm/protocol";
import { pluralize, formatCount, listSome } from "@evalfarm/util";
import { sum } from "../../intervals.ts";
import type { ScoreTally } from "../../measurement.ts";
import { MAX_NAMED, finding } from "../finding.ts";

/** One failure says nothing about "always". */
const MIN_FAILURES = 2;

/** A case that only ever had mishaps has no check, and is left to `app_mishaps`. */
function hasUnpassedCheck(tallies: readonly ScoreTally[]): boolean {
  const isUnpassed = (name: string): boolean =>
    tallies.every(({ checks }) => !checks.get(name)?.passed) &&
    sum(tallies, ({ checks }) => checks.get(name)?.assessed ?? 0) >= MIN_FAILURES;
  for (const { checks } of tallies) {
    for (const name of checks.keys()) if (isUnpassed(name)) return true;
  }
  return false;
}

export class AlwaysFailing {
  readonly #ids: string[] = [];
  #cases = 0;

  /** @param tallies one case's, from each run that has it. */
  see(id: string, tallies: readonly ScoreTally[]): void {
    this.#cases += Number(tallies.length > 0);
    if (hasUnpassedCheck(tallies)) this.#ids.push(id);
  }

  findings(names: readonly string[]): Finding[] {
    if (this.#ids.length === 0) return [];
    const message =
      `In ${formatCount(this.#ids.length)} of ${pluralize(this.#cases, "case")}, a check failed every assessed attempt of ${listSome(names, MAX_NAMED)}. ` +
      "Read those cases and their grader before tuning: the expected answer may be wrong, or ask for something that the task does not.";
    return [finding("always_failing", "warning", message, this.#ids)];
  }
}
