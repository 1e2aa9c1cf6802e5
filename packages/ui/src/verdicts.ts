import {
  type Change,
  type Diff,
  type FinalVerdict,
  type Health,
  type Rate,
  type VariantComparison,
  type VariantSummary,
  recommendsMerge,
} from "@evalfarm/protocol";
import { pluralize, percent, points } from "@evalfarm/util";
import { describeLeftOut, leftOutSuffix, splitNames } from "@evalfarm/decision/figures";
import type { Tone } from "./report.ts";

/** The sentence at the top of a report. */
export interface PageVerdict {
  tone: Tone;
  sentence: string;
}

function rate(figures: Rate): string {
  const { pass_rate, interval_95 } = figures;
  if (pass_rate === null || interval_95 === null) return "unknown";
  return `${percent(pass_rate)} (95% interval ${interval_95.map(percent).join(" to ")}${leftOutSuffix(figures)})`;
}

/** A rate without its interval. */
export function briefRate({ pass_rate, left_out }: Pick<Rate, "pass_rate" | "left_out">): string {
  return `${percent(pass_rate ?? 0)}${left_out ? ` (${describeLeftOut(left_out)})` : ""}`;
}

function movement(change: Change): string {
  const { baseline, delta, delta_interval_95 } = change;
  const [from, to] = [baseline, change].map(briefRate);
  return `went from ${from} to ${to}, a change of ${points(delta)} (95% interval ${delta_interval_95.map(points).join(" to ")})`;
}

/** The pass rate with every left-out attempt counted as failed. */
function lowestRate({ pass_rate, left_out }: Rate): number {
  return left_out?.range[0] ?? pass_rate ?? 0;
}

export function comparisonVerdict({ verdict, rests_on_left_out }: VariantComparison): string {
  return rests_on_left_out ? "rests on left-out attempts" : verdict.replace("_", " ");
}

function highest<Scored extends Rate>(all: readonly Scored[]): Scored | undefined {
  return all
    .filter(({ pass_rate }) => pass_rate !== null)
    .sort((a, b) => (b.pass_rate ?? 0) - (a.pass_rate ?? 0))[0];
}

export function sweepVerdict(
  variants: readonly VariantSummary[],
  comparisons: readonly VariantComparison[],
): PageVerdict {
  const best = highest(variants);
  if (!best) return { tone: "warning", sentence: "There is no pass rate, as no attempt was assessed." };
  const figure = `${rate(best)} on ${pluralize(best.cases, "case")}`;
  if (variants.length === 1) return { tone: "plain", sentence: `The pass rate is ${figure}.` };

  const ahead = highest(variants.filter((other) => lowestRate(other) > lowestRate(best) + 1e-9));
  if (ahead) {
    const sentence = `Which variant is best depends on the attempts that were left out: ${best.name} has ${rate(best)}, and ${ahead.name} has ${rate(ahead)}.`;
    return { tone: "warning", sentence };
  }

  const lead = `${best.name} has the highest pass rate, ${figure}`;
  const rivals = comparisons.filter((pair) => [pair.variant, pair.baseline_variant].includes(best.name));
  const named = (pairs: readonly VariantComparison[]): string => {
    const others = pairs.map((pair) => (pair.variant === best.name ? pair.baseline_variant : pair.variant));
    return others.length > 1 ? pluralize(others.length, "other variant") : others.join();
  };
  const unsure = rivals.filter(({ rests_on_left_out }) => rests_on_left_out);
  if (unsure.length > 0) {
    const sentence = `${lead}, but its lead over ${named(unsure)} rests on left-out attempts.`;
    return { tone: "warning", sentence };
  }
  const close = rivals.filter(
    ({ variant, verdict }) => verdict !== (variant === best.name ? "better" : "worse"),
  );
  if (close.length > 0) {
    return { tone: "plain", sentence: `${lead}, but is within noise of ${named(close)}.` };
  }
  if (rivals.length === 0) return { tone: "plain", sentence: `${lead}.` };
  const names = named(rivals);
  const beaten = rivals.length > 1 && rivals.length === variants.length - 1 ? "every other variant" : names;
  return { tone: "good", sentence: `${lead}, and beats ${beaten} beyond noise.` };
}

/** Shows no pass rate, since the attempts so far may not be representative. `why` completes the sentence. */
export function noVerdict(why: string): PageVerdict {
  return { tone: "warning", sentence: `No verdict yet, as ${why}.` };
}

export function climbVerdict(final: FinalVerdict): PageVerdict {
  const { recommendation, headline, cost } = final;
  const scope = pluralize(headline.cases, `${splitNames(headline.splits)} case`);
  if (recommendation === "no_change_kept") {
    const sentence = `Nothing to merge: no change was kept, and the pass rate stays at ${rate(headline.baseline)} on ${scope}.`;
    return { tone: "plain", sentence };
  }
  const isMerge = recommendsMerge(final);
  const isAboutCost = cost && /_(?:cost|latency)$/.test(recommendation);
  const saving = isAboutCost ? `at ${cost.ratio.toFixed(2)}× the baseline's ${cost.metric}, ` : "";
  return {
    tone: isMerge ? "good" : "bad",
    sentence: `${isMerge ? "Merge" : "Do not merge"}: ${saving}the pass rate on ${scope} ${movement(headline)}.`,
  };
}

export function diffVerdict({ gate_passed, comparison }: Diff): PageVerdict {
  return {
    tone: gate_passed ? "good" : "bad",
    sentence: `The gate ${gate_passed ? "passes" : "fails"}: the pass rate on ${pluralize(comparison.cases, "case")} ${movement(comparison)}.`,
  };
}

export function healthVerdict({ healthy, runs, findings }: Health): PageVerdict {
  const best = findings.some(({ id }) => id === "incomplete_run") ? undefined : highest(runs);
  const figure = best ? `${runs.length > 1 ? "highest " : ""}pass rate of ${rate(best)}` : "results";
  const warnings = findings.filter(({ severity }) => severity === "warning").length;
  if (healthy) return { tone: "good", sentence: `There is no warning about this eval's ${figure}.` };
  const sentence = `Read ${pluralize(warnings, "warning")} before you trust this eval's ${figure}.`;
  return { tone: "warning", sentence };
}
