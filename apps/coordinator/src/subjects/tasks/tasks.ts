import { caseSetScan, seedFrom } from "@evalfarm/decision";
import { transcriptOf } from "@evalfarm/graders";
import {
  type AgentSpec,
  type CallLog,
  type Grade,
  type ResultOf,
  type TasksSpec,
  containersOf,
  type TextRef,
  errorResult,
  gradeOfRewards,
  parseTask,
  probeSchema,
  statusOf,
  toTextRef,
} from "@evalfarm/protocol";
import { UserError, truncate } from "@evalfarm/util";
import { loadCalls } from "../../attempt-reader.ts";
import { imageFor } from "../../images.ts";
import type { WorkflowRun } from "../../workflow-run.ts";
import type { StoredAttempt } from "../../store/attempts.ts";
import { caseLeakGuard, tuningCalls } from "../case-climb.ts";
import { type PlannedAttempt, attemptCases } from "../cases.ts";
import { type Pass, callsOf, errorAttempt, plannedJob } from "../pass.ts";
import type { Subject } from "../subject.ts";
import { agentRecord, pinnedAgent } from "./agent-pins.ts";

const NOT_THE_INTERNET =
  "An agent was refused a host, since a task's public network is only the registries and the allowed hosts. `evalfarm trace` names it, and hosts in [sandbox] allows it.";

async function runTrial(
  run: WorkflowRun,
  agent: AgentSpec,
  pass: Pass,
  planned: PlannedAttempt,
): Promise<ResultOf<"task" | "error">> {
  const { item, repeat } = planned;
  if (!item.task) throw new UserError(`The run lacks the task of "${item.id}".`);
  const task = parseTask(await run.blobs.read(item.task));
  const images = await Promise.all(containersOf(task).map(({ source }) => imageFor(run, source))).catch(
    (error: unknown) => {
      // One task that cannot be built does not stop the others.
      if (error instanceof UserError) return error.message;
      throw error;
    },
  );
  if (typeof images === "string") return errorResult(images);
  const result = await run.execute(
    {
      kind: "task",
      task: item.task,
      images,
      agent,
      seed: seedFrom(run.spec.seed, pass.measurement, item.id, repeat),
      limits: run.state.limits,
      ...plannedJob(run, pass, planned),
      timeout_seconds: Math.max(
        ...task.steps.flatMap((step) => [step.agent.timeout_seconds, step.verifier.timeout_seconds]),
      ),
    },
    item.id,
  );
  const wasCutOff =
    result.kind === "task" && result.was_refused_host && task.environment.network === "public";
  if (wasCutOff && !run.state.notices.includes(NOT_THE_INTERNET)) run.notice(NOT_THE_INTERNET);
  return result;
}

function gradeOf({
  failure,
  verdict,
  agent_ending,
  verifier_output,
}: ResultOf<"task">): Grade & Pick<StoredAttempt, "status" | "message"> {
  if (failure || !verdict) {
    return { checks: {}, status: "error", message: "the task was not verified", ...failure };
  }
  const printed = verifier_output.trim();
  if (verdict.kind === "unverified") {
    const message = `${verdict.reason}${printed && `. It printed: ${truncate(printed.split("\n").at(-1) ?? "", 300)}`}`;
    return { checks: {}, status: "error", message };
  }
  const grade: Grade =
    verdict.kind === "rewarded"
      ? gradeOfRewards(verdict.rewards, printed || undefined)
      : { checks: { reward: { pass: false, reason: `${verdict.reason}\n${printed}`.trim() } } };
  return { ...grade, status: statusOf(grade.checks), message: agent_ending && `the agent ${agent_ending}` };
}

/** Every agent calls its model through the gateway, so its calls give its trajectory, whatever it logs. */
async function transcriptIn(log: CallLog | null, { blobs }: WorkflowRun): Promise<TextRef> {
  const messages = log ? transcriptOf(null, await loadCalls(log.calls, [log.bodies], blobs)) : [];
  return toTextRef(JSON.stringify(messages.length > 0 ? messages : null), blobs);
}

async function attemptOf(
  run: WorkflowRun,
  repeat: number,
  result: ResultOf<"task" | "error">,
): Promise<StoredAttempt> {
  if (result.kind === "error") return errorAttempt(repeat, result);
  const { stdout: output, stderr, changed_programs, spend, log, verifier_log } = result;
  return {
    repeat,
    reused_from: result.reused_from,
    ...gradeOf(result),
    output,
    stderr,
    transcript: await transcriptIn(log, run),
    ...(changed_programs.length > 0 && { changed_programs }),
    ...spend,
    ...callsOf(log, verifier_log),
  };
}

/** The `tasks` form: each attempt is one job, since the verifier needs the agent's live environment. */
export function tasksSubject(run: WorkflowRun, spec: TasksSpec): Subject {
  return {
    measure: (pass) =>
      attemptCases(run, pass, async (planned) => {
        const asked = spec.agents[planned.variant.name];
        if (!asked) throw new UserError(`The run lacks the agent of "${planned.variant.name}".`);
        const agent = pinnedAgent(run, asked);
        const result = await runTrial(run, agent, pass, planned);
        return { agent: agentRecord(agent), ...(await attemptOf(run, planned.repeat, result)) };
      }),
    findings: () => run.store.cases.scan(run.id, caseSetScan({ splitsKnown: true, prompts: null })),
    baselines: () => Promise.resolve([]),
    async probesOf({ task }) {
      const hasSolution =
        task && parseTask(await run.blobs.read(task)).steps.every(({ solution }) => solution);
      return probeSchema.options.filter((probe) => hasSolution || probe !== "reference");
    },
    publishFiles: () => Promise.resolve(),
    resultName: (version) => Promise.resolve(`${version}.json`),
    tuningCalls: (scope) => tuningCalls(run, scope),
    leakGuard: (climb, cases) => caseLeakGuard(run, climb, cases),
  };
}
