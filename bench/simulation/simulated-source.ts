import {
  type MeasurementSource,
  type Measured,
  type Measurement,
  type MeasureRequest,
  type ScoredAttempt,
  type MeasurementRef,
  TooManyErrors,
  lastRepeatOf,
} from "@evalfarm/decision";
import type { Case } from "@evalfarm/protocol";
import { sum } from "@evalfarm/util";
import { type App, GRADER_CRASHED, attemptAt, deterministic, drawCost } from "./app.ts";
import type { CachedCase } from "./cached-case.ts";
import type { Random } from "./random.ts";
import type { Scenario } from "./scenarios.ts";

function crashingTheGrader(attempt: ScoredAttempt): ScoredAttempt {
  return attempt.status === "failed" ? GRADER_CRASHED : attempt;
}

/** Draws the attempts that a sandbox would make. */
export class SimulatedSource implements MeasurementSource {
  readonly canRerun = true;
  readonly fromSuite = false;
  readonly gradesFiles = false;
  /** By version. */
  readonly apps = new Map<string, App>();
  /** How many attempts have been drawn. */
  attempts = 0;
  readonly #scenario: Scenario;
  readonly #cases: readonly CachedCase<Case>[];
  readonly #random: Random;
  /** Each case's attempts, by measurement and version. */
  readonly #drawn = new Map<string, ScoredAttempt[][]>();

  constructor(scenario: Scenario, cases: readonly CachedCase<Case>[], random: Random) {
    this.#scenario = scenario;
    this.#cases = cases;
    this.#random = random;
  }

  advance(request: MeasureRequest): Promise<void> {
    for (const version of request.versions) {
      const [drawn, app] = [this.#find({ ...request, version }), this.apps.get(version)];
      if (!app) throw new Error(`Version ${version} has no app`);
      for (const [index, { item }] of this.#cases.entries()) {
        if (!request.includes(item)) continue;
        const repeats = lastRepeatOf(
          { ...request, through: request.through ?? request.repeats ?? 0 },
          item.id,
        );
        const attempts = (drawn[index] ??= []);
        for (; attempts.length < repeats; this.attempts++) attempts.push(this.#draw(app, index));
      }
    }
    return Promise.resolve();
  }

  firstRepeats(ref: MeasurementRef, through: number): Promise<Measurement> {
    return Promise.resolve(this.#tallies(ref, { through }));
  }

  async measure(request: MeasureRequest): Promise<Measured[]> {
    await this.advance(request);
    const { measurement, versions } = request;
    return versions.map((version) => ({
      measurement,
      version,
      tallies: this.#tallies({ measurement, version }, request),
    }));
  }

  /** In the simulation, only an edit can cause errors. */
  faultOfEdit(error: unknown): Promise<string | null> {
    return Promise.resolve(error instanceof TooManyErrors ? error.message : null);
  }

  resultName(): null {
    return null;
  }

  countCases(includes: MeasureRequest["includes"]): Promise<number> {
    return Promise.resolve(sum(this.#cases, ({ item }) => Number(includes(item))));
  }

  tuningAttempts(): [] {
    return [];
  }

  #find({ measurement, version }: MeasurementRef): ScoredAttempt[][] {
    const key = `${measurement} ${version}`;
    const drawn = this.#drawn.get(key) ?? [];
    this.#drawn.set(key, drawn);
    return drawn;
  }

  #tallies(ref: MeasurementRef, request: Partial<MeasureRequest>): Measurement {
    const drawn = this.#find(ref);
    return this.#cases.flatMap((cached, index) => {
      const attempts = drawn[index];
      return attempts
        ? cached.tally(attempts, Math.min(attempts.length, lastRepeatOf(request, cached.item.id)))
        : [];
    });
  }

  #draw(app: App, index: number): ScoredAttempt {
    const [{ objective, passModel, grading }, random] = [this.#scenario, this.#random];
    const cost =
      objective === "quality" ? null : passModel === deterministic ? app.cost : drawCost(app, random);
    const attempt = grading
      ? grading(app, index, random)
      : attemptAt(passModel(app.logits[index] ?? 0), random, cost);
    return app.garbled?.has(index) ? crashingTheGrader(attempt) : attempt;
  }
}
