import { ClimbDecider, savedSource } from "@evalfarm/decision";
import { type Attempt, type Case, type ClimbReport, rulesSchema } from "@evalfarm/protocol";
import { expect, test } from "vitest";
import { budgetsOf, planRound } from "./budget.ts";
import type { Climb } from "./climb-state.ts";

const CASES = ["tuning", "held_out", "sealed"].flatMap((split) =>
  Array.from({ length: 8 }, (_, at) => ({ id: `${split}-${at}`, input: "", fields: {}, split }) as Case),
);
const FAILED = { status: "failed", checks: { exact: { pass: false } } } as unknown as Attempt;

/** A climb after one step, in which a step needs 32 attempts and the final test at least 32. */
async function climbWith(
  max_attempts: number | undefined,
  budget_usd: number | null,
  spent: Partial<ClimbReport["spent"]>,
) {
  const source = savedSource({
    cases: CASES,
    canRerun: true,
    fromSuite: false,
    gradesFiles: false,
    resultName: () => null,
    attemptsOf: () => new Map(CASES.map(({ id }) => [id, [FAILED]])),
  });
  const decider = await ClimbDecider.begin(source, rulesSchema.parse({}), 1);
  const steps = await decider.decideRound([{ iteration: 1, candidate: 1, decision: "no_change" }]);
  return {
    run: { spec: { budget_usd } },
    spec: { max_attempts, max_iterations: 1000, candidates: 1 },
    report: { steps, spent: { attempts: 100, usd: 0, proposer_usd: 0, ...spent } },
    decider,
    attemptsAtSave: decider.attempts,
  } as unknown as Climb;
}

const FREE = { baseline: 0, kept: 0 };

test("a proposer's price stops a climb that has attempts to spare, and no price stops a free final test", async () => {
  const climb = await climbWith(1000, 1.5, { usd: 1, proposer_usd: 1, attempt_usd: FREE });
  expect(await planRound(climb, 1, "proposer")).toMatchObject({ candidates: 0, limitedBy: "budget_usd" });
  expect(await planRound(climb, 1, "climb")).toMatchObject({ candidates: 1 });

  const overspent = await climbWith(1000, 0.9, { usd: 1, proposer_usd: 1, attempt_usd: FREE });
  expect(await budgetsOf(overspent, "final test")).toMatchObject([{ key: "max_attempts", left: 900 }]);
});

test("the final test's share is priced at its own versions, and not at the mean of all attempts", async () => {
  const candidatesAt = async (baseline: number, kept: number) => {
    const climb = await climbWith(undefined, 2, { usd: 1, attempt_usd: { baseline, kept } });
    return (await planRound(climb, 1, "proposer")).candidates;
  };
  expect([
    await candidatesAt(0.01, 0.01),
    await candidatesAt(0.05, 0.002),
    await candidatesAt(0.002, 0.02),
  ]).toEqual([1, 0, 0]);
});

test("a search that goes on after a final test has paid for it, and the same test is not charged twice", async () => {
  const [before, after] = [
    await climbWith(170, null, {}),
    await climbWith(170, null, { final_attempts: 32 }),
  ];
  expect(await planRound(before, 1, "proposer")).toMatchObject({ candidates: 1 });
  expect(await planRound(after, 1, "proposer")).toMatchObject({ candidates: 0, limitedBy: "max_attempts" });
  expect((await budgetsOf(after, "final test"))[0].left).toBe(70);
});
