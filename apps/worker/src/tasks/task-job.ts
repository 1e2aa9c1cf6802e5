import { type CommandFailure, type JobOf, type ResultOf, parseTask, toTextRef } from "@evalfarm/protocol";
import { EnvironmentLost } from "@evalfarm/sandbox";
import type { JobContext } from "../jobs/command.ts";
import { CallFault } from "../jobs/metering.ts";
import { agentFor } from "./agents.ts";
import { overallVerdict, unlessCutOff } from "./rewards.ts";
import { TrialGateway } from "./trial-gateway.ts";
import { TaskTrial } from "./trial.ts";

const NOT_METERED = { usage: null, cost_usd: null, stop_reason: null, model: null };
/** The stop reason of an agent that ran out of time, as other harnesses name it. */
const TIME_LIMIT = "time_limit";

/** Runs an agent on a task, and verifies its work. Whatever the agent does is a result, and is never retried. */
export async function runTask(job: JobOf<"task">, context: JobContext): Promise<ResultOf<"task">> {
  const { blobs } = context;
  const task = parseTask(await blobs.read(job.task));
  const taskAgent = await agentFor(job, task, context);
  const gateway = new TrialGateway(job, task, context);
  const trial = new TaskTrial(job, task, taskAgent, gateway, context);
  const [outcome] = await Promise.allSettled([trial.run()]);
  const error: unknown = outcome.status === "rejected" ? outcome.reason : undefined;
  const { agent, verifier } = await gateway.close(trial.wasAgentKilled || error !== undefined);
  if (error !== undefined && !(error instanceof EnvironmentLost)) throw error;
  // Until a model has answered, a ready agent has done nothing that it could be blamed for.
  if (job.agent.kind === "ready" && !agent.spent?.usage && !agent.excess && (trial.agentMs > 0 || error)) {
    const refused = agent.log?.calls.at(-1)?.error;
    const ending = [error?.message ?? `it ${trial.agentEnding ?? "exited"}`, refused]
      .filter(Boolean)
      .join(". ");
    const message = `${job.agent.name} ${job.agent.version} got no answer from its model: ${ending}`;
    throw new CallFault({ message, outcome: "error" }, agent.log);
  }

  const lost = error && { status: error.status, message: error.message };
  const failure: CommandFailure | null = agent.excess
    ? { status: "over_limit", message: agent.excess }
    : (lost ?? null);
  const verdict = overallVerdict(trial.verdicts, task.reward_strategy);
  return {
    kind: "task",
    failure,
    verdict: failure ? null : unlessCutOff(verdict, gateway.fetchesOf("verifier"), task),
    agent_ending: trial.agentEnding,
    was_refused_host: gateway.fetchesOf("agent").some(({ status, registry }) => status === 403 && !registry),
    stdout: await toTextRef(trial.printed.stdout, blobs),
    stderr: await toTextRef(trial.printed.stderr, blobs),
    verifier_output: trial.printed.verifier,
    changed_programs: trial.changedPrograms,
    spend: {
      duration_ms: Math.round(trial.agentMs),
      ...(agent.spent ?? NOT_METERED),
      ...(trial.wasAgentKilled && !failure && { stop_reason: TIME_LIMIT }),
    },
    log: agent.log,
    verifier_log: verifier.log,
  };
}
