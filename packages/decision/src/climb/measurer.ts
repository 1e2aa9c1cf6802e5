import { BASELINE, MAIN, RULES_VERSION, type Rules, SPLITS } from "@evalfarm/protocol";
import { splitNames } from "../figures.ts";
import { costMetricFor } from "../cost.ts";
import { requireAssessed } from "../error-rule.ts";
import { type ErrorReading, hasLeftOut } from "../left-out.ts";
import { inSplit } from "../measurement.ts";
import { hasRepeats, varianceWithin } from "../noise.ts";
import { onSameChecks } from "../same-checks.ts";
import { dropsEarly, repeatThatDrops } from "./early-dropping.ts";
import type { CaseLabels, Lab, Measured, Order } from "./lab.ts";

export function isOpen({ split }: CaseLabels): boolean {
  return split !== "sealed";
}

type Request = Pick<Order, "measurement" | "includes" | "label" | "through"> & {
  repeatsFactor?: number;
  /** Where errors count as failures, no number of them stands in the way of a verdict. */
  errors?: ErrorReading;
};

/** Orders a climb's measurements from its lab, and holds each to the rules on errors and lost checks. */
export class Measurer {
  readonly lab: Lab;
  /** With the cost metric that the baseline settled. */
  rules: Rules;
  repeats: number | null;
  /** Lower only while an earlier release's decisions are taken again. */
  rulesVersion: number = RULES_VERSION;
  readonly #firstRepeats: number | null;
  #hasVaried = false;

  constructor(lab: Lab, rules: Rules, repeats: number | null) {
    this.lab = lab;
    this.rules = rules;
    this.repeats = repeats;
    this.#firstRepeats = repeats;
  }

  /** A measurement that has decided a step never changes, so more repeats take another name. */
  nameOf(measurement: string): string {
    return this.repeats === this.#firstRepeats ? measurement : `${measurement}-x${this.repeats}`;
  }

  /** Whether fresh attempts at this version can be had, and might tell anything new. */
  isWorthRepeating({ tallies }: Measured): boolean {
    return this.lab.canRerun && (this.#hasVaried || !hasRepeats(tallies));
  }

  /** Whether a verdict in favour of this version must hold with its errors counted as failures, too. */
  needsSecondReading({ tallies }: Measured): boolean {
    return this.rulesVersion > 1 && tallies.some(hasLeftOut);
  }

  async baseline(): Promise<Measured> {
    const baseline = await this.one(BASELINE, null, {
      measurement: MAIN,
      includes: isOpen,
      label: "baseline",
    });
    this.rules = { ...this.rules, cost_metric: costMetricFor(baseline.tallies.filter(isOpen), this.rules) };
    this.#noteVariation(baseline);
    return baseline;
  }

  /** @param reference what it will be compared with. */
  async one(version: string, reference: Measured | null, request: Request): Promise<Measured> {
    const [measured] = await this.lab.measure(this.#orderOf([version], request));
    return this.#accepted(measured, reference, request);
  }

  /** A step's version: in full, or up to the repeat after which it is dropped. */
  async challenger(
    version: string,
    kept: Measured,
    request: Request,
  ): Promise<{ candidate: Measured; droppedAfter: number | null }> {
    const droppedAfter = dropsEarly(this.rules, this.lab)
      ? await repeatThatDrops(this.lab, this.#orderOf([version], request), kept)
      : null;
    const candidate = await this.one(version, kept, { ...request, through: droppedAfter ?? undefined });
    return { candidate, droppedAfter };
  }

  async besideBaseline(version: string, request: Request): Promise<{ before: Measured; after: Measured }> {
    const [first, second] = await this.lab.measure(this.#orderOf([BASELINE, version], request));
    const label = `${request.label} of the baseline`;
    const before = this.#accepted(first, null, { ...request, label, errors: "left_out" });
    return { before, after: this.#accepted(second, before, request) };
  }

  /** @throws UserError where too little of a split was assessed. */
  requireAssessed(measured: Measured, { includes, label }: Pick<Request, "includes" | "label">): void {
    const where = this.lab.resultName(measured.version) ?? label;
    for (const split of SPLITS) {
      const part = inSplit(measured.tallies, split).filter(includes);
      requireAssessed(part, `the ${splitNames([split])} cases (${where})`, measured);
    }
  }

  #orderOf(versions: string[], { measurement, includes, label, through, repeatsFactor = 1 }: Request): Order {
    const repeats = this.repeats && this.repeats * repeatsFactor;
    return { measurement: this.nameOf(measurement), versions, repeats, through, includes, label };
  }

  #accepted(raw: Measured | undefined, reference: Measured | null, request: Request): Measured {
    if (!raw) throw new Error("The lab left out a version");
    const relation = reference?.version === raw.version ? "rerun" : "edit";
    const tallies =
      this.lab.fromSuite && reference ? onSameChecks(reference.tallies, raw.tallies, relation) : raw.tallies;
    const measured = { ...raw, tallies };
    if (request.errors !== "failed") this.requireAssessed(measured, request);
    this.#noteVariation(measured);
    return measured;
  }

  #noteVariation({ tallies }: Measured): void {
    const { objective, cost_metric } = this.rules;
    const metric = objective === "quality" || cost_metric === "auto" ? null : cost_metric;
    this.#hasVaried ||= tallies
      .filter(isOpen)
      .some((tally) => varianceWithin(tally) > 0 || (metric !== null && tally.spend[metric].varied));
  }
}
