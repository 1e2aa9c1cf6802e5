import type { Check } from "@evalfarm/protocol";
import { LIMITS } from "@evalfarm/util";

// What other tools' numbers become.

/** A check's `score`, if the value lies from 0 to 1 and says more than `pass` does. */
export function scoreBeside(pass: boolean | null, value: number | undefined): Pick<Check, "score"> {
  if (pass === null || value === undefined || value === Number(pass)) return {};
  return value >= 0 && value <= 1 ? { score: value } : {};
}

/** An attempt's `metrics`, without the values that have no mean, such as infinities. */
export function metricsFrom(values: readonly (readonly [name: string, value: unknown])[]): {
  metrics?: Record<string, number>;
} {
  const usable = values.filter(
    (entry): entry is [string, number] =>
      typeof entry[1] === "number" && Math.abs(entry[1]) <= LIMITS.metricSize,
  );
  return usable.length > 0 ? { metrics: Object.fromEntries(usable) } : {};
}
