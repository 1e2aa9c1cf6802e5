import { type Finding, APP_FAILURES, isAppFailure } from "@evalfarm/protocol";
import { finding } from "../finding.ts";
import type { Place, SurveyedAttempt, Watch } from "../surveyed.ts";
import { Sightings } from "./sightings.ts";

export class Mishaps implements Watch {
  readonly #byStatus = new Map(APP_FAILURES.map((mishap) => [mishap, new Sightings()]));

  see({ status, message }: SurveyedAttempt, place: Place): void {
    if (isAppFailure(status)) this.#byStatus.get(status)?.note(place, message);
  }

  findings(names: readonly string[]): Finding[] {
    const kinds = [...this.#byStatus].filter(([, seen]) => seen.count > 0);
    if (kinds.length === 0) return [];
    const figures = kinds.map(
      ([status, seen]) => `${seen.describe(names)} ended as ${status}.${seen.firstSentence}`,
    );
    const message = `${figures.join(" ")} Each counts as a failure. Read their traces, then mend the app or raise the limit that it hit.`;
    const ids = kinds.flatMap(([, seen]) => [...seen.cases]);
    return [finding("app_mishaps", "warning", message, ids)];
  }
}
