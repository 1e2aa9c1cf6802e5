import {
  type FinalPlan,
  type FinalSources,
  type FinalVerdict,
  type Leak,
  MAIN,
  type Noise,
  type Pace,
  RULES_VERSION,
  type Rules,
  type Stall,
  type Step,
  type StepRecord,
  type TriageCategory,
  stepSchema,
} from "@evalfarm/protocol";
import { groupBy, sum } from "@evalfarm/util";
import { listIds, pairsIn } from "../scores/comparison.ts";
import { headroomOf } from "../scores/noise.ts";
import { inSplit, matcherIn } from "../scores/tally.ts";
import { noiseOf } from "./baseline-noise.ts";
import { CaseEstimates } from "./case-estimates.ts";
import { FINAL_REPEATS_FACTORS, bitsRevealed, consultedHeldOut } from "./final-looks.ts";
import { hasSequentialTest } from "./final-test.ts";
import { type BaselineAdvice, adviseOnBaseline } from "./forecast.ts";
import type { MeasurementSource, Measured, CaseAttempts } from "./measurement-source.ts";
import { Measurer, isSealed, isUnsealed } from "./measurer.ts";
import { casesBehind, metricChangeOf } from "./objective.ts";
import { type Budget, type ClimbSizes, UNLIMITED, isFrugal, paceRound } from "./pace.ts";
import { decidePairedMerge } from "./paired-final.ts";
import { type RoundEntry, playRound } from "./round.ts";
import { type ClimbConclusion, compare, headlineOf } from "./rule-set.ts";
import { sizesOf } from "./sizes.ts";
import { closestBehind } from "./staircase.ts";
import { decideStrictMerge } from "./strict.ts";
import { type TriageEvidence, isBelowNoise, isStalled, triage } from "./triage.ts";
import { type Trial, usesEstimates } from "./trial.ts";

const NOTHING_RERUN = "A review only reads the saved results. A live climb would measure the versions again.";
const NO_LIMIT: FinalPlan = { limit: null, earlier_bits: 0 };

export interface TuningCase<Recorded> extends CaseAttempts<Recorded> {
  /** See `shortfallOf`. */
  shortfall: number;
  /** Triages the case from the given subset of its attempts. */
  categoryOf(this: void, attempts: readonly TriageEvidence[]): TriageCategory | null;
}

/** Makes every decision of one climb. Live climbs, reviews, `verify` and the simulation all share it. */
export class ClimbDecider<Recorded extends TriageEvidence = TriageEvidence> {
  readonly steps: Step[] = [];
  readonly #source: MeasurementSource<Recorded>;
  readonly #measurer: Measurer;
  #baseline: Measured;
  #kept: Measured;
  readonly #keptEarlier: Measured[] = [];
  #behind: Measured | null = null;
  #estimates: CaseEstimates;
  /** The name of the current measurement. The kept version and its candidates share it, and so share their seeds. */
  #measurementName = MAIN;
  #sealedMeasurement: string | null = null;
  #noise: { of: Measured; noise: Noise } | undefined;
  #rounds = 0;
  #wasFrugal = false;
  #counted: { key: string; sizes: ClimbSizes } | undefined;

  private constructor(source: MeasurementSource<Recorded>, measurer: Measurer, baseline: Measured) {
    this.#source = source;
    this.#measurer = measurer;
    this.#baseline = baseline;
    this.#kept = baseline;
    // Estimates only steer further attempts.
    this.#estimates = new CaseEstimates(source.canRerun ? baseline.tallies : [], measurer.rules);
  }

  /** Measures the baseline. */
  static async begin<Recorded extends TriageEvidence>(
    source: MeasurementSource<Recorded>,
    rules: Rules,
    repeats: number | null,
  ): Promise<ClimbDecider<Recorded>> {
    const measurer = new Measurer(source, rules, repeats);
    return new ClimbDecider(source, measurer, await measurer.measureBaseline());
  }

  get rules(): Rules {
    return this.#measurer.rules;
  }

