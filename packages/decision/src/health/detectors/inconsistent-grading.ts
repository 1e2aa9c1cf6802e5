import { type Finding, type RunState, wasGraded } from "@evalfarm/protocol";
import { groupBy, listSome, pluralize } from "@evalfarm/util";
import type { AttemptLocation, Detector, ObservedAttempt } from "../detector.ts";
import { MAX_NAMED, finding, quoted } from "../finding.ts";

function hasSamePasses(checks: ObservedAttempt["checks"], others: ObservedAttempt["checks"]): boolean {
  for (const name in checks) if (checks[name]?.pass !== others[name]?.pass) return false;
  return true;
}

export class InconsistentGrading implements Detector {
  #currentCase: { attempt: ObservedAttempt; location: AttemptLocation }[] = [];
  readonly #cases = new Set<string>();
  readonly #checks = new Set<string>();
  readonly #runs = new Set<number>();

  observe(attempt: ObservedAttempt, location: AttemptLocation): void {
    // Empty outputs are not compared, since the real work may be in files or a transcript.
    if (!wasGraded(attempt) || attempt.output.trim() === "") return;
    this.#currentCase.push({ attempt, location });
  }

  endCase(): void {
    for (const alike of groupBy(this.#currentCase, ({ attempt }) => attempt.output).values()) {
      if (alike.every(({ attempt }) => hasSamePasses(attempt.checks, alike[0].attempt.checks))) continue;
      const results = alike.flatMap(({ attempt, location }) =>
        Object.entries(attempt.checks).map(([name, { pass }]) => ({ name, pass, location })),
      );
      for (const [name, own] of groupBy(results, (one) => (one.pass === null ? null : one.name))) {
        if (own.every(({ pass }) => pass === own[0].pass)) continue;
        this.#checks.add(name);
        for (const { location } of own) {
          this.#cases.add(location.id);
          this.#runs.add(location.run);
        }
      }
    }
    this.#currentCase = [];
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
