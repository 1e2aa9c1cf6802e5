import { type Finding, SKIPPED, wasGraded } from "@evalfarm/protocol";
import { finding } from "../finding.ts";
import type { Place, SurveyedAttempt, Watch } from "../surveyed.ts";
import { Sightings } from "./sightings.ts";

/** Why an attempt, or one of its checks, has no verdict. */
export function causeOf({ message, checks }: SurveyedAttempt): string | null {
  if (message) return message;
  const reasons = Object.values(checks).flatMap(({ pass, reason }) =>
    pass === null && reason ? reason : [],
  );
  return reasons.sort()[0] ?? null;
}

export function isFault({ status, stop_reason }: SurveyedAttempt): boolean {
  return status === "error" && stop_reason !== SKIPPED;
}

export class Unassessed implements Watch {
  readonly #errors = new Sightings();
  readonly #skipped = new Sightings();
  readonly #partial = new Sightings();

  see(attempt: SurveyedAttempt, place: Place): void {
    if (isFault(attempt)) {
      this.#errors.note(place, causeOf(attempt));
    } else if (attempt.status === "error") {
      this.#skipped.note(place);
    } else if (wasGraded(attempt) && Object.values(attempt.checks).some(({ pass }) => pass === null)) {
      this.#partial.note(place, causeOf(attempt));
    }
  }

  findings(names: readonly string[]): Finding[] {
    const kinds = [
      { seen: this.#errors, what: "ended as error" },
      { seen: this.#skipped, what: "did not run, skipped by the suite" },
      { seen: this.#partial, what: "had a check without a verdict" },
    ].filter(({ seen }) => seen.count > 0);
    if (kinds.length === 0) return [];
    const figures = kinds
      .map(({ seen, what }) => `${seen.describe(names)} ${what}.${seen.firstSentence}`)
      .join(" ");
    if (this.#errors.count > 0) {
      const message = `${figures} No score includes them. Mend the cause and run them again.`;
      return [finding("unassessed_attempts", "warning", message, this.#errors.cases)];
    }
    const message = `${figures} What has no verdict is left out of every score, so check that this is meant.`;
    return [
      finding("unassessed_attempts", "info", message, [...this.#skipped.cases, ...this.#partial.cases]),
    ];
  }
}
