import {
  type Case,
  type FinalVerdict,
  type FinalSources,
  type Leak,
  MAIN,
  type Noise,
  RULES_VERSION,
  type Rules,
  type Stall,
  type Step,
  type TriageCategory,
  stepSchema,
  versionAt,
} from "@evalfarm/protocol";
import { listSome } from "@evalfarm/util";
import { byId, inSplit } from "../measurement.ts";
import { noiseOf } from "../noise.ts";
import { type Evidence, isBelowNoise, isStalled, stallOf, triage } from "../triage.ts";
import { type Advice, adviseOnBaseline } from "./advice.ts";
import { asDropped, onSameRepeats } from "./early-dropping.ts";
import type { Lab, Measured } from "./lab.ts";
import { Measurer, isOpen } from "./measurer.ts";
import { FINAL_REPEATS_FACTOR, judgePairedClimb } from "./paired-final.ts";
import { judgePairedStep } from "./paired-step.ts";
import { type Conclusion, type Judgement, type RuleSet, compare, headlineOf } from "./rule-set.ts";
import { STRICT } from "./strict.ts";

const RULE_SETS: Readonly<Record<Rules["rules"], RuleSet>> = {
  strict: STRICT,
  paired: { judgeStep: judgePairedStep, judgeClimb: judgePairedClimb },
};

const NOTHING_RERUN =
  "A review runs nothing: it rests on the saved results, where a live climb would measure the versions afresh.";

/** A step that ended before anything was evaluated. */
export type Dismissal = Judgement & Partial<Pick<Step, "hits" | "rules_version">>;

/** As much of a step as its attempts cannot tell. */
export type StepRecord = Pick<Step, "repeats" | "result" | "rules_version"> & Partial<Dismissal>;

export interface TuningCase<Recorded> {
  item: Case;
  attempts: Recorded[];
  /** Why it fails, judged by these of its attempts. */
  categoryOf(this: void, attempts: readonly Evidence[]): TriageCategory | null;
}

/** Takes all the decisions of one climb: a live one, a review, its verification, or a simulated one. */
export class Referee<Recorded extends Evidence = Evidence> {
  readonly steps: Step[] = [];
  readonly #lab: Lab<Recorded>;
  readonly #measurer: Measurer;
  #baseline: Measured;
  #kept: Measured;
  readonly #keptEarlier: Measured[] = [];
  /** The kept version and its challengers share a measurement, and so their seeds. */
  #round = MAIN;
  #sealedIn: string | null = null;

  private constructor(lab: Lab<Recorded>, measurer: Measurer, baseline: Measured) {
    this.#lab = lab;
    this.#measurer = measurer;
    this.#baseline = baseline;
    this.#kept = baseline;
  }

  /** Measures the baseline. */
  static async begin<Recorded extends Evidence>(
    lab: Lab<Recorded>,
    rules: Rules,
    repeats: number | null,
  ): Promise<Referee<Recorded>> {
    const measurer = new Measurer(lab, rules, repeats);
    return new Referee(lab, measurer, await measurer.baseline());
  }

  get rules(): Rules {
    return this.#measurer.rules;
  }

  get kept(): Measured {
    return this.#kept;
  }

