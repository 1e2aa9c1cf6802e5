import type { MeasureRequest } from "@evalfarm/decision";
import {
  type CallLog,
  type Case,
  type CommandJob,
  type ImagePin,
  type JobOf,
  type ModelChoice,
  type ResultOf,
  type SandboxSettings,
  type Variant,
  type Version,
  hasDirectApp,
  isCommand,
  toTextRef,
} from "@evalfarm/protocol";
import type { WorkflowRun } from "../workflow-run.ts";
import type { Scope, StoredAttempt } from "../store/attempts.ts";
import { type PlannedJob, armsOf } from "./plan.ts";

/** One measurement of some versions of the workspace over the run's variants. */
export interface Pass extends Pick<MeasureRequest, "measurement" | "includes" | "label"> {
  versions: readonly Version[];
  repeats: number;
  /** Set if `includes` selects few cases: their positions, so that no other is read. */
  positions?: readonly number[] | undefined;
  /** Set if some cases or variants get fewer. */
  repeatsOf?: (planned: PlannedJob & { item: Case }) => number;
}

/** The fields of an attempt that produced no output. */
export const NO_OUTPUT = {
  output: "",
  stderr: "",
  transcript: "null",
  calls: [],
  bodies: [],
  duration_ms: null,
  usage: null,
  cost_usd: null,
  stop_reason: null,
  model: null,
} as const;

/** The attempt for a job that ended in error. */
export function errorAttempt(repeat: number, { message, log }: ResultOf<"error">): StoredAttempt {
  return { repeat, status: "error", checks: {}, message, ...NO_OUTPUT, ...callsOf(log) };
}

export function scopeOf(run: WorkflowRun, measurement: string, version: string, variant: Variant): Scope {
  return { run: run.id, measurement, version, variant: variant.name };
}

export function scopesOf(run: WorkflowRun, { measurement, versions }: Pass): Scope[] {
  return armsOf(versions, run.spec.variants).map(({ version, variant }) =>
    scopeOf(run, measurement, version.name, variant),
  );
}

/** The fields of every job that works on a version of the workspace. */
export function plannedJob(
  run: WorkflowRun,
  pass: Pass,
  planned: PlannedJob,
): Omit<CommandJob, "command" | "image"> {
  const { version, variant, position, repeat } = planned;
  const { timeout_seconds, sandbox, masks } = run.spec;
  return {
    key: { item: position, repeat, ...scopeOf(run, pass.measurement, version.name, variant) },
    values: { repeat: String(repeat), ...variant.values },
    folder: version.tree,
    timeout_seconds,
    sandbox,
    masks,
  };
}

/** The fields that the app's job and its graders' share. It has no image if none of them runs a command. */
export type CaseJob = Omit<CommandJob, "command" | "image"> & { image: ImagePin | null };

export function inImage(job: CaseJob, command: string[]): CommandJob {
  if (!job.image) throw new Error("The run has no image for a command");
  return { command, ...job, image: job.image };
}

/** A job that runs the spec's own command. */
export function commandJob(run: WorkflowRun, pass: Pass, planned: PlannedJob): CommandJob {
  const [{ evaluation }, image = null] = [run.spec, run.state.images?.app];
  if (evaluation.form === "tasks" || !isCommand(evaluation.command)) {
    throw new Error("The run has no command");
  }
  return inImage({ image, ...plannedJob(run, pass, planned) }, evaluation.command);
}

/** The settings of a job that calls upstreams from the worker itself. */
export function noSandbox(sandbox: SandboxSettings, upstreams: string[]): SandboxSettings {
  return { none: true, ...sandbox, upstreams };
}

/** A job that puts questions to a judge, or texts to an embedding model. It needs only that model's upstream. */
export async function askJob(
  run: WorkflowRun,
  { key, sandbox: appSandbox, image }: CaseJob,
  model: ModelChoice,
  task: JobOf<"ask">["task"],
  data: Record<string, string> | string[],
): Promise<JobOf<"ask">> {
  // Beside a command it takes a slot, so that the run has one kind of worker and one fair share.
  const isDirect = hasDirectApp(run.spec);
  const upstreams = [model.upstream];
  const sandbox = isDirect ? noSandbox(appSandbox, upstreams) : { ...appSandbox, upstreams };
  return {
    kind: "ask",
    key,
    sandbox,
    image: isDirect ? null : image,
    model,
    task,
    data: await toTextRef(JSON.stringify(data), run.blobs),
  };
}

export function callsOf(
  ...logs: (CallLog | null | undefined)[]
): Pick<StoredAttempt, "calls" | "bodies" | "fetches"> {
  const fetches = logs.flatMap((log) => log?.fetches ?? []);
  return {
    calls: logs.flatMap((log) => log?.calls ?? []),
    bodies: logs.flatMap((log) => log?.bodies ?? []),
    ...(fetches.length > 0 && { fetches }),
  };
}

/** Runs the plan's work with at most `window` items in flight, so that the plan is never held in memory. */
export async function inWindow<Work>(
  run: WorkflowRun,
  plan: AsyncIterableIterator<Work> | IterableIterator<Work>,
  perform: (work: Work) => Promise<void>,
): Promise<void> {
  const drain = async (): Promise<void> => {
    for await (const work of plan) await perform(work);
  };
  const drains = Array.from({ length: run.spec.window }, drain);
  await Promise.all(drains).finally(() => run.isHalted && Promise.allSettled(drains));
}
