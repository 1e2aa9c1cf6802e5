import {
  CHECK_CHANGE_KINDS,
  type Change,
  type CheckChange,
  type Diff,
  type DiffSettings,
  type GuardrailResult,
  SPLITS,
  type Split,
  findRulesConflict,
} from "@evalfarm/protocol";
import { UserError, groupBy, listSome, pValue, pluralize } from "@evalfarm/util";
import { rateNoun, splitNames } from "../figures.ts";
import { describeBlocking, suspicions } from "../guardrails/outcome.ts";
import { changeBetween, changeOf, pairUp } from "../scores/comparison.ts";
import { costChange } from "../scores/cost.ts";
import { requireAssessed } from "../scores/error-limit.ts";
import { hasLeftOut } from "../scores/left-out.ts";
import { onSameChecks } from "../scores/same-checks.ts";
import { sharingTallier } from "../scores/shared-tallies.ts";
import type { Measurement } from "../scores/tally.ts";
import { compareSlices } from "../slices/slice-change.ts";
import { SIGNIFICANCE_LEVEL } from "../stats/intervals.ts";
import { checkChanges, isLostCheck, lostCheckNotices, worstFirst } from "./check-changes.ts";
import { type GateResult, calledNoModel, gateVariants } from "./gate/gate.ts";
import { scoreGate } from "./gate/score-gate.ts";
import { type MatchedCases, matchCases } from "./match-cases.ts";
import { type MovedCases, movedCases } from "./moved-cases.ts";
import { type Annotations, type SavedResult, isTestSuite, withRetriesAsRepeats } from "./saved-results.ts";

/** One variant, as two runs measured it. */
export interface VariantResults {
  name: string;
  baseline: SavedResult;
  current: SavedResult;
}

function isLoss({ kind }: CheckChange): boolean {
  return kind !== "improved" && kind !== "added";
}

function measure(
  { shared, baseline, current }: MatchedCases,
  options: DiffSettings,
): [Measurement, Measurement] {
  const tallyCase = sharingTallier();
  const tally = (result: SavedResult): Measurement =>
    shared.map((item) => tallyCase(item, result.attempts.get(item.id) ?? []));
  const before = tally(baseline);
  const after = current.fromSuite ? onSameChecks(before, tally(current), "edit") : tally(current);
  // A test suite is not a sample, so the error limit does not apply: the tests that ran need not represent the rest.
  if (options.rules === "paired" && isTestSuite(baseline) && pairUp(before, after).length > 0) {
    return [before, after];
  }
  for (const [at, tallies] of [before, after].entries()) {
    const { name } = at === 0 ? baseline : current;
    for (const split of [undefined, ...SPLITS]) {
      const part = tallies.filter((item) => item.split === split);
      requireAssessed(part, `the ${split ? `${splitNames([split])} ` : ""}cases of ${name}`);
    }
  }
  return [before, after];
}

function dropNotice({ name, droppedAfter }: SavedResult): string[] {
  if (!droppedAfter) return [];
  return [
    `${name} was dropped from its climb after ${pluralize(droppedAfter, "repeat")}, for a score that may have been bad luck.`,
  ];
}

function strictFailure(losses: readonly CheckChange[]): string | undefined {
  if (losses.length === 0) return undefined;
  const ids = listSome([...new Set(losses.map((loss) => loss.case_id))], 5);
  return `${pluralize(losses.length, "check")} lost passes or coverage: ${ids}`;
}

/**
 * The reason for a passed gate. A rise is tested one-sided, like a drop, so that swapping the results mirrors the
 * wording. `readings` is the change with the current result's errors left out, and with them counted as failures.
 */
function describePass(readings: readonly [Change, Change], losses: number, variants: number): string {
  const pRise = Math.max(...readings.map(({ p_rise }) => p_rise));
  if (pRise <= SIGNIFICANCE_LEVEL / variants) {
    return `the ${rateNoun(readings)} rose beyond noise (${pValue(pRise)})`;
  }
  if (losses === 0 && readings[0].delta >= 0) return "no check lost a pass";
  const p = Math.min(pRise, readings[0].p_fall);
  // Omit a p-value that is below 5% but above its Bonferroni threshold, since it would read as a contradiction.
  return `the change is within noise${p > SIGNIFICANCE_LEVEL ? ` (${pValue(p)})` : ", allowing for the number of tests made"}`;
}

/** One variant's two results, matched and tallied. */
interface TalliedVariant {
  matched: MatchedCases;
  sides: [before: Measurement, after: Measurement];
}

type GuardedGate = GateResult & { guardrails: GuardrailResult[] };

/**
 * The `paired` gate. Passes share the significance level with scores and default guardrails, so that unchanged code
 * fails at most 5% of the time in all.
 */
