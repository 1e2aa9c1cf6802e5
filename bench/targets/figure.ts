import { median } from "../median.ts";

export const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 3);

/** One row of the table. */
export interface Figure {
  measure: string;
  unit: string;
  ours: number;
  baseline: number;
  /** Bounds on ours ÷ baseline. */
  target: { least: number } | { most: number } | null;
}

/** The measurements are interleaved, so that noise on the machine affects them equally. */
export async function rounds<Name extends string, Outcome>(
  measures: Record<Name, () => Promise<Outcome>>,
): Promise<Record<Name, Outcome[]>> {
  const outcomes: Record<string, Outcome[]> = {};
  for (let round = 1; round <= ROUNDS; round++) {
    for (const [name, measure] of Object.entries<() => Promise<Outcome>>(measures)) {
      const outcome = await measure();
      console.error(`round ${round}, ${name}: ${JSON.stringify(outcome)}`);
      (outcomes[name] ??= []).push(outcome);
    }
  }
  return outcomes;
}

export async function medians<Name extends string>(
  measures: Record<Name, () => Promise<number>>,
): Promise<Record<Name, number>> {
  const all = Object.entries<number[]>(await rounds(measures));
  return Object.fromEntries(all.map(([name, values]) => [name, median(values)])) as Record<Name, number>;
}

export async function secondsOf(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

function rowOf({ measure, unit, ours, baseline, target }: Figure): string {
  const shown = (value: number): string => value.toLocaleString("en", { maximumSignificantDigits: 3 });
  const ratio = ours / baseline;
  const verdict = !target
    ? ["", ""]
    : "least" in target
      ? [`≥ ${shown(target.least)}×`, ratio >= target.least ? "yes" : "**no**"]
      : [`≤ ${shown(target.most)}×`, ratio <= target.most ? "yes" : "**no**"];
  return `| ${[measure, shown(ours) + unit, shown(baseline) + unit, `${shown(ratio)}×`, ...verdict].join(" | ")} |`;
}

export function tableOf(figures: readonly Figure[]): string {
  const head =
    "| measure | evalfarm | baseline | ratio | target | met |\n| --- | ---: | ---: | ---: | ---: | --- |";
  return [head, ...figures.map(rowOf)].join("\n");
}
