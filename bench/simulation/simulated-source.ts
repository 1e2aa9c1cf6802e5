import {
  type MeasurementSource,
  type Measured,
  type Measurement,
  type MeasureRequest,
  type ScoredAttempt,
  type MeasurementRef,
  TooManyErrors,
} from "@evalfarm/decision";
import type { Case } from "@evalfarm/protocol";
import { type App, GRADER_CRASHED, attemptAt, deterministic, drawCost } from "./app.ts";
import type { CachedCase } from "./cached-case.ts";
import type { Random } from "./random.ts";
import type { Scenario } from "./scenarios.ts";

/** One measurement of one version. It is drawn whole, so that dropping moves no later draw. */
interface Drawn {
  cases: { cached: CachedCase<Case>; attempts: ScoredAttempt[] }[];
  repeatsMade: number;
  talliesByRepeats: Measurement[];
}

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
  readonly #scenario: Scenario;
  readonly #cases: readonly CachedCase<Case>[];
  readonly #random: Random;
  readonly #drawn = new Map<string, Drawn>();

  constructor(scenario: Scenario, cases: readonly CachedCase<Case>[], random: Random) {
    this.#scenario = scenario;
    this.#cases = cases;
    this.#random = random;
  }

  advance(order: MeasureRequest): Promise<void> {
    for (const version of order.versions) {
      const key = `${order.measurement} ${version}`;
      const drawn = this.#drawn.get(key) ?? this.#draw(order, version);
      drawn.repeatsMade = Math.max(drawn.repeatsMade, order.through ?? order.repeats ?? 0);
      this.#drawn.set(key, drawn);
    }
    return Promise.resolve();
  }

  firstRepeats(source: MeasurementRef, repeats: number): Promise<Measurement> {
    return Promise.resolve(this.#tallies(source, repeats));
  }

  async measure(order: MeasureRequest): Promise<Measured[]> {
    await this.advance(order);
    const { measurement, versions, through, repeats } = order;
    return versions.map((version) => ({
      measurement,
      version,
      tallies: this.#tallies({ measurement, version }, through ?? repeats ?? 0),
    }));
  }

  /** In the simulation, only an edit can cause errors. */
  faultOfEdit(error: unknown): Promise<string | null> {
    return Promise.resolve(error instanceof TooManyErrors ? error.message : null);
  }

  resultName(): null {
    return null;
  }

  sealedCases(): Promise<number> {
    return Promise.resolve(this.#cases.filter(({ item }) => item.split === "sealed").length);
  }

  tuningAttempts(): [] {
    return [];
  }

  attemptsMade(source: MeasurementRef): number {
    const { cases, repeatsMade } = this.#find(source);
    return cases.length * repeatsMade;
  }

  #find({ measurement, version }: MeasurementRef): Drawn {
    const drawn = this.#drawn.get(`${measurement} ${version}`);
    if (!drawn) throw new Error(`Version ${version} has no measurement "${measurement}"`);
    return drawn;
  }

  #tallies(source: MeasurementRef, repeats: number): Measurement {
    const { cases, repeatsMade, talliesByRepeats } = this.#find(source);
    if (repeats > repeatsMade) throw new Error(`Repeat ${repeats} was read before it was made`);
    talliesByRepeats[repeats] ??= cases.map(({ cached, attempts }) => cached.tally(attempts, repeats));
    return talliesByRepeats[repeats];
  }

  #draw(order: MeasureRequest, version: string): Drawn {
    const [{ objective, passModel, grading }, random] = [this.#scenario, this.#random];
    const app: App = this.apps.get(version) ?? { logits: [], cost: 0 };
    const cost = (): number | null =>
      objective === "quality" ? null : passModel === deterministic ? app.cost : drawCost(app, random);
    const cases: Drawn["cases"] = [];
    for (const [index, cached] of this.#cases.entries()) {
      if (!order.includes(cached.item)) continue;
      const chance = passModel(app.logits[index] ?? 0);
      const attempts: ScoredAttempt[] = [];
      while (attempts.length < (order.repeats ?? 0)) {
        attempts.push(grading ? grading(app, index, random) : attemptAt(chance, random, cost()));
      }
      cases.push({ cached, attempts: app.garbled?.has(index) ? attempts.map(crashingTheGrader) : attempts });
    }
    return { cases, repeatsMade: 0, talliesByRepeats: [] };
  }
}
