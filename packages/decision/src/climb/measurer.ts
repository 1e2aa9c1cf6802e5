import {
  BASELINE,
  MAIN,
  RULES_VERSION,
  type Rules,
  SPLITS,
  findRulesConflict,
  isSaving,
} from "@evalfarm/protocol";
import { UserError, sum } from "@evalfarm/util";
import { splitNames } from "../figures.ts";
import { findUnknownMeasure } from "../guardrails/unknown-measure.ts";
import { costMetricFor } from "../scores/cost.ts";
import { requireAssessed } from "../scores/error-limit.ts";
import { type ErrorPolicy, hasLeftOut } from "../scores/left-out.ts";
import { hasRepeats, withinCaseVariance } from "../scores/noise.ts";
import { onSameChecks } from "../scores/same-checks.ts";
import { inSplit } from "../scores/tally.ts";
import { metricReader } from "../slices/paired-values.ts";
import { canRunInParts, runUntilDropped } from "./early-dropping.ts";
import type { CaseLabels, MeasurementSource, Measured, MeasureRequest } from "./measurement-source.ts";

export function isUnsealed({ split }: CaseLabels): boolean {
  return split !== "sealed";
}

export function isSealed(item: CaseLabels): boolean {
  return !isUnsealed(item);
}

/** A measurement would take more attempts than the budget allows. None of them has run. */
export class OutOfAttempts extends Error {
  override readonly name = "OutOfAttempts";
}

export type MeasureOptions = Omit<MeasureRequest, "versions" | "repeats"> & {
  repeatsFactor?: number;
  /** With `failed`, the limit on errors is not enforced. */
  errors?: ErrorPolicy;
};

/** Requests a climb's measurements, enforces the limits on attempts and errors, and rescores a suite on its reference's checks. */
export class Measurer {
  readonly source: MeasurementSource;
  /** The rules, with the cost metric fixed once the baseline is measured. */
  rules: Rules;
  repeats: number | null;
  /** Below `RULES_VERSION` only while replaying the decisions of an earlier release. */
  rulesVersion: number = RULES_VERSION;
  /** How many attempts this measurer has asked for. */
  attempts = 0;
  #limit = Infinity;
  /** The size of each request so far, by measurement and version. A later one may extend it. */
  readonly #sizes = new Map<string, number>();
  #firstRepeats: number | null;
  #hasVaried = false;

  constructor(source: MeasurementSource, rules: Rules, repeats: number | null) {
    const conflict = findRulesConflict(rules);
    if (conflict) throw new UserError(conflict);
    this.source = source;
    this.rules = rules;
    this.repeats = repeats;
    this.#firstRepeats = repeats;
  }

  /** A measurer with a limit of its own. Candidates that run side by side each get one, so none affects another. */
  fork(limit: number | null): Measurer {
    const fork = new Measurer(this.source, this.rules, this.repeats);
    fork.rulesVersion = this.rulesVersion;
    fork.#firstRepeats = this.#firstRepeats;
    fork.#hasVaried = this.#hasVaried;
    fork.#limit = limit ?? Infinity;
    return fork;
  }

  /** Takes in what a fork has seen. */
  join(fork: Measurer): void {
    this.#hasVaried ||= fork.#hasVaried;
  }

  get attemptsLeft(): number {
    return this.#limit - this.attempts;
  }

  /** The attempts in one repeat of these cases. A suite runs all of its own. */
  passSize(includes: MeasureRequest["includes"]): Promise<number> {
    return this.source.countCases(this.source.fromSuite ? () => true : includes);
  }

  /** A measurement that decided a step is immutable, so a different number of repeats gets a different name. */
  nameOf(measurement: string): string {
    return this.repeats === this.#firstRepeats ? measurement : `${measurement}-x${this.repeats}`;
  }

