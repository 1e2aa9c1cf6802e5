import { type Finding, wasGraded } from "@evalfarm/protocol";
import { pluralize, listSome } from "@evalfarm/util";
import { MAX_NAMED, finding, quoted } from "../finding.ts";
import type { Place, SurveyedAttempt, Watch } from "../surveyed.ts";

/** Where one check passed one output, and where it failed it. */
type Verdicts = Record<"passed" | "failed", Place[]>;

export class InconsistentGrading implements Watch {
  /** By output, then by check. */
  readonly #ofThisCase = new Map<string, Map<string, Verdicts>>();
  readonly #cases = new Set<string>();
  readonly #checks = new Set<string>();
  readonly #runs = new Set<number>();

  see(attempt: SurveyedAttempt, place: Place): void {
    // An empty output tells nothing: the work may lie in files or a transcript.
    if (!wasGraded(attempt) || attempt.output.trim() === "") return;
    const byCheck = this.#ofThisCase.get(attempt.output) ?? new Map<string, Verdicts>();
    this.#ofThisCase.set(attempt.output, byCheck);
    for (const [name, { pass }] of Object.entries(attempt.checks)) {
      if (pass === null) continue;
      const verdicts = byCheck.get(name) ?? { passed: [], failed: [] };
      verdicts[pass ? "passed" : "failed"].push(place);
      byCheck.set(name, verdicts);
    }
  }

  endCase(): void {
    for (const byCheck of this.#ofThisCase.values()) {
      for (const [name, { passed, failed }] of byCheck) {
        if (passed.length > 0 && failed.length > 0) this.#record(name, [...passed, ...failed]);
      }
    }
    this.#ofThisCase.clear();
  }

  findings(names: readonly string[]): Finding[] {
    if (this.#cases.size === 0) return [];
    const checks = [...this.#checks].sort().map(quoted);
    const runs = names.filter((_, run) => this.#runs.has(run));
    const message =
      `In ${pluralize(this.#cases.size, "case")} of ${listSome(runs, MAX_NAMED)}, one output was both passed and failed by ${listSome(checks, MAX_NAMED)}. ` +
      "The grader varies, or changed between runs. Make it deterministic and grade again before trusting a change of score.";
    return [finding("inconsistent_grading", "warning", message, this.#cases)];
  }

  #record(check: string, places: readonly Place[]): void {
    this.#checks.add(check);
    for (const { id, run } of places) {
      this.#cases.add(id);
      this.#runs.add(run);
    }
  }
}