  get kept(): Measured {
    return this.#kept;
  }

  /** The version that edits build on: the kept one, or a cheaper variant whose gap in quality they should close. */
  get parent(): Measured {
    return this.#behind ?? this.#kept;
  }

  /** How many attempts the baseline and the steps have taken. */
  get attempts(): number {
    return this.#measurer.attempts + sum(this.steps, ({ attempts = 0 }) => attempts);
  }

  /** The measurements behind the verdict of `finish`. */
  get finalSources(): FinalSources {
    return {
      baseline: this.#baseline.measurement,
      kept: this.#kept.measurement,
      sealed: this.#sealedMeasurement,
    };
  }

  get noise(): Noise {
    const of = this.#baseline;
    if (this.#noise?.of !== of) this.#noise = { of, noise: noiseOf(of.tallies, this.rules) };
    return this.#noise.noise;
  }

  /** Whether the climb has stalled with too little headroom left for a gain to be detected. */
  get hasStalledBelowNoise(): boolean {
    const tuning = inSplit(this.#kept.tallies, "tuning");
    if (!this.steps.at(-1)?.stall || !isBelowNoise(tuning, this.noise, this.rules)) return false;
    // Many small gains add up, and estimates resolve what one measurement cannot.
    return !this.#wasFrugal || headroomOf(tuning) === 0;
  }

  async advice(): Promise<BaselineAdvice> {
    const factor = FINAL_REPEATS_FACTORS[hasSequentialTest(this.#measurer) ? "sequential" : "single"];
    const test = {
      sealedCases: await this.#source.countCases(isSealed),
      repeatsFactor: this.#source.canRerun ? factor : 1,
    };
    return adviseOnBaseline(this.#baseline.tallies, this.noise, test, this.rules);
  }

  /** Changes the number of repeats, and remeasures the baseline and the kept version if it differs. */
  async useRepeats(repeats: number | null): Promise<void> {
    if (repeats === this.#measurer.repeats) return;
    this.#measurer.repeats = repeats;
    this.#baseline = await this.#measurer.measureBaseline();
    if (this.#keptEarlier.length === 0) this.#kept = this.#baseline;
    await this.#refreshKept();
    this.#estimates = new CaseEstimates(this.#kept.tallies, this.rules);
  }

  /** How many of the wanted candidates the budget pays for, and at what pace. */
  async paceRound(
    budget: Budget,
    wanted: number,
  ): Promise<{ candidates: number; pace: Pace; isFrugal: boolean }> {
    // Whatever rules a replay ended on, new steps get the current ones.
    this.#measurer.rulesVersion = RULES_VERSION;
    const sizes = await this.#sizes();
    const remeasuring = (pace: Pace): number => {
      if (this.#isKeptFresh || usesEstimates(pace, sizes, this.rules)) return 0;
      return isFrugal(pace, sizes) ? sizes.pass : sizes.whole;
    };
    const round = paceRound(budget, wanted, sizes, remeasuring);
    return { ...round, isFrugal: isFrugal(round.pace, sizes) };
  }

  /** Measures a round's candidates side by side, and keeps the best that passes. Returns their steps. */
  async decideRound(entries: readonly RoundEntry[], rulesVersion: number = RULES_VERSION): Promise<Step[]> {
    const measurer = this.#measurer;
    measurer.rulesVersion = rulesVersion;
    const sizes = await this.#sizes();
    // A step that ended in a fault or without attempts has no result, but the kept version was refreshed for it.
    const tried = entries.find(
      ({ result, pace, decision }) => result ?? pace ?? decision === "rollback_fault",
    );
    if (tried) {
      const { pace = UNLIMITED } = tried;
      this.#wasFrugal = isFrugal(pace, sizes);
      if (!usesEstimates(pace, sizes, this.rules)) await this.#refreshKept(this.#wasFrugal ? 1 : undefined);
    }
    const [baseline, kept, parent] = [this.#baseline, this.#kept, this.parent.version];
    const standing = {
      baseline,
      kept,
      sizes,
      estimates: this.#estimates,
      measurement: this.#measurementName,
    };
    const trials = await playRound(entries, standing, this.#behind, measurer);
    this.#advance(trials);
    if (entries.some(({ variant }) => variant !== undefined)) {
      this.#behind = closestBehind(trials, baseline, this.#kept, measurer);
    }

    const common = { round: ++this.#rounds, parent, repeats: measurer.repeats, rules_version: rulesVersion };
    const steps = trials.map(({ outcome, measured }, at) => {
      const { result, ...entry } = entries[at] ?? {};
      return stepSchema.parse({ ...entry, ...common, ...outcome, result: measured && result });
    });
    for (const step of steps) {
      this.steps.push(step);
      if (measurer.repeats !== null) step.attempts_so_far = this.attempts;
    }
    const last = steps.at(-1);
    if (last && isStalled(this.steps, this.rules)) {
      // The proposer has not closed the gap, so it goes back to the kept variant.
      this.#behind = null;
      last.stall = await this.#stall();
    }
    return steps;
  }

  /** Decides the next iteration, which has one candidate. */
  async measureStep(result: string, savedDrop?: number | null, rulesVersion?: number): Promise<Step> {
    const iteration = (this.steps.at(-1)?.iteration ?? 0) + 1;
    const [step] = await this.decideRound([{ iteration, candidate: 1, result, savedDrop }], rulesVersion);
    if (!step) throw new Error("The round has no step");
    return step;
  }

  /** Replays recorded steps. The source must already have their measurements. */
  async replay(records: readonly StepRecord[]): Promise<void> {
    // Version 0.1.0 had one step in each iteration, and numbered neither.
    const numbered = records.map((record, at) => ({ ...record, iteration: record.iteration ?? at + 1 }));
    for (const round of groupBy(numbered, ({ round: number, iteration }) => number ?? iteration).values()) {
      await this.useRepeats(round[0].repeats);
      await this.decideRound(round, round[0].rules_version);
    }
  }

  /** How far below a full score a tuning case is expected to be. 1 if the objective has no best value. */
  shortfallOf(id: string): number {
    const isKnown = this.#estimates.isBounded && !this.#behind;
    return isKnown ? 1 - Math.abs(this.#estimates.of({ id }).mean) : 1;
  }

  /** Each tuning case with its attempts in the version that edits build on. */
  async *tuningCases(): AsyncGenerator<TuningCase<Recorded>> {
    const earlier = this.#keptEarlier.map(({ tallies }) => matcherIn(inSplit(tallies, "tuning")));
    let at = -1;
    const behind = casesBehind(inSplit(this.parent.tallies, "tuning"), this.rules);
    for await (const { item, attempts } of this.#source.tuningAttempts(this.parent)) {
      at += 1;
      const history = earlier.map((find) => find(item.id, at)).filter((tally) => tally !== undefined);
      const categoryOf: TuningCase<Recorded>["categoryOf"] = (subset) =>
        triage(subset, history, this.#source.gradesFiles) ?? (behind.has(item.id) ? "low_score" : null);
      yield { item, attempts, categoryOf, shortfall: this.shortfallOf(item.id) };
    }
  }

  /** Runs the final test and gives the verdict. `leaks` is the held-out or sealed text found in the final files. */
  async finish(
    leaks: readonly Leak[],
    plan: FinalPlan = NO_LIMIT,
    rules_version: number = RULES_VERSION,
  ): Promise<FinalVerdict> {
    this.#measurer.rulesVersion = rules_version;
    const { sealedIn, ...verdict } = await this.#verdict(leaks, plan);
    const final = { ...verdict, rules_version };
    this.#sealedMeasurement = sealedIn;
    return this.#source.canRerun ? final : { ...final, caveats: [NOTHING_RERUN, ...final.caveats] };
  }

  async #verdict(leaks: readonly Leak[], { limit, earlier_bits }: FinalPlan): Promise<ClimbConclusion> {
    const [baseline, kept] = [this.#baseline, this.#kept];
    if (kept !== baseline && leaks.length === 0) {
      const measurer = this.#measurer.fork(limit);
      if (this.rules.rules === "strict") return decideStrictMerge({ baseline, kept }, measurer);
      const bits = bitsRevealed(this.steps.filter(consultedHeldOut).map(({ decision }) => decision));
      return decidePairedMerge({ baseline, kept }, earlier_bits + bits, measurer);
    }
    // Nothing was kept, or the files leak. Neither verdict needs the sealed cases, so they stay unused.
    const { pairs, ...figures } = compare(baseline.tallies, kept.tallies, this.#measurer);
    const leaked = listIds(leaks.map((hit) => ({ id: hit.case_id })));
    const reason =
      kept === baseline
        ? "no proposed change was kept"
        : `the final files contain the text of unseen cases: ${leaked}`;
    return {
      recommendation: kept === baseline ? "no_change_kept" : "do_not_merge_leakage",
      reason,
      headline: headlineOf(baseline.tallies, kept.tallies, ["held_out"], this.#measurer),
      to_settle: null,
      caveats: [],
      sealed: null,
      sealedIn: null,
      objective: metricChangeOf(pairsIn(pairs, "held_out"), this.rules),
      ...figures,
    };
  }

  /** Counts the cases only when something that the sizes depend on has changed. */
  async #sizes(): Promise<ClimbSizes> {
    const measurer = this.#measurer;
    const key = [measurer.repeats, measurer.rulesVersion, measurer.isWorthRepeating(this.#kept)].join();
    if (this.#counted?.key !== key) this.#counted = { key, sizes: await sizesOf(measurer, this.#kept) };
    return this.#counted.sizes;
  }

  /** Takes in a round's trials in their order, which is fixed, and never in the order in which they finished. */
  #advance(trials: readonly Trial[]): void {
    for (const { outcome, evidence } of trials) {
      const hasLost = outcome.decision === "rollback_no_gain" || outcome.decision === "rollback_overfit";
      if (hasLost && this.#source.canRerun) this.#estimates.learnFrom(evidence);
    }
    for (const { outcome, measured, evidence } of trials) {
      if (measured && outcome.decision === "keep") this.#keep(measured, evidence);
      if (measured && outcome.decision === "narrows_gap") this.#behind = measured;
    }
  }

  #keep(candidate: Measured, evidence: Trial["evidence"]): void {
    this.#keptEarlier.push(this.#kept);
    this.#kept = candidate;
    this.#behind = null;
    if (this.#source.canRerun) this.#estimates.keep(candidate.tallies, evidence);
    // The winning measurement is biased upward (winner's curse), and so are its seeds. Start a new one.
    if (this.rules.rules === "paired" && this.#measurer.isWorthRepeating(candidate)) {
      this.#measurementName = `after-${candidate.version}`;
    }
  }

  get #isKeptFresh(): boolean {
    return this.#kept.measurement === this.#measurer.nameOf(this.#measurementName);
  }

  async #refreshKept(through?: number): Promise<void> {
    if (this.#isKeptFresh) return;
    const { version } = this.#kept;
    const label = `version ${version}, remeasured`;
    const request = { measurement: this.#measurementName, includes: isUnsealed, through, label };
    this.#kept = await this.#measurer.measureVersion(version, this.#kept, request);
    this.#estimates.restart(this.#kept.tallies);
  }

  /** Triages the tuning cases that still fail, by likely cause. */
  async #stall(): Promise<Stall> {
    const found: TriageCategory[] = [];
    for await (const { attempts, categoryOf } of this.tuningCases()) {
      const category = categoryOf(attempts);
      if (category) found.push(category);
    }
    const categories: Stall["categories"] = {};
    for (const category of found.sort()) categories[category] = (categories[category] ?? 0) + 1;
    const tuning = inSplit(this.#kept.tallies, "tuning");
    const headroom_below_noise = isBelowNoise(tuning, this.noise, this.rules);
    return { categories, tuning_headroom: headroomOf(tuning), headroom_below_noise };
  }
}
