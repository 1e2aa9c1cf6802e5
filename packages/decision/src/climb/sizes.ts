import type { Case, Rules } from "@evalfarm/protocol";
import { FINAL_REPEATS_FACTORS, finalSplits, isInFinalTest } from "./final-looks.ts";
import { type Measured, savedSource } from "./measurement-source.ts";
import { Measurer, isSealed, isUnsealed } from "./measurer.ts";
import { type ClimbSizes, UNLIMITED, leastForStep, raceSize } from "./pace.ts";
import { hasSequentialTest } from "./final-test.ts";

/** The fewest repeats that are set aside for a sequential final test. */
const MIN_FINAL_REPEATS = 2;

async function finalSize(measurer: Measurer, varies: boolean): Promise<ClimbSizes["final"]> {
  const { rules, source } = measurer;
  const [repeats, sealedCases] = [measurer.repeats ?? 1, await source.countCases(isSealed)];
  const splits = finalSplits(sealedCases, rules);
  const isStrict = rules.rules === "strict";
  const pair = 2 * (await measurer.passSize(isStrict ? isSealed : (item) => isInFinalTest(item, splits)));
  if (!hasSequentialTest(measurer)) {
    const size = pair * repeats * (isStrict ? 1 : FINAL_REPEATS_FACTORS.single);
    return { min: size, max: size };
  }
  const pooled = 2 * (await measurer.passSize((item) => isInFinalTest(item, ["held_out", "sealed"])));
  return {
    min: pair * MIN_FINAL_REPEATS,
    max: pooled * repeats * (varies ? FINAL_REPEATS_FACTORS.sequential : 1),
  };
}

/** @param kept null before the baseline is measured. */
export async function sizesOf(measurer: Measurer, kept: Measured | null): Promise<ClimbSizes> {
  const pass = await measurer.passSize(isUnsealed);
  return {
    tuningCases: await measurer.source.countCases(({ split }) => split === "tuning"),
    pass,
    whole: pass * (measurer.repeats ?? 1),
    canRace: measurer.isSequential && measurer.rules.early_dropping,
    final: await finalSize(measurer, !kept || measurer.isWorthRepeating(kept)),
  };
}

/**
 * A climb's attempts, before any has run: the fewest in which one step can end in a merge, and the most that it takes
 * if every candidate is kept. Second looks and combined edits are not counted.
 */
export async function attemptRange(
  { cases, fromSuite }: { cases: readonly Case[]; fromSuite: boolean },
  rules: Rules & { repeats: number },
  { iterations, steps }: { iterations: number; steps: number },
): Promise<{ min: number; max: number }> {
  const traits = {
    canRerun: true,
    gradesFiles: false,
    resultName: () => null,
    attemptsOf: () => new Map<string, never>(),
  };
  const sizes = await sizesOf(
    new Measurer(savedSource({ cases, fromSuite, ...traits }), rules, rules.repeats),
    null,
  );
  const { whole, pass, canRace, final } = sizes;
  const race = canRace && whole > pass ? raceSize(UNLIMITED, sizes).length : 0;
  const remeasured = rules.rules === "paired" ? Math.max(0, iterations - 1) : 0;
  return {
    min: whole + leastForStep(sizes) + final.min,
    max: whole * (1 + remeasured) + steps * (race + whole) + final.max,
  };
}