  /** Whether remeasuring is possible and useful. It is useless if repeats have shown the app to be deterministic. */
  isWorthRepeating({ tallies }: Measured): boolean {
    return this.source.canRerun && (this.#hasVaried || !hasRepeats(tallies));
  }

  /** Whether a decision in favour of this version must be confirmed with its errors counted as failures. */
  needsErrorCheck({ tallies }: Measured): boolean {
    return this.rulesVersion > 1 && tallies.some(hasLeftOut);
  }

  get hasGuardrails(): boolean {
    return this.rulesVersion > 2;
  }

  /** Whether candidates are raced, close calls get a second look, and the final test is sequential. */
  get isSequential(): boolean {
    return this.rulesVersion > 3 && canRunInParts(this.rules, this.source);
  }

  async measureBaseline(): Promise<Measured> {
    const request = { measurement: MAIN, includes: isUnsealed, label: "baseline" };
    const baseline = await this.measureVersion(BASELINE, null, request);
    this.#requireKnownMeasures(baseline);
    const cost_metric = costMetricFor(baseline.tallies.filter(isUnsealed), this.rules);
    this.rules = { ...this.rules, cost_metric };
    this.#noteVariation(baseline);
    return baseline;
  }

  /** @param reference the measurement that this version will be compared with. */
  async measureVersion(
    version: string,
    reference: Measured | null,
    options: MeasureOptions,
  ): Promise<Measured> {
    const [measured] = await this.#measure([version], options);
    return this.#validate(measured, reference, options);
  }

  /** Measures a step's candidate: in full, or up to the repeat after which it is dropped early. */
  async measureCandidate(
    version: string,
    kept: Measured,
    options: MeasureOptions,
  ): Promise<{ candidate: Measured; droppedAfter: number | null }> {
    const request = this.#requestFor([version], options);
    if ((await this.#sizeOf(request)) > this.attemptsLeft) throw new OutOfAttempts();
    const dropsEarly = this.rules.early_dropping && canRunInParts(this.rules, this.source);
    const droppedAfter = dropsEarly ? await runUntilDropped(this.source, request, kept, this.rules) : null;
    const through = droppedAfter ?? undefined;
    return { candidate: await this.measureVersion(version, kept, { ...options, through }), droppedAfter };
  }

  /** Measures two versions side by side. `earlierOptions` overrides `options` for the earlier one. */
  async measurePair(
    earlier: string,
    later: string,
    options: MeasureOptions,
    earlierOptions: Partial<MeasureOptions> = {},
  ): Promise<{ before: Measured; after: Measured }> {
    const [first, second] = await this.#measure([earlier, later], options);
    const before = this.#validate(first, null, { ...options, ...earlierOptions });
    return { before, after: this.#validate(second, before, options) };
  }

  measureWithBaseline(version: string, options: MeasureOptions): ReturnType<Measurer["measurePair"]> {
    const label = `${options.label} of the baseline`;
    return this.measurePair(BASELINE, version, options, { label, errors: "left_out" });
  }

  /** @throws UserError if a split has too many errors, or no score at all. */
  requireAssessed(measured: Measured, { includes, label }: Pick<MeasureOptions, "includes" | "label">): void {
    const where = this.source.resultName(measured.version) ?? label;
    for (const split of SPLITS) {
      const part = inSplit(measured.tallies, split).filter(includes);
      requireAssessed(part, `the ${splitNames([split])} cases (${where})`, measured);
    }
  }

  #requireKnownMeasures({ tallies }: Measured): void {
    const { canRerun, fromSuite } = this.source;
    // A live climb has not run its sealed cases yet, and their tags were checked at submission.
    const guardrails = this.rules.guardrails.filter(({ tag }) => !tag || !canRerun || fromSuite);
    const unknown = findUnknownMeasure(tallies, { ...this.rules, guardrails });
    if (unknown) throw new UserError(`${unknown} Correct the config${canRerun ? ", and add --resume" : ""}.`);
  }

  #requestFor(versions: string[], options: MeasureOptions): MeasureRequest {
    const { measurement, includes, label, through, counts, repeatsFactor = 1 } = options;
    const repeats = this.repeats && this.repeats * repeatsFactor;
    return { measurement: this.nameOf(measurement), versions, repeats, through, counts, includes, label };
  }

  /** The attempts that a request takes of each version. */
  async #sizeOf({ counts, includes, through, repeats }: MeasureRequest): Promise<number> {
    if (counts) return sum([...counts.values()], (count) => count);
    return (await this.passSize(includes)) * (through ?? repeats ?? 0);
  }

  async #measure(versions: string[], options: MeasureOptions): Promise<Measured[]> {
    const request = this.#requestFor(versions, options);
    const size = await this.#sizeOf(request);
    const keys = versions.map((version) => `${request.measurement} ${version}`);
    const added = sum(keys, (key) => Math.max(0, size - (this.#sizes.get(key) ?? 0)));
    if (added > this.attemptsLeft) throw new OutOfAttempts();
    this.attempts += added;
    for (const key of keys) this.#sizes.set(key, Math.max(size, this.#sizes.get(key) ?? 0));
    const measured = await this.source.measure(request);
    // A suite's cases are known only once it has run.
    if (size === 0) this.attempts += versions.length * (await this.#sizeOf(request));
    if (!request.through && !request.counts) return measured;
    // A replay also finds the cases that a later request added to the measurement.
    return measured.map(({ tallies, ...ref }) => ({ ...ref, tallies: tallies.filter(request.includes) }));
  }

  #validate(raw: Measured | undefined, reference: Measured | null, options: MeasureOptions): Measured {
    if (!raw) throw new Error("The measurement source left out a version");
    const relation = reference?.version === raw.version ? "rerun" : "edit";
    const tallies =
      this.source.fromSuite && reference
        ? onSameChecks(reference.tallies, raw.tallies, relation)
        : raw.tallies;
    const measured = { ...raw, tallies };
    if (options.errors !== "failed") this.requireAssessed(measured, options);
    this.#noteVariation(measured);
    return measured;
  }

  #noteVariation({ tallies }: Measured): void {
    const { objective, cost_metric } = this.rules;
    const spend = !isSaving(objective) || cost_metric === "auto" ? null : cost_metric;
    const metricOf = typeof objective === "object" ? metricReader(objective.metric, tallies) : null;
    this.#hasVaried ||= tallies
      .filter(isUnsealed)
      .some(
        (tally) =>
          withinCaseVariance(tally) > 0 || (spend && tally.spend[spend].varied) || metricOf?.(tally)?.varied,
      );
  }
}
