import {
  type FetchRecord,
  gradeOfRewards,
  statusOf,
  type ResultOf,
  type Rewards,
  type Task,
  rewardsSchema,
} from "@evalfarm/protocol";
import type { VerifierResult } from "@evalfarm/sandbox";
import { sum, truncate } from "@evalfarm/util";

export type TaskVerdict = NonNullable<ResultOf<"task">["verdict"]>;

/** A shell adds this to the number of the signal that ended a command. */
const SIGNALLED = 128;
const NUMBER = /^[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?$/i;

/** As in Harbor, true and false count as 1 and 0. */
function parseRewards(json: string): unknown {
  try {
    return JSON.parse(json, (_, value: unknown) => (typeof value === "boolean" ? Number(value) : value));
  } catch {
    return undefined;
  }
}

/**
 * A verifier that hangs or is killed most likely owes that to the agent's work, and so fails it. So does one that
 * stops at a failing command, as under `set -e`. One that exits with 0 and no reward has graded nothing.
 * @param isUntrusted whether the tests may have run an agent's own code, which could spoil a reward to escape the score.
 */
export function verdictOf(result: VerifierResult, timeoutSeconds: number, isUntrusted: boolean): TaskVerdict {
  const { ending, exitCode, rewardJson, rewardText, tampering } = result;
  if (tampering) return { kind: "failed", reason: `the agent's code ${tampering}` };
  if (ending !== "exited") {
    return { kind: "failed", reason: `the verifier ran for more than ${timeoutSeconds} s` };
  }
  const written = (rewardJson ?? rewardText)?.trim();
  if (written === undefined && exitCode > SIGNALLED && exitCode < SIGNALLED + 32) {
    return { kind: "failed", reason: `the verifier was killed by signal ${exitCode - SIGNALLED}` };
  }
  if (written === undefined) {
    return {
      kind: isUntrusted && exitCode !== 0 ? "failed" : "unverified",
      reason: `the verifier exited with code ${exitCode}, and wrote no /logs/verifier/reward.txt or reward.json`,
    };
  }
  const given =
    rewardJson === null ? { reward: NUMBER.test(written) ? Number(written) : null } : parseRewards(written);
  const { data: rewards } = rewardsSchema.safeParse(given);
  if (rewards) return { kind: "rewarded", rewards };
  const needed =
    rewardJson === null
      ? "reward.txt must hold one finite number"
      : "reward.json must be an object of finite numbers";
  return {
    kind: isUntrusted ? "failed" : "unverified",
    reason: `the verifier's ${needed}, and is ${JSON.stringify(truncate(written, 100))}`,
  };
}

/**
 * A verifier that cannot download its tools writes 0, whatever the agent did. A refusal counts only if the task asked
 * for the whole network, since otherwise it is what the task intends.
 */
export function unlessCutOff(
  verdict: TaskVerdict | null,
  fetches: readonly FetchRecord[],
  { steps }: Task,
): TaskVerdict | null {
  const checks = verdict?.kind === "rewarded" ? gradeOfRewards(verdict.rewards).checks : {};
  if (!verdict || statusOf(checks) === "passed") return verdict;
  const isPublic = steps.some(({ verifier }) => verifier.network === "public");
  const failed = fetches.find(
    ({ status, error }) => error !== null && (status === 502 || (status === 403 && isPublic)),
  );
  return failed
    ? { kind: "unverified", reason: `the verifier could not fetch from ${failed.host}. ${failed.error}` }
    : verdict;
}

export function reachesMinimum(verdict: TaskVerdict, minimums: Readonly<Record<string, number>>): boolean {
  return (
    verdict.kind === "rewarded" &&
    Object.entries(minimums).every(([name, minimum]) => (verdict.rewards[name] ?? -Infinity) >= minimum)
  );
}

/** As in Harbor, the mean is over the steps that ran, and a reward that a step lacks counts as 0. */
export function overallVerdict(
  steps: readonly TaskVerdict[],
  strategy: Task["reward_strategy"],
): TaskVerdict | null {
  const last = steps.at(-1) ?? null;
  if (last?.kind !== "rewarded" || strategy === "final") return last;
  const all = steps.flatMap((verdict): Rewards[] => (verdict.kind === "rewarded" ? [verdict.rewards] : []));
  const names = new Set(all.flatMap(Object.keys));
  const means = [...names].map(
    (name) => [name, sum(all, (rewards) => rewards[name] ?? 0) / all.length] as const,
  );
  return { kind: "rewarded", rewards: Object.fromEntries(means) };
}
