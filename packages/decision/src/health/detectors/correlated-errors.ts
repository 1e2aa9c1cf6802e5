import type { Finding } from "@evalfarm/protocol";
import { compareText, pluralize } from "@evalfarm/util";
import { type AttemptLocation, type Detector, Occurrences, type ObservedAttempt } from "../detector.ts";
import { excerpt, finding } from "../finding.ts";
import { causeOf, isError } from "./statuses.ts";

const MIN_CASES = 3;
/** Only a case's most frequent errors are tracked, so that memory does not grow with its attempts. */
const MAX_PATTERNS_PER_CASE = 5;
const MAX_MESSAGE_LENGTH = 400;

/** Masks every word that contains a digit: counts, ports, times, UUIDs and request ids. */
function patternOf(message: string): string {
  return message.replace(/[\w.-]+/g, (word) => (/\d/.test(word) ? "#" : word));
}

export class CorrelatedErrors implements Detector {
  readonly #byPattern = new Map<string, Occurrences>();
  readonly #currentCase = new Map<string, { location: AttemptLocation; message: string }[]>();

  observe(attempt: ObservedAttempt, location: AttemptLocation): void {
    const message = isError(attempt) ? causeOf(attempt) : null;
    if (!message?.trim()) return;
    // Truncate after masking, or ids of different lengths would move the cut.
    const pattern = excerpt(patternOf(message), MAX_MESSAGE_LENGTH);
    const same = this.#currentCase.get(pattern) ?? [];
    same.push({ location, message });
    this.#currentCase.set(pattern, same);
  }

  endCase(): void {
    const commonest = [...this.#currentCase]
      .sort(([a, ofA], [b, ofB]) => ofB.length - ofA.length || compareText(a, b))
      .slice(0, MAX_PATTERNS_PER_CASE);
    for (const [pattern, same] of commonest) {
      const seen = this.#byPattern.get(pattern) ?? new Occurrences();
      for (const { location, message } of same) seen.add(location, excerpt(message, MAX_MESSAGE_LENGTH));
      this.#byPattern.set(pattern, seen);
    }
    this.#currentCase.clear();
  }

  findings(names: readonly string[]): Finding[] {
    const shared = [...this.#byPattern]
      .filter(([, seen]) => seen.cases.size >= MIN_CASES)
      .sort(([a, ofA], [b, ofB]) => ofB.cases.size - ofA.cases.size || compareText(a, b))
      .map(([, seen]) => seen);
    const [widest, ...others] = shared;
    if (!widest) return [];
    const more =
      others.length > 0 ? ` ${pluralize(others.length, "other error")} also occurred in several cases.` : "";
    const message =
      `One error occurred in ${pluralize(widest.cases.size, "case")}, over ${widest.describe(names)}.${widest.exampleSentence}${more} ` +
      "Look for a cause outside the cases, such as a rate limit, an outage or a broken grader, and run them again.";
    const ids = shared.flatMap((seen) => [...seen.cases]);
    return [finding("correlated_errors", "warning", message, ids)];
  }
}