function pairedGates(variants: readonly TalliedVariant[], options: DiffSettings): GuardedGate[] {
  const onScores = variants.map(({ matched, sides }) =>
    scoreGate(...sides, options, [matched.baseline, matched.current].every(calledNoModel)),
  );
  const level = SIGNIFICANCE_LEVEL / (onScores.some(({ usesChance }) => usesChance) ? 2 : 1);
  return gateVariants(
    variants.map(({ matched }) => matched),
    level,
  ).map(({ failure, notices }, index) => {
    const guardrails = onScores[index]?.test(level / variants.length) ?? [];
    const stated = guardrails.filter(({ max_drop }) => max_drop !== null);
    return {
      failure: describeBlocking(stated, "breached") ?? failure ?? describeBlocking(guardrails, "breached"),
      notices: [...notices, ...suspicions(guardrails)],
      guardrails,
    };
  });
}

/** @param gate the result of the `paired` gate, or undefined under the `strict` rules. */
function diffOf(
  { matched, sides: [before, after] }: TalliedVariant,
  gate: GuardedGate | undefined,
  options: DiffSettings,
  variants: number,
): Diff {
  const { baseline, current, shared, removed, added } = matched;
  const comparison = changeBetween(before, after);
  const withErrors = after.some(hasLeftOut) ? changeOf(pairUp(before, after, "failed")) : comparison;
  const present = (split: Split): boolean => shared.some((item) => item.split === split);
  const splits: Diff["splits"] = Object.fromEntries(
    SPLITS.filter(present).map((split) => [split, changeBetween(before, after, [split])]),
  );

  const { changes, unchanged } = checkChanges([...shared, ...removed, ...added], baseline, current);
  changes.sort(worstFirst);
  const byKind = groupBy(changes, ({ kind }) => kind);
  const counts = CHECK_CHANGE_KINDS.map((kind) => [kind, byKind.get(kind)?.length ?? 0]);
  const losses = changes.filter(isLoss);
  const failure = gate ? gate.failure : strictFailure(losses);
  const overfit =
    (splits.tuning?.delta ?? 0) > 0 && splits.held_out !== undefined && splits.held_out.delta <= 0;
  return {
    gate_passed: failure === undefined,
    reason: failure ?? describePass([comparison, withErrors], losses.length, variants),
    baseline: baseline.name,
    current: current.name,
    comparison,
    splits,
    slices: compareSlices(before, after, variants),
    guardrails: gate?.guardrails ?? [],
    overfit,
    cost: costChange(pairUp(before, after), options.cost_metric),
    counts: {
      ...(Object.fromEntries(counts) as Record<CheckChange["kind"], number>),
      unchanged,
    },
    changes,
    notices: [
      ...matched.notices,
      ...[baseline, current].flatMap(dropNotice),
      ...lostCheckNotices(changes.some(isLostCheck) ? shared : [], baseline, current),
      ...(gate?.notices ?? []),
    ],
  };
}

/**
 * Gates each variant of two runs. Where there are several, the diff is of the one that did worst, and lists all.
 * @param oneSided the names of variants that only one of the runs has.
 */
export function diffVariants(
  variants: readonly VariantResults[],
  oneSided: readonly string[],
  notes: Annotations,
  options: DiffSettings,
): { diff: Diff; moved(this: void): MovedCases[] } {
  const isPaired = options.rules === "paired";
  const read = (result: SavedResult): SavedResult => (isPaired ? withRetriesAsRepeats(result) : result);
  const conflict = findRulesConflict(options);
  if (conflict) throw new UserError(conflict);
  const tallied = variants.map(({ baseline, current }) => {
    const matched = matchCases(read(baseline), read(current), notes);
    return { matched, sides: measure(matched, options) };
  });
  const gates = isPaired ? pairedGates(tallied, options) : [];
  const diffs = tallied.map((cases, index) => ({
    name: variants[index]?.name ?? "",
    sides: cases.sides,
    diff: diffOf(cases, gates[index], options, variants.length),
  }));
  const [worst] = diffs.toSorted(
    ({ diff: a }, { diff: b }) =>
      Number(a.gate_passed) - Number(b.gate_passed) || a.comparison.delta - b.comparison.delta,
  );
  if (!worst) throw new UserError("A diff takes two results.");
  if (oneSided.length > 0) {
    worst.diff.notices.push(`Variants that only one run has, and that are not gated: ${listSome(oneSided)}.`);
  }
  const changed = worst.diff.slices.filter(({ rose, fell }) => rose + fell > 0);
  const moved = (): MovedCases[] => movedCases(pairUp(...worst.sides), changed);
  if (diffs.length === 1) return { diff: worst.diff, moved };
  const diff = {
    ...worst.diff,
    reason: `in ${worst.name}, the worst of ${diffs.length} variants, ${worst.diff.reason}`,
    variant: worst.name,
    variants: diffs.map(({ name, diff: { gate_passed, reason, comparison } }) => ({
      name,
      gate_passed,
      reason,
      comparison,
    })),
  };
  return { diff, moved };
}

/** The regression gate for two results of one eval: fails if `current` is worse than `baseline`. */
export function diffResults(
  baseline: SavedResult,
  current: SavedResult,
  notes: Annotations,
  options: DiffSettings,
): Diff {
  return diffVariants([{ name: "", baseline, current }], [], notes, options).diff;
}