  /** Of the verdict that `finish` gave. */
  get finalSources(): FinalSources {
    return { baseline: this.#baseline.measurement, kept: this.#kept.measurement, sealed: this.#sealedIn };
  }

  get noise(): Noise {
    return noiseOf(this.#baseline.tallies, this.rules);
  }

  /** Whether the last step stalled with less left to gain than could be resolved. */
  get hasStalledBelowNoise(): boolean {
    const tuning = inSplit(this.#kept.tallies, "tuning");
    return Boolean(this.steps.at(-1)?.stall) && isBelowNoise(tuning, this.noise, this.rules);
  }

  async advice(): Promise<Advice> {
    const test = {
      sealedCases: await this.#lab.sealedCases(),
      repeatsFactor: this.#lab.canRerun ? FINAL_REPEATS_FACTOR : 1,
    };
    return adviseOnBaseline(this.#baseline.tallies, this.noise, test, this.rules);
  }

  /** Measures the baseline and the kept version anew where the number differs. */
  async useRepeats(repeats: number | null): Promise<void> {
    if (repeats === this.#measurer.repeats) return;
    this.#measurer.repeats = repeats;
    this.#baseline = await this.#measurer.baseline();
    if (this.#keptEarlier.length === 0) this.#kept = this.#baseline;
    await this.#refreshKept();
  }

  async dismiss(dismissal: Dismissal): Promise<Step> {
    // Such a step got as far as `judge`, and a replay must leave the kept version as that did.
    if (dismissal.decision === "rollback_fault") await this.#refreshKept();
    return this.#record(dismissal);
  }

  /**
   * Step 4, on the version that is named for the next iteration.
   * @param savedDrop for a saved result: the repeat after which its own climb dropped it.
   */
  async judge(
    result: string,
    savedDrop: number | null = null,
    rulesVersion: number = RULES_VERSION,
  ): Promise<Step> {
    this.#measurer.rulesVersion = rulesVersion;
    const iteration = this.steps.length + 1;
    await this.#refreshKept();
    const [baseline, kept] = [this.#baseline, this.#kept];
    const request = { measurement: this.#round, includes: isOpen, label: `step ${iteration}` };
    const version = versionAt(iteration);
    const measured = await this.#measurer.challenger(version, kept, request).catch(async (error: unknown) => {
      const reason = await this.#lab.faultOfEdit?.(error, kept, version);
      if (!reason) throw error;
      return { decision: "rollback_fault", reason } as const;
    });
    if ("decision" in measured) return this.#record(measured);
    const { candidate, droppedAfter } = measured;
    const dropped_after = droppedAfter ?? savedDrop;
    const reference =
      dropped_after === null ? kept.tallies : await onSameRepeats(this.#lab, kept, dropped_after);
    const comparison = compare(reference, candidate.tallies, this.rules);
    const trial = { baseline, kept, candidate, reference, comparison };
    const ruled = await RULE_SETS[this.rules.rules].judgeStep(trial, this.#measurer);
    const judgement = dropped_after === null ? ruled : asDropped(ruled, dropped_after);
    if (judgement.decision === "keep") this.#keep(candidate);

    const { tuning, held_out, cost } = comparison;
    const deltas = { tuning_delta: tuning.delta, held_out_delta: held_out.delta };
    return this.#record({
      ...judgement,
      ...deltas,
      result,
      dropped_after,
      rules_version: rulesVersion,
      measurement: candidate.measurement,
      tuning,
      held_out,
      cost,
    });
  }

  /** Takes the same decisions again, from a lab that has their measurements. */
  async replay(records: readonly StepRecord[]): Promise<void> {
    for (const { repeats, result, decision = "no_change", reason = "", hits, rules_version } of records) {
      await this.useRepeats(repeats);
      await (result === null
        ? this.dismiss({ decision, reason, hits, rules_version })
        : this.judge(result, null, rules_version));
    }
  }

  /** Each tuning case with its attempts in the kept version. */
  async *tuningCases(): AsyncGenerator<TuningCase<Recorded>> {
    const earlier = this.#keptEarlier.map((version) => byId(version.tallies));
    for await (const { item, attempts } of this.#lab.tuningAttempts(this.#kept)) {
      const history = earlier.flatMap((tallies) => tallies.get(item.id) ?? []);
      yield { item, attempts, categoryOf: (judged) => triage(judged, history, this.#lab.gradesFiles) };
    }
  }

  /** @param leaks held-out or sealed text in the final files. */
  async finish(leaks: readonly Leak[], rules_version: number = RULES_VERSION): Promise<FinalVerdict> {
    this.#measurer.rulesVersion = rules_version;
    const { sealedIn, ...verdict } = await this.#verdict(leaks);
    const final = { ...verdict, rules_version };
    this.#sealedIn = sealedIn;
    return this.#lab.canRerun ? final : { ...final, caveats: [NOTHING_RERUN, ...final.caveats] };
  }

  async #verdict(leaks: readonly Leak[]): Promise<Conclusion> {
    const [baseline, kept] = [this.#baseline, this.#kept];
    if (kept !== baseline && leaks.length === 0) {
      return RULE_SETS[this.rules.rules].judgeClimb({ baseline, kept }, this.#measurer);
    }
    // Neither needs the sealed cases, so they stay unspent.
    const { pairs: _, ...figures } = compare(baseline.tallies, kept.tallies, this.rules);
    const leaked = listSome([...new Set(leaks.map((hit) => hit.case_id))].sort(), 5);
    return {
      ...(kept === baseline
        ? { recommendation: "no_change_kept", reason: "no proposed change was kept" }
        : {
            recommendation: "do_not_merge_leakage",
            reason: `the final files hold the text of unseen cases: ${leaked}`,
          }),
      headline: headlineOf(baseline.tallies, kept.tallies, ["held_out"]),
      to_settle: null,
      caveats: [],
      sealed: null,
      sealedIn: null,
      ...figures,
    };
  }

  #keep(candidate: Measured): void {
    this.#keptEarlier.push(this.#kept);
    this.#kept = candidate;
    // The measurement that won is biased upward, and so are its seeds for any version derived from it.
    if (this.rules.rules === "paired" && this.#measurer.isWorthRepeating(candidate)) {
      this.#round = `after-${candidate.version}`;
    }
  }

  async #refreshKept(): Promise<void> {
    const { version, measurement } = this.#kept;
    if (measurement === this.#measurer.nameOf(this.#round)) return;
    const request = { measurement: this.#round, includes: isOpen, label: `version ${version} afresh` };
    this.#kept = await this.#measurer.one(version, this.#kept, request);
  }

  async #record(outcome: Judgement & Partial<Step>): Promise<Step> {
    const step = stepSchema.parse({
      iteration: this.steps.length + 1,
      repeats: this.#measurer.repeats,
      rules_version: RULES_VERSION,
      ...outcome,
    });
    if (isStalled([...this.steps, step], this.rules)) step.stall = await this.#stall();
    this.steps.push(step);
    return step;
  }

  /** Step 5: sorts what still fails by its likely cause. */
  async #stall(): Promise<Stall> {
    const categories: TriageCategory[] = [];
    for await (const { attempts, categoryOf } of this.tuningCases()) {
      const category = categoryOf(attempts);
      if (category) categories.push(category);
    }
    return stallOf(categories.sort(), inSplit(this.#kept.tallies, "tuning"), this.noise, this.rules);
  }
}
