import { isDeepStrictEqual } from "node:util";
import {
  type AttemptLimits,
  type JobResult,
  type StatedLimits,
  LIMIT_NAMES,
  describeLimits,
  limitsOf,
} from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import { usedOfLimits } from "../reuse/earlier-results.ts";
import type { WorkflowRun } from "../workflow-run.ts";

/** Whether the run's attempts are under the default limit, which the user did not state. */
export function hasDefaultLimit({ state }: WorkflowRun): boolean {
  return state.limits?.runaway_usd !== undefined;
}

/** Names no case, since it may have been a sealed one. */
export function noticeDefaultLimit(run: WorkflowRun): void {
  run.notice(
    `over_limit (warning): at least one attempt was stopped by the limit for each attempt, ${describeLimits(run.state.limits ?? {})}. To choose the limit yourself, set [limits].`,
  );
}

/** The most that any one finished attempt used. A reused one has its calls in its result, and not in the ledger. */
async function mostUsed({ store, id, spec }: WorkflowRun): Promise<Required<StatedLimits>> {
  const own = await store.calls.mostByFinishedAttempt(id);
  const most = { calls: own?.calls ?? 0, cost_usd: own?.cost_usd ?? 0, tokens: own?.tokens ?? 0 };
  for await (const { origin, body } of spec.reuse ? store.results.reusableOf(id) : []) {
    const used = origin === id ? undefined : usedOfLimits(JSON.parse(body) as JobResult);
    for (const name of LIMIT_NAMES) most[name] = Math.max(most[name], used?.[name] ?? 0);
  }
  return most;
}

/** New limits must have let the finished attempts finish, or equal attempts would be scored differently. */
async function fitToFinished(run: WorkflowRun, limits: AttemptLimits): Promise<AttemptLimits> {
  const most = await mostUsed(run);
  for (const name of LIMIT_NAMES) {
    const used = most[name];
    if (used <= (limits[name] ?? Infinity)) continue;
    throw new UserError(
      `Cannot resume: [limits] has ${name} = ${limits[name]}, and a finished attempt used ${used}. Set it to ${used} or more, or start a new run with another --output.`,
    );
  }
  const { runaway_usd: usd } = limits;
  return usd === undefined ? limits : { runaway_usd: Math.max(usd, most.cost_usd) };
}

/**
 * Puts the limits that follow from the run's spec in force. If that changes them, the attempts that the old ones
 * stopped are made again.
 * @param hasDecided whether a climb may have acted on the attempts so far.
 * @returns whether the limits changed.
 * @throws UserError if stated limits cannot apply to all of the run alike.
 */
export async function updateLimits(run: WorkflowRun, hasDecided: boolean): Promise<boolean> {
  const { store, spec, id } = run;
  const [inForce, wanted] = [run.state.limits ?? {}, limitsOf(spec, await store.cases.count(id))];
  // More repeats make each attempt's share smaller, but the earlier attempts had the larger one.
  const isLowerDefault = (wanted.runaway_usd ?? Infinity) <= (inForce.runaway_usd ?? 0);
  if (isLowerDefault || isDeepStrictEqual(inForce, wanted)) return false;
  if (hasDecided && (await store.attempts.hasOverLimit(id))) {
    const reason = `this climb has already counted attempts as over_limit, so all its versions keep the same limit for each attempt: ${describeLimits(inForce)}`;
    const remedy = "For other limits, start a new climb with --from.";
    if (spec.limits || !hasDefaultLimit(run)) throw new UserError(`Cannot resume: ${reason}. ${remedy}`);
    run.notice(`The budget has changed, but ${reason}. ${remedy}`);
    return false;
  }
  const limits = await fitToFinished(run, wanted);
  await store.results.clearOverLimit(id);
  await store.attempts.reopenOverLimit(id);
  run.update({ limits });
  return true;
}

/** Call it at each start and resume, before any attempt. */
export async function startLimits(run: WorkflowRun): Promise<void> {
  await updateLimits(run, Boolean(run.state.climb?.steps.length));
  if (hasDefaultLimit(run) && (await run.store.attempts.hasOverLimit(run.id))) noticeDefaultLimit(run);
}
