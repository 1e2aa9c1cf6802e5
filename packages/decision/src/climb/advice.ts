import type { Noise, Rules } from "@evalfarm/protocol";
import { pluralize, percent } from "@evalfarm/util";
import { rateWithInterval } from "../figures.ts";
import { clustersOf, sum, wilson } from "../intervals.ts";
import { type Measurement, inSplit } from "../measurement.ts";
import { countAssessed, hasRepeats, varianceOfScores } from "../noise.ts";
import { pooledChecks, pooledInterval } from "../rates.ts";
import {
  type Design,
  MIN_RISES,
  boundAtNoChange,
  boundsLoss,
  describeSettling,
  findsGain,
  roundedUp,
  sizeFor,
} from "./power.ts";

/** How the climb will end. */
export interface FinalTest {
  sealedCases: number;
  /** Against the repeats of the baseline. */
  repeatsFactor: number;
}

function gapTo(minEffect: number, resolvable: number, part: Measurement, rules: Rules): string {
  if (resolvable <= minEffect) return "";
  if (rules.rules === "strict") {
    return `, which takes ${Math.ceil((resolvable / minEffect) ** 2)}× the cases or repeats`;
  }
  const have = countAssessed(part);
  const fewest = Math.ceil(1 / minEffect - 1e-9);
  const factor = resolvable > 1 / have ? (resolvable / minEffect) ** 2 : 1;
  const cases = pluralize(Math.max(fewest, Math.ceil(have * factor)), "case");
  // No number of repeats resolves less than one case.
  return `, which takes ${cases}${have >= fewest ? ` or ${Math.ceil(factor)}× the repeats` : ""}`;
}

function describe(split: "tuning" | "held_out", baseline: Measurement, noise: Noise, rules: Rules): string {
  const { cases, headroom, resolvable_change } = noise[split];
  const line =
    `Baseline, ${split.replace("_", " ")}: ${rateWithInterval(noise[split])} on ${pluralize(cases, "case")}; ` +
    `headroom ${percent(headroom)}, resolvable change ${percent(resolvable_change)}`;
  if (noise.min_effect === null) return line;
  const gap = gapTo(noise.min_effect, resolvable_change, inSplit(baseline, split), rules);
  return `${line}, min_effect ${percent(noise.min_effect)}${gap}`;
}

function strictOutlook(heldOut: Measurement, rules: Rules): string[] {
  const [perfectLow] = wilson(1, pooledChecks(heldOut).assessed);
  if (rules.objective !== "quality" || perfectLow > pooledInterval(heldOut)[1]) return [];
  return [
    "Even a perfect held-out score would be within noise, so this climb cannot end in a merge. Add held-out cases, or harder ones.",
  ];
}

/** A final test of so many cases that are like `sample`, where only sampling makes the versions differ. */
function designLike(sample: Measurement, cases: number, { repeatsFactor }: FinalTest): Design {
  const groups = clustersOf(sample.map(({ group }) => ({ group, value: 0 })));
  const casesPerCluster = sample.length / groups.length;
  const variance = (2 * varianceOfScores(sample)) / repeatsFactor / casesPerCluster;
  const clusters = Math.max(1, Math.round(cases / casesPerCluster));
  return { clusters, casesPerCluster, variance, sampling: variance };
}

function qualityOutlook(open: Measurement, test: FinalTest, rules: Rules): string[] {
  // Nothing may be known of the sealed cases yet, so the others stand in for them.
  const sample = test.sealedCases > 0 ? open : inSplit(open, "held_out");
  const [kind, cases] = test.sealedCases > 0 ? ["sealed", test.sealedCases] : ["held-out", sample.length];
  const design = designLike(sample, cases, test);
  const shortfalls = clustersOf(
    sample.map((tally) => ({ group: tally.group, value: 1 - (tally.score ?? 1) })),
  );
  const mendable = Math.round(
    (design.clusters * sum(shortfalls, ({ score }) => Number(score > 0))) / shortfalls.length,
  );
  if (mendable < MIN_RISES) {
    return [
      `This climb can hardly end in a merge: the final test needs ${MIN_RISES} cases or groups that rise, and about ${mendable} of its ${pluralize(cases, `${kind} case`)} can. Add cases, or harder ones.`,
    ];
  }
  const gain = rules.min_effect ?? sum(shortfalls, ({ score }) => score) / sample.length;
  if (findsGain(design, gain)) return [];
  const size = sizeFor(design, (larger) => findsGain(larger, gain));
  return [
    `The final test, on ${pluralize(cases, `${kind} case`)}, could well miss a gain of ${percent(gain)}, so this climb may not end in a merge. It takes ${describeSettling({ ...size, max_quality_drop: null }, kind)}.`,
  ];
}

function savingOutlook(open: Measurement, test: FinalTest, rules: Rules): string[] {
  const cases = inSplit(open, "held_out").length + test.sealedCases;
  const design = designLike(open, cases, test);
  const bound = boundAtNoChange(design);
  if (bound <= rules.max_quality_drop) return [];
  const size = sizeFor(design, (larger) => boundsLoss(larger, rules.max_quality_drop));
  return [
    `Unless quality also rises, this climb can hardly end in a merge: ${pluralize(cases, "unseen case")} cannot show that a loss is within max_quality_drop = ${rules.max_quality_drop}. ` +
      `It takes ${describeSettling({ ...size, max_quality_drop: roundedUp(bound) }, "unseen")}.`,
  ];
}

/** What the user should know before the first step is paid for. */
export interface Advice {
  figures: string[];
  /** Why a merge is unlikely, if it is. */
  forecast: string[];
}

export function adviseOnBaseline(baseline: Measurement, noise: Noise, test: FinalTest, rules: Rules): Advice {
  const figures = [describe("tuning", baseline, noise, rules), describe("held_out", baseline, noise, rules)];
  if (rules.rules === "strict") {
    return { figures, forecast: strictOutlook(inSplit(baseline, "held_out"), rules) };
  }
  const open = baseline.filter((tally) => tally.split !== "sealed");
  const unknown =
    "With one attempt at each case, the noise is unknown and may be larger. Two repeats would show it.";
  return {
    figures: hasRepeats(open) ? figures : [...figures, unknown],
    forecast: (rules.objective === "quality" ? qualityOutlook : savingOutlook)(open, test, rules),
  };
}
