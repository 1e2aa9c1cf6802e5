import type { RunBlobClient } from "@evalfarm/client";
import { type Session } from "@evalfarm/gateway";
import {
  type AttemptLimits,
  type CallLog,
  type CommandJob,
  decodeText,
  fillPlaceholders,
  type ImagePin,
  type CommandFailure,
  type TextRef,
  toTextRef,
  usesGateway,
} from "@evalfarm/protocol";
import { containerHint, formatBytes } from "@evalfarm/util";
import { SANDBOX_PATHS, type SandboxRequest, type SandboxResult } from "@evalfarm/sandbox";
import type { CachedBlobs } from "../blob-cache.ts";
import type { WorkerCapabilities } from "../capabilities.ts";
import { withImage } from "../images.ts";
import type { WorkerMetrics } from "../metrics.ts";
import { admit } from "../policy.ts";
import type { Permit } from "../resource-pool.ts";
import { CALLERS, CallFault, type Metering, type Waits, meteringOf } from "./metering.ts";

const QUOTED_CHARS = 300;
/** A provider has hung once it has sent nothing for this many of the command's timeouts, within these bounds. */
const IDLE = { timeouts: 2, minMs: 10_000, maxMs: 10 * 60_000 };

export interface JobContext extends WorkerCapabilities {
  blobs: CachedBlobs;
  /** For an image's archive, which is too large to cache. */
  uncachedBlobs: RunBlobClient;
  metrics: WorkerMetrics;
  /** The id of this try in the ledger. */
  execution: string;
  signal: AbortSignal;
  /** No command may start before it is granted. */
  permit: Permit;
  waits: Waits;
}

/** What a job that needs no sandbox gets. */
export type JobServices = Omit<JobContext, "sandbox">;

export function maxSilenceFor(timeoutMs: number): number {
  return Math.min(IDLE.maxMs, Math.max(IDLE.minMs, IDLE.timeouts * timeoutMs));
}

export type CommandResult = SandboxResult & Metering;

interface Runner {
  run(request: SandboxRequest, signal: AbortSignal, session?: Session): Promise<SandboxResult>;
}

interface CommandOptions extends Partial<
  Pick<SandboxRequest, "env" | "stdin" | "writable" | "inputs" | "restore" | "context" | "collect">
> {
  /** Placeholders for paths inside the sandbox. */
  paths?: Readonly<Record<string, string>>;
  /** Default: the sandbox driver, which runs the command once. */
  runner?: Runner;
}

export function interpretersOf(image: ImagePin): Record<"python" | "node", string> {
  const host = image.kind === "host" ? image : undefined;
  return { python: host?.python?.path ?? "python3", node: host?.node?.path ?? "node" };
}

type MeteredJob = CommandJob & { kind: keyof typeof CALLERS; limits?: AttemptLimits };

async function runMetered(
  job: MeteredJob,
  request: SandboxRequest,
  runner: Runner,
  context: JobContext,
): Promise<CommandResult> {
  const { gateway, blobs, execution, signal, waits } = context;
  const { upstreams, packages, hosts } = job.sandbox;
  if (!usesGateway(job.sandbox)) return { spent: null, log: null, ...(await runner.run(request, signal)) };
  const caller = {
    job: { kind: job.kind, key: job.key, execution },
    by: CALLERS[job.kind],
    limits: job.limits,
  };
  const session = gateway.open(upstreams, caller, maxSilenceFor(request.timeoutMs));
  const fetching =
    (packages ?? hosts) && session.allow({ phase: caller.by, packages: packages ?? [], hosts: hosts ?? [] });
  const env = { ...request.env, ...session.variables, ...fetching };
  // The config may name more of the sandbox's own services.
  const local = request.env["no_proxy"] ?? request.env["NO_PROXY"];
  if (fetching?.["no_proxy"] && local) env["no_proxy"] = env["NO_PROXY"] = `${fetching["no_proxy"]},${local}`;
  const ran = await runner
    .run({ ...request, env, gateway: session }, AbortSignal.any([signal, session.fatalFaultSignal]), session)
    .catch((error: unknown) => ({ error }));
  const ending = session.excess ? "over_limit" : "ending" in ran ? ran.ending : null;
  // A provider's silence can explain only a timeout, or a client that gave up and exited.
  const skipHangDetection = (): void => session.skipHangDetection();
  if (signal.aborted || (ending !== "exited" && ending !== "timed_out")) skipHangDetection();
  signal.addEventListener("abort", skipHangDetection);
  await session.close(ending !== null && ending !== "exited");
  signal.removeEventListener("abort", skipHangDetection);
  signal.throwIfAborted();
  const metering = await meteringOf(session, blobs, waits);
  if (session.fault) throw new CallFault(session.fault, metering.log);
  if ("error" in ran) throw ran.error;
  return { ...ran, ...metering };
}

