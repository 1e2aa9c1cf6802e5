import { APP_FAILURES, type Finding, SKIPPED, isAppFailure, wasGraded } from "@evalfarm/protocol";
import { type AttemptLocation, type Detector, Occurrences, type ObservedAttempt } from "../detector.ts";
import { finding } from "../finding.ts";

/** Why an attempt, or one of its checks, was not assessed. */
export function causeOf({ message, checks }: ObservedAttempt): string | null {
  if (message) return message;
  const reasons = Object.values(checks).flatMap(({ pass, reason }) =>
    pass === null && reason ? reason : [],
  );
  return reasons.sort()[0] ?? null;
}

export function isError({ status, stop_reason }: ObservedAttempt): boolean {
  return status === "error" && stop_reason !== SKIPPED;
}

export class Unassessed implements Detector {
  readonly #errors = new Occurrences();
  readonly #skipped = new Occurrences();
  readonly #partial = new Occurrences();

  observe(attempt: ObservedAttempt, location: AttemptLocation): void {
    if (isError(attempt)) {
      this.#errors.add(location, causeOf(attempt));
    } else if (attempt.status === "error") {
      this.#skipped.add(location);
    } else if (wasGraded(attempt) && Object.values(attempt.checks).some(({ pass }) => pass === null)) {
      this.#partial.add(location, causeOf(attempt));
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
      .map(({ seen, what }) => `${seen.describe(names)} ${what}.${seen.exampleSentence}`)
      .join(" ");
    if (this.#errors.count > 0) {
      const message = `${figures} No score includes them. Fix the cause and run them again.`;
      return [finding("unassessed_attempts", "warning", message, this.#errors.cases)];
    }
    const message = `${figures} What has no verdict is left out of every score, so check that this is meant.`;
    const ids = [...this.#skipped.cases, ...this.#partial.cases];
    return [finding("unassessed_attempts", "info", message, ids)];
  }
}

export class AppFailures implements Detector {
  readonly #byStatus = new Map(APP_FAILURES.map((status) => [status, new Occurrences()]));

  observe({ status, message }: ObservedAttempt, location: AttemptLocation): void {
    if (isAppFailure(status)) this.#byStatus.get(status)?.add(location, message);
  }

  findings(names: readonly string[]): Finding[] {
    const kinds = [...this.#byStatus].filter(([, seen]) => seen.count > 0);
    if (kinds.length === 0) return [];
    const figures = kinds.map(
      ([status, seen]) => `${seen.describe(names)} ended as ${status}.${seen.exampleSentence}`,
    );
    const message = `${figures.join(" ")} Each counts as a failure. Read their traces, then fix the app or raise the limit that it hit.`;
    const ids = kinds.flatMap(([, seen]) => [...seen.cases]);
    return [finding("app_mishaps", "warning", message, ids)];
  }
}
