import type { Budget } from "@evalfarm/decision";
import type { Climb } from "./climb-state.ts";

/** An edit may make attempts dearer, and calls in flight reserve more than they cost. */
const USABLE_MONEY = 0.9;
/** What a free attempt counts as, so that a proposer's cost still paces the climb. */
const MIN_ATTEMPT_USD = 1e-9;

export interface ClimbBudget extends Budget {
  /** The key that allows the fewer attempts. */
  limitedBy: "max_attempts" | "budget_usd";
}

/**
 * What is left of a climb's budget, in attempts. Money is converted at the mean cost of those so far.
 * @param useMoney false to leave `budget_usd` to the ledger, which stops a run that reaches it.
 */
export function budgetOf(
  { run, spec, report, decider, attemptsAtSave }: Climb,
  useMoney = true,
): ClimbBudget {
  const { attempts = 0, usd = 0, proposer_usd = 0 } = report.spent ?? {};
  const [{ max_attempts = Infinity, max_iterations, candidates }, { budget_usd }] = [spec, run.spec];
  const unsaved = decider.attempts - attemptsAtSave;
  const proposalsLeft = Math.max(1, max_iterations - (report.steps.at(-1)?.iteration ?? 0)) * candidates;
  const byAttempts = {
    total: max_attempts,
    left: max_attempts - attempts - unsaved,
    proposalsLeft,
    proposalCost: 0,
  };
  // A reused baseline was free, but the attempts to come will cost what it once did.
  const saved = run.spec.reuse ? run.store.results.reusedBy(run.id).saved_usd : 0;
  if (!useMoney || budget_usd === null || usd + saved === 0) {
    return { ...byAttempts, limitedBy: "max_attempts" };
  }

  const each = Math.max(MIN_ATTEMPT_USD, (usd + saved - proposer_usd) / attempts);
  const inAttempts = (money: number): number => Math.min(Number.MAX_SAFE_INTEGER, Math.floor(money / each));
  const left = inAttempts((budget_usd - usd) * USABLE_MONEY) - unsaved;
  if (left >= byAttempts.left) return { ...byAttempts, limitedBy: "max_attempts" };
  const proposals = report.steps.filter(
    ({ variant, combines }) => (variant ?? combines) === undefined,
  ).length;
  const proposalCost = inAttempts(proposer_usd / Math.max(1, proposals));
  return { total: inAttempts(budget_usd), left, proposalsLeft, proposalCost, limitedBy: "budget_usd" };
}
