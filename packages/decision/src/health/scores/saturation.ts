import type { Finding } from "@evalfarm/protocol";
import { listSome, percent } from "@evalfarm/util";
import { withoutRounding } from "../../comparison.ts";
import { clustersBy } from "../../intervals.ts";
import { rateOf } from "../../rates.ts";
import { MAX_NAMED, finding } from "../finding.ts";
import type { SurveyedRun } from "../surveyed.ts";

export const DEFAULT_SATURATION = 0.95;

/** With fewer cases, a run at the threshold could not show even one failure, so a perfect score may be luck. */
function casesToTell(saturation: number): number {
  return Math.ceil(1 / (1 - Math.min(saturation, DEFAULT_SATURATION)) - 1e-9);
}

export function saturated(runs: readonly SurveyedRun[], saturation: number): Finding[] {
  const full = runs.flatMap((run) => {
    const { pass_rate, left_out } = rateOf(run.measurement);
    // What was left out may be the hard cases, so it counts as failed.
    const rate = left_out?.range[0] ?? pass_rate ?? 0;
    if (withoutRounding(rate - saturation) < 0) return [];
    const independent = clustersBy(run.measurement, () => 0).length;
    return independent >= casesToTell(saturation) ? { ...run, rate, isBound: left_out !== undefined } : [];
  });
  if (full.length === 0) return [];
  // A regression suite is meant to pass, and could otherwise never be healthy.
  const onlyGuards = full.every(({ measurement }) =>
    measurement.every(({ suite }) => suite === "regression"),
  );
  const rates = full.map(
    ({ name, rate, isBound }) => `${isBound ? "at least " : ""}${percent(rate)} in ${name}`,
  );
  const message =
    `The pass rate is ${listSome(rates, MAX_NAMED)}. From ${percent(saturation)} up, too little is left to show a gain in quality. ` +
    "Add harder cases, or climb on cost or latency instead.";
  return [finding("saturated", onlyGuards ? "info" : "warning", message)];
}
