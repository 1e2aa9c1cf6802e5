import type { Step } from "@evalfarm/protocol";
import {
  MAX_UNFOLDED,
  attemptsOf,
  decisionTone,
  describeDrop,
  lostRace,
  nameOfStep,
  stepDeltas,
  stepOrigin,
  styled,
} from "@evalfarm/ui";
import { pluralize } from "@evalfarm/util";
import type { Output } from "./output.ts";

/** One line stands for at most this many lost races, so that a log still shows progress. */
const MAX_FOLDED = 50;

/** Whether the climb has stalled before, and has not advanced since. */
function wasStalled(earlier: readonly Step[]): boolean {
  return Boolean(
    earlier.findLast(({ stall, decision }) => stall ?? decisionTone(decision) === "good")?.stall,
  );
}

function printStep(step: Step, earlier: readonly Step[], output: Output): void {
  const { decision, reason, stall } = step;
  const [name, deltas] = [nameOfStep(step), stepDeltas(step)];
  // A climb of many cheap races stalls all the time, which is news only once.
  const isRoutine = (lostRace(step) || earlier.length >= MAX_UNFOLDED) && wasStalled(earlier);
  const remarks = [...stepOrigin(step), ...describeDrop(step), ...(stall && !isRoutine ? ["stalled"] : [])];
  const line = [`${name}. ${decision}${deltas ? ` (${deltas})` : ""}`, ...remarks].join(" — ");
  output.result((screen) => styled(line, decisionTone(decision), screen));
  if (["propose_failed", "rollback_fault", "rollback_guardrail"].includes(decision)) {
    output.note(`Step ${name}: ${reason}`);
  }
}

/**
 * Prints a line for each step from `from` on. Late in a long climb, lost races in a row share one.
 * @param isOver if not, the last lost races wait for more.
 * @returns where to go on from.
 */
export function printSteps(steps: readonly Step[], output: Output, from = 0, isOver = true): number {
  let at = from;
  for (let step = steps[at]; step; step = steps[at]) {
    const ahead = at < MAX_UNFOLDED ? [] : steps.slice(at, at + MAX_FOLDED);
    const end = ahead.findIndex((next) => !lostRace(next));
    const races = end < 0 ? ahead : ahead.slice(0, end);
    if (!isOver && races.length < MAX_FOLDED && at + races.length === steps.length) break;
    if (races.length > 1) {
      const attempts = attemptsOf(races);
      const spent = attempts > 0 ? ` in ${pluralize(attempts, "attempt")}` : "";
      const line = `${nameOfStep(step)} to ${nameOfStep(races.at(-1) ?? step)}. ${races.length} lost the race${spent}`;
      output.result((screen) => styled(line, "faint", screen));
    } else printStep(step, steps.slice(0, at), output);
    at += Math.max(1, races.length);
  }
  return at;
}
