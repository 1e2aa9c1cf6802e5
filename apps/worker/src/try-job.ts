import {
  type CommandRunJob,
  type Job,
  type JobKind,
  type JobOf,
  type JobResult,
  type ResultOf,
  SANDBOX_SETUP,
  type WorkerSetup,
  errorResult,
  parseJob,
  upstreamsOfJob,
} from "@evalfarm/protocol";
import type { PulledJob } from "@evalfarm/queue";
import { NoRoomError, UnsupportedError } from "@evalfarm/sandbox";
import { UserError, messageOf } from "@evalfarm/util";
import { VERSION_MISMATCH } from "./capabilities.ts";
import { ImageUnavailableError } from "./images.ts";
import { askModel } from "./jobs/ask.ts";
import type { JobContext, JobServices } from "./jobs/command.ts";
import { runDirectly } from "./jobs/direct-run.ts";
import { runSuite } from "./jobs/evaluate.ts";
import { runGrader } from "./jobs/grade.ts";
import { GraderFailure } from "./jobs/grader-failure.ts";
import { runJudge } from "./jobs/judge.ts";
import { CallFault } from "./jobs/metering.ts";
import { prepare } from "./jobs/prepare.ts";
import { runProposer } from "./jobs/propose.ts";
import { runApp } from "./jobs/run.ts";
import { hashSandboxSetup } from "./sandbox-setup.ts";
import { pinAgent } from "./tasks/ready/ready-agent.ts";
import { runTask } from "./tasks/task-job.ts";

/** Resolves with the job's result, even if the user's command failed. Rejects for any other error. */
type Handler<Kind extends JobKind> = (job: JobOf<Kind>, context: JobContext) => Promise<ResultOf<Kind>>;

const HANDLERS: { [Kind in Exclude<JobKind, "ask">]: Handler<Kind> } = {
  prepare: async (job, context) =>
    job.agent
      ? { kind: "prepare", image: null, notices: [], agent_version: await pinAgent(job.agent, job, context) }
      : prepare(job, context),
  run: (job, context) => runApp(job as CommandRunJob, context),
  grade: runGrader,
  judge: runJudge,
  evaluate: runSuite,
  task: runTask,
  propose: runProposer,
};

/** Whether or not the worker has a sandbox driver. */
type AnyContext = JobContext | (JobServices & { sandbox: null });

async function handle(job: Job, context: AnyContext): Promise<JobResult> {
  if (job.kind === "ask") return askModel(job, context);
  if (job.kind === "run" && job.image === null) return runDirectly(job, context);
  // The worker got this job only because it has the upstreams.
  if (job.kind === "prepare" && job.sandbox.none) return { kind: "prepare", image: null, notices: [] };
  if (!context.sandbox) throw new Error("This worker has no sandbox driver");
  return (HANDLERS[job.kind] as Handler<JobKind>)(job, context);
}

async function setupFor(job: JobOf<"prepare">, { gateway, policy }: AnyContext): Promise<WorkerSetup> {
  const upstreams = gateway.setupOf(upstreamsOfJob(job));
  if (!job.reports_sandbox) return upstreams;
  const choices = [policy.runtime, gateway.accessOf(job.sandbox)];
  return { ...upstreams, [SANDBOX_SETUP]: await hashSandboxSetup(job.sandbox.mounts, choices) };
}

/**
 * Tries a job once. Returns its result, or why it goes back to its queue.
 * @param isWorkerFault whether this worker caused an error, which then costs the job no try.
 */
export async function tryJob(
  { job: unparsed, isLastTry }: Pick<PulledJob, "job" | "isLastTry">,
  context: AnyContext,
  isWorkerFault: (error: unknown) => Promise<boolean>,
): Promise<
  JobResult | { kind: "fault"; message: string } | { kind: "returned"; message: string; lacks?: string }
> {
  const job = parseJob(unparsed);
  if (!job) return errorResult(VERSION_MISMATCH);
  try {
    const result = await handle(job, context);
    if (job.kind !== "prepare" || result.kind !== "prepare") return result;
    return { ...result, setup: await setupFor(job, context) };
  } catch (error) {
    const message = messageOf(error);
    if (error instanceof NoRoomError) return { kind: "returned", message };
    if (error instanceof UnsupportedError) return { kind: "returned", message, lacks: message };
    // An engine that is down fails a pull too, and that says nothing about the image.
    if (error instanceof ImageUnavailableError && (await context.sandbox?.isUp())) {
      return { kind: "returned", message, lacks: message };
    }
    if (context.signal.aborted || (await isWorkerFault(error))) return { kind: "returned", message };
    const fault = error instanceof CallFault ? error : undefined;
    const isFinal = fault ? fault.outcome !== "retry" : job.kind === "prepare" && error instanceof UserError;
    if (!isLastTry && !isFinal) return { kind: "fault", message };
    const details = error instanceof GraderFailure && { grader_stderr: error.stderr };
    return { kind: "error", message, halts: fault?.outcome === "halt", log: fault?.log ?? null, ...details };
  }
}
