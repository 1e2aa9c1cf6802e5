import type { Finding } from "@evalfarm/protocol";
import { compareText, pluralize } from "@evalfarm/util";
import { excerpt, finding } from "../finding.ts";
import type { Place, SurveyedAttempt, Watch } from "../surveyed.ts";
import { Sightings } from "./sightings.ts";
import { causeOf, isFault } from "./unassessed.ts";

const MIN_CASES = 3;
/** Only a case's commonest errors are followed, so that what is kept does not grow with its attempts. */
const MAX_PATTERNS_PER_CASE = 5;
const LONGEST_MESSAGE = 400;

/** Any word with a digit in it goes: counts, ports, times, UUIDs and request ids. */
function patternOf(message: string): string {
  return message.replace(/[\w.-]+/g, (word) => (/\d/.test(word) ? "#" : word));
}

export class CorrelatedErrors implements Watch {
  readonly #byPattern = new Map<string, Sightings>();
  readonly #ofThisCase = new Map<string, { place: Place; message: string }[]>();

  see(attempt: SurveyedAttempt, place: Place): void {
    const message = isFault(attempt) ? causeOf(attempt) : null;
    if (!message?.trim()) return;
    // Cut after masking, or ids of different lengths would shift the cut.
    const pattern = excerpt(patternOf(message), LONGEST_MESSAGE);
    const alike = this.#ofThisCase.get(pattern) ?? [];
    alike.push({ place, message });
    this.#ofThisCase.set(pattern, alike);
  }

  endCase(): void {
    const commonest = [...this.#ofThisCase]
      .sort(([a, ofA], [b, ofB]) => ofB.length - ofA.length || compareText(a, b))
      .slice(0, MAX_PATTERNS_PER_CASE);
    for (const [pattern, alike] of commonest) {
      const seen = this.#byPattern.get(pattern) ?? new Sightings();
      for (const { place, message } of alike) seen.note(place, excerpt(message, LONGEST_MESSAGE));
      this.#byPattern.set(pattern, seen);
    }
    this.#ofThisCase.clear();
  }

  findings(names: readonly string[]): Finding[] {
    const shared = [...this.#byPattern]
      .filter(([, seen]) => seen.cases.size >= MIN_CASES)
      .sort(([a, ofA], [b, ofB]) => ofB.cases.size - ofA.cases.size || compareText(a, b))
      .map(([, seen]) => seen);
    const [widest, ...others] = shared;
    if (!widest) return [];
    const more =
      others.length > 0 ? ` ${pluralize(others.length, "other error")} also struck several cases.` : "";
    const message =
      `One error struck ${pluralize(widest.cases.size, "case")}, over ${widest.describe(names)}.${widest.firstSentence}${more} ` +
      "Look for a cause outside the cases, such as a rate limit, an outage or a broken grader, and run them again.";
    const ids = shared.flatMap((seen) => [...seen.cases]);
    return [finding("correlated_errors", "warning", message, ids)];
  }
}
