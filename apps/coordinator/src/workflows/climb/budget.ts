import type { Budget } from "@evalfarm/decision";
import type { Pace } from "@evalfarm/protocol";
import type { Climb } from "./climb-state.ts";

/** An edit may make attempts dearer, and calls in flight reserve more than they cost. */
const USABLE_MONEY = 0.9;
/** What a free attempt counts as, so that a proposer's cost still paces the climb. */
const MIN_ATTEMPT_USD = 1e-9;

export interface ClimbBudget extends Budget {
  key: "max_attempts" | "budget_usd";
}

/** What the budget allows a round. */
export interface RoundPlan {
  candidates: number;
  pace: Pace;
  isFrugal: boolean;
  /** The key that allows the fewest candidates. */
  limitedBy: ClimbBudget["key"];
}

/** What is left of each of a climb's budgets, in attempts. The tighter comes first. */
export async function budgetsOf(
  climb: Climb,
  use: "search" | "final test",
): Promise<[ClimbBudget, ...ClimbBudget[]]> {
  const { run, spec, report, decider, attemptsAtSave } = climb;
  const { attempts = 0, usd = 0, proposer_usd = 0, attempt_usd } = report.spent ?? {};
  const [{ max_attempts = Infinity, max_iterations, candidates }, { budget_usd }] = [spec, run.spec];
  const unsaved = decider.attempts - attemptsAtSave;
  const proposalsLeft = Math.max(1, max_iterations - (report.steps.at(-1)?.iteration ?? 0)) * candidates;
  const byAttempts: ClimbBudget = {
    key: "max_attempts",
    total: max_attempts,
    left: max_attempts - attempts - unsaved,
    proposalsLeft,
    proposalCost: 0,
  };
  // A reused baseline was free, but the attempts to come will cost what it once did.
  const saved = run.spec.reuse ? (await run.store.results.reusedBy(run.id)).saved_usd : 0;
  // Steps on a cheap version lower the mean, but half of the final test runs on the baseline.
  const inFinal = attempt_usd && (attempt_usd.baseline + attempt_usd.kept) / 2;
  const known = use === "final test" && saved === 0 ? inFinal : undefined;
  if (budget_usd === null || usd + saved === 0 || known === 0) return [byAttempts];

  const mean = (usd + saved - proposer_usd) / attempts;
  const each = known ?? Math.max(MIN_ATTEMPT_USD, mean, attempt_usd?.kept ?? 0);
  const inAttempts = (money: number): number => Math.min(Number.MAX_SAFE_INTEGER, Math.floor(money / each));
  const proposals = report.steps.filter(({ variant, combines }) => (variant ?? combines) === undefined);
  const byMoney: ClimbBudget = {
    key: "budget_usd",
    total: inAttempts(budget_usd),
    left: inAttempts((budget_usd - usd) * USABLE_MONEY) - unsaved,
    proposalsLeft,
    proposalCost: inAttempts(proposer_usd / Math.max(1, proposals.length)),
    finalWeight: Math.max(1, (inFinal ?? 0) / each),
  };
  return byMoney.left < byAttempts.left ? [byMoney, byAttempts] : [byAttempts, byMoney];
}

/**
 * How many of the wanted candidates both budgets pay for. The tighter one sets the pace.
 * @param source who makes the candidates. Only a proposer has to be paid.
 */
export async function planRound(
  climb: Climb,
  wanted: number,
  source: "proposer" | "climb",
): Promise<RoundPlan> {
  const { decider, report } = climb;
  const planUnder = async (
    { key, left, proposalCost, ...budget }: ClimbBudget,
    count: number,
  ): Promise<RoundPlan> => {
    const own = {
      left: left - (report.spent?.final_attempts ?? 0),
      proposalCost: source === "proposer" ? proposalCost : 0,
    };
    return { limitedBy: key, ...(await decider.paceRound({ ...budget, ...own }, count)) };
  };
  const [tighter, other] = await budgetsOf(climb, "search");
  const plan = await planUnder(tighter, wanted);
  // A dear proposer can use up the money while it would still buy many attempts.
  const { candidates, limitedBy } = other ? await planUnder(other, wanted) : plan;
  const both = candidates < plan.candidates ? { ...plan, candidates, limitedBy } : plan;
  if (both.candidates > 0 || decider.steps.length > 0) return both;
  // Money that cannot pay for one step is no reason for a verdict. The run stops when it is spent, and can resume.
  return planUnder(other?.key === "max_attempts" ? other : tighter, 1);
}
