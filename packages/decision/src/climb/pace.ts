// How a climb's budget is shared between its proposals and its final test.
import type { Pace } from "@evalfarm/protocol";

/** The attempts in a race's first batch and in the whole race, where proposals are many. */
export const SHORT_RACE = { firstBatch: 4, length: 32 } as const;
/** The lead that keeps a candidate in a race where proposals are many, after its first batch and after later ones. */
const BOUNDS = { first: 0.3, later: 0.7 } as const;
/** How much less will do where they are few. */
const LENIENCY = 0.6;
const SMALL_MEASUREMENT = 135;
/** The most of a budget that the final test gets: where proposals are many, and where they are few. */
const FINAL_SHARES = { frugal: 0.1, generous: 1 / 3 } as const;

/** What the parts of a climb cost, in attempts. */
export interface ClimbSizes {
  tuningCases: number;
  /** One repeat of the tuning and held-out cases, and all of their repeats. */
  pass: number;
  whole: number;
  /** Whether candidates can be raced. */
  canRace: boolean;
  /** The least that a final test needs, and the most that it can use. */
  final: { min: number; max: number };
}

/** A climb's budget, in attempts. Infinite if it has none. */
export interface Budget {
  total: number;
  left: number;
  proposalsLeft: number;
  /** What one proposal costs to make. */
  proposalCost: number;
  /** What one of the final test's attempts costs, if that is more than 1. */
  finalWeight?: number;
}

export interface RaceSize {
  firstBatch: number;
  length: number;
  /** The lead that a candidate must exceed after a batch. */
  bound(this: void, batch: number, isLast: boolean): number;
}

export const UNLIMITED: Pace = { allowance: null, limit: null };

/** Whether proposals are so many that a winner gets one repeat, and is compared with estimates. */
export function isFrugal({ allowance }: Pace, { whole, canRace }: ClimbSizes): boolean {
  return canRace && allowance !== null && allowance < whole / 2;
}

/** How readily a real gain hides in a measurement of this many attempts: 1 for a small one, and at least a half. */
export function doubtOf(attempts: number): number {
  return Math.max(0.5, Math.min(1, SMALL_MEASUREMENT / attempts));
}

/** A lost edit costs more than attempts do if few are to come, so the race grows more patient with the allowance. */
export function raceSize({ allowance }: Pace, { tuningCases, pass, whole }: ClimbSizes): RaceSize {
  const share = allowance ?? Infinity;
  const patience = Math.min(1, share / whole) ** 2 * doubtOf(whole);
  const firstBatch = Math.min(tuningCases, Math.max(SHORT_RACE.firstBatch, Math.floor(share / 5)));
  // The more that a winner's whole pass costs, the surer the race should be.
  const length = Math.max(Math.min(SHORT_RACE.length, pass), Math.ceil(pass / 3), 2 * firstBatch);
  const bound: RaceSize["bound"] = (batch, isLast) =>
    (batch === 0 && !isLast ? BOUNDS.first : BOUNDS.later) - patience * LENIENCY;
  return { firstBatch, length, bound };
}

/** The fewest attempts in which a candidate can be kept. */
export function leastForStep(sizes: ClimbSizes): number {
  return sizes.canRace ? raceSize({ allowance: 0, limit: null }, sizes).length + sizes.pass : sizes.whole;
}

/**
 * Sets the final test's share aside, and shares the rest among a round's candidates.
 * @param remeasuring the attempts that the kept version may need first.
 * @returns fewer candidates than were wanted, or none, if the budget is too short for them.
 */
export function paceRound(
  budget: Budget,
  wanted: number,
  sizes: ClimbSizes,
  remeasuring: (pace: Pace) => number,
): { candidates: number; pace: Pace } {
  if (budget.left === Infinity) return { candidates: wanted, pace: UNLIMITED };
  const { total, proposalsLeft, proposalCost, finalWeight = 1 } = budget;
  const withFinalShare = (share: number): { candidates: number; pace: Pace } => {
    const [least, most] = [sizes.final.min * finalWeight, sizes.final.max * finalWeight];
    const left = budget.left - Math.max(least, Math.min(most, share * total));
    // An edit that was costly to make deserves a test of like cost.
    const each = Math.max(left / proposalsLeft - proposalCost, proposalCost, 0);
    // A winner takes several times the average, and this round must be able to pay for that.
    const allowance = Math.max(0, Math.floor(Math.min(each, left / wanted / 6)));
    const usable = left - remeasuring({ allowance, limit: null });
    const candidates = Math.max(
      0,
      Math.min(wanted, Math.floor(usable / (leastForStep(sizes) + proposalCost))),
    );
    return { candidates, pace: { allowance, limit: Math.floor(usable / (candidates || 1) - proposalCost) } };
  };
  const generous = withFinalShare(FINAL_SHARES.generous);
  const isShort = generous.candidates === 0 || isFrugal(generous.pace, sizes);
  return isShort ? withFinalShare(FINAL_SHARES.frugal) : generous;
}
