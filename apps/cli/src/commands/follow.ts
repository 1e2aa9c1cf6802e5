import type { FarmClient } from "@evalfarm/client";
import { type RunState, type RunView, describeImage } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import type { Output } from "../terminal/output.ts";
import { ProgressBar } from "../terminal/progress.ts";
import { printSteps } from "../terminal/steps.ts";

export interface FollowOptions {
  client: FarmClient;
  output: Output;
  interruption: AbortSignal;
  /** Whether this command started or resumed the run. If not, a stored refusal belongs to an earlier command. */
  hasStarted: boolean;
  /** Called with each new state. */
  onChange?: (state: RunState) => Promise<void>;
}

/** Prints a run's progress and notices until it stops. Cancels the run on an interruption. */
export async function follow(
  first: RunView,
  { client, output, interruption, hasStarted, onChange }: FollowOptions,
): Promise<RunState> {
  const bar = new ProgressBar(output);
  const printed = new Set<string>();
  let printedSteps = 0;
  let revision: number | undefined;

  for (let view = first; ;) {
    const { state } = view;
    if (hasStarted && state.refusal) {
      bar.show(null);
      throw new UserError(state.refusal);
    }
    const messages = [
      ...(state.prepared && state.images?.app ? [`Image: ${describeImage(state.images.app)}`] : []),
      ...(view.waiting ? [`The run waits. ${view.waiting}`] : []),
      ...state.notices,
    ];
    for (const text of messages.filter((item) => !printed.has(item))) {
      printed.add(text);
      output.note(text);
    }
    const steps = (state.prepared && state.climb?.steps) || [];
    printedSteps = printSteps(steps, output, printedSteps, state.status !== "running");
    bar.show(state.status === "running" ? view.progress : null, view.waiting);
    if (view.revision !== revision) await onChange?.(state);
    if (state.status !== "running") return state;

    revision = view.revision;
    view = await (interruption.aborted ? client.cancel(state.id) : client.view(state.id, revision));
  }
}
