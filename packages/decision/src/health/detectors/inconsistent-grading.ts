import { type Finding, type RunState, wasGraded } from "@evalfarm/protocol";
import { listSome, pluralize } from "@evalfarm/util";
import type { AttemptLocation, Detector, ObservedAttempt } from "../detector.ts";
import { MAX_NAMED, finding, quoted } from "../finding.ts";

/** The attempts in which one check passed, and those in which it failed, on the same output. */
type CheckLocations = Record<"passed" | "failed", AttemptLocation[]>;

export class InconsistentGrading implements Detector {
  /** The current case's results, keyed by output and then by check name. */
  readonly #currentCase = new Map<string, Map<string, CheckLocations>>();
  readonly #cases = new Set<string>();
  readonly #checks = new Set<string>();
  readonly #runs = new Set<number>();

  observe(attempt: ObservedAttempt, location: AttemptLocation): void {
    // Empty outputs are not compared, since the real work may be in files or a transcript.
    if (!wasGraded(attempt) || attempt.output.trim() === "") return;
    const byCheck = this.#currentCase.get(attempt.output) ?? new Map<string, CheckLocations>();
    this.#currentCase.set(attempt.output, byCheck);
    for (const [name, { pass }] of Object.entries(attempt.checks)) {
      if (pass === null) continue;
      const locations = byCheck.get(name) ?? { passed: [], failed: [] };
      locations[pass ? "passed" : "failed"].push(location);
      byCheck.set(name, locations);
    }
  }

  endCase(): void {
    for (const byCheck of this.#currentCase.values()) {
      for (const [name, { passed, failed }] of byCheck) {
        if (passed.length === 0 || failed.length === 0) continue;
        this.#checks.add(name);
        for (const { id, run } of [...passed, ...failed]) {
          this.#cases.add(id);
          this.#runs.add(run);
        }
      }
    }
    this.#currentCase.clear();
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
}

export function graderFlips(twice: RunState["graded_twice"]): Finding[] {
  if (!twice?.flipped.length) return [];
  const message = `The grader changed its verdict on ${twice.flipped.length} of ${pluralize(twice.outputs, "output")} when it graded them again. Make its statements or its code leave no room for doubt before you climb on it.`;
  return [finding("grader_flips", "warning", message, twice.flipped)];
}