/** The command's timeout starts only once its image is here. */
export function runCommand(
  job: MeteredJob,
  options: CommandOptions,
  context: JobContext,
): Promise<CommandResult> {
  return withImage(job.image, context, () => runInImage(job, options, context));
}

async function runInImage(
  job: MeteredJob,
  { paths, env, runner, ...options }: CommandOptions,
  context: JobContext,
): Promise<CommandResult> {
  const { image, sandbox: settings } = job;
  const admitted = await admit(job, context.sandbox.driver, context.policy);
  const request: SandboxRequest = {
    image,
    command: fillPlaceholders(job.command, {
      workspace: SANDBOX_PATHS.workspace,
      ...job.values,
      ...paths,
      ...interpretersOf(image),
    }),
    env: { ...settings.env, ...env },
    stdin: new Uint8Array(),
    workspace: context.blobs.snapshot(job.folder),
    writable: false,
    caps: settings.caps,
    timeoutMs: Math.ceil(job.timeout_seconds * 1000),
    masks: job.masks,
    startAfter: context.permit.granted,
    ...admitted,
    ...options,
  };
  const requestedAt = performance.now();
  const result = await runMetered(job, request, runner ?? context.sandbox, context);
  const [{ metrics, permit }, { driver }] = [context, context.sandbox];
  const startMs = result.startedAt - Math.max(requestedAt, permit.grantedAt ?? 0);
  metrics.sandboxStart.observe({ driver }, startMs / 1000);
  metrics.sandboxRun.observe({ driver }, result.durationMs / 1000);
  return result;
}

export function repeatVariables(job: Pick<CommandJob, "key"> & { seed: number }): Record<string, string> {
  return { EVALFARM_REPEAT: String(job.key.repeat), EVALFARM_SEED: String(job.seed) };
}

export function tailOf(printed: Buffer): string {
  return decodeText(printed.subarray(-8000));
}

/** The line that most likely names an error's cause. It need not be the last: Node prints a stack after it. */
export function errorLine(printed: Buffer): string {
  const lines = tailOf(printed).trim().split("\n");
  const line =
    lines.findLast((candidate) => /^[\w.]*(?:Error|Exception)\b/.test(candidate)) ?? lines.at(-1) ?? "";
  return line.trim().slice(0, QUOTED_CHARS);
}

/** How the command itself failed, worded to follow its name. Null if it exited with 0. */
export function commandFailure(
  job: CommandJob,
  { ending, exitCode, stderr, excess }: SandboxResult & Pick<Metering, "excess">,
): CommandFailure | null {
  // Whatever the ending: the command may have caught the refusal and exited before it could be killed.
  if (excess || ending === "over_limit") return { status: "over_limit", message: excess ?? "passed a limit" };
  const { memory, output_limit } = job.sandbox.caps;
  if (ending === "exited") {
    if (exitCode === 0) return null;
    const line = errorLine(stderr);
    const message = `exited with code ${exitCode}${line && `: ${line}`}${containerHint(tailOf(stderr))}`;
    return { status: "crashed", message };
  }
  const messages = {
    timed_out: `ran for more than ${job.timeout_seconds} s (timeout_seconds)`,
    out_of_memory: `used more than ${formatBytes(memory)} (memory)`,
    output_too_large: `printed more than ${formatBytes(output_limit)} (output_limit), or left too much in files`,
  };
  return { status: ending, message: messages[ending] };
}

export async function finishedCommand(
  job: CommandJob,
  result: CommandResult,
  { blobs }: JobContext,
): Promise<{ failure: CommandFailure | null; stdout: TextRef; stderr: TextRef; log: CallLog | null }> {
  return {
    log: result.log,
    failure: commandFailure(job, result),
    stdout: await toTextRef(decodeText(result.stdout), blobs),
    stderr: await toTextRef(decodeText(result.stderr), blobs),
  };
}
