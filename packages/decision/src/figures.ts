import type { Change, LeftOut, Rate, Split } from "@evalfarm/protocol";
import { formatCount, percent, pluralize, points } from "@evalfarm/util";

export function describeLeftOut({ attempts, of, range: [low, high] }: LeftOut): string {
  return `${percent(low)} to ${percent(high)} with the ${formatCount(attempts)} of ${pluralize(of, "attempt")} left out`;
}

/** The text after a rate's interval, so that a rate is never shown without its left-out attempts. */
export function leftOutSuffix({ left_out }: Rate): string {
  return left_out ? `; ${describeLeftOut(left_out)}` : "";
}

export function rateWithInterval(rate: Rate): string {
  const { pass_rate, interval_95 } = rate;
  if (pass_rate === null || interval_95 === null) return "not assessed";
  return `${percent(pass_rate)} (${percent(interval_95[0])} to ${percent(interval_95[1])}${leftOutSuffix(rate)})`;
}

export function changeWithInterval({ delta, delta_interval_95: [low, high] }: Change): string {
  return `${points(delta)} (${points(low).slice(0, -3)} to ${points(high).slice(0, -3)})`;
}

/** As in "the held-out and sealed cases". */
export function splitNames(splits: readonly Split[]): string {
  return splits.map((split) => split.replace("_", "-")).join(" and ");
}
