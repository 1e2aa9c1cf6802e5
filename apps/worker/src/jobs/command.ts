import type { Gateway, Session } from "@evalfarm/gateway";
import {
  type CallLog,
  type CommandJob,
  decodeText,
  fillPlaceholders,
  type ImagePin,
  type CommandFailure,
  type TextRef,
  toTextRef,
} from "@evalfarm/protocol";
import { containerHint, formatBytes } from "@evalfarm/util";
import { SANDBOX_PATHS, type Sandbox, type SandboxRequest, type SandboxResult } from "@evalfarm/sandbox";
import type { CachedBlobs } from "../blob-cache.ts";
import type { BuiltImages } from "../built-images.ts";
import type { WorkerMetrics } from "../metrics.ts";
import { type Policy, admit } from "../policy.ts";
import type { Turn } from "../turns.ts";
import { CALLERS, CallFault, type Metering, type Waits, meteringOf } from "./metering.ts";

const QUOTED_CHARS = 300;
/** A provider has hung once it has sent nothing for this many of the command's timeouts, within these bounds. */
const IDLE_TIMEOUT = { timeouts: 2, minMs: 10_000, maxMs: 10 * 60_000 };

/** What performing a job takes. */
export interface Tools {
  sandbox: Sandbox;
  blobs: CachedBlobs;
  metrics: WorkerMetrics;
  policy: Policy;
  gateway: Gateway;
  images: BuiltImages;
  /** Names this try at the job in the ledger. */
  execution: string;
  signal: AbortSignal;
  /** Nothing may run before it has begun. */
  turn: Turn;
  waits: Waits;
}

export type CommandResult = SandboxResult & Metering;

interface CommandOptions extends Partial<
  Pick<SandboxRequest, "env" | "stdin" | "writable" | "inputs" | "context" | "collect">
> {
  /** Placeholders for paths inside the sandbox. */
  paths?: Readonly<Record<string, string>>;
}

export function interpretersOf(image: ImagePin): Record<"python" | "node", string> {
  const host = image.kind === "host" ? image : undefined;
  return { python: host?.python?.path ?? "python3", node: host?.node?.path ?? "node" };
}

async function runWithGateway(
  request: SandboxRequest,
  session: Session,
  { sandbox, blobs, signal, waits }: Tools,
): Promise<CommandResult> {
  const ran = await sandbox
    .run(
      { ...request, env: { ...request.env, ...session.variables }, gateway: session },
      AbortSignal.any([signal, session.doomed]),
    )
    .catch((error: unknown) => ({ error }));
  const ending = "ending" in ran ? ran.ending : null;
  // A provider's silence can explain a timeout or a client's giving up, and no other ending.
  const stopListening = (): void => session.stopListening();
  if (signal.aborted || (ending !== "exited" && ending !== "timed_out")) stopListening();
  signal.addEventListener("abort", stopListening);
  await session.close(ending !== null && ending !== "exited");
  signal.removeEventListener("abort", stopListening);
  signal.throwIfAborted();
  const metering = await meteringOf(session, blobs, waits);
  if (session.fault) throw new CallFault(session.fault, metering.log);
  if ("error" in ran) throw ran.error;
  return { ...ran, ...metering };
}

export async function runCommand(
  job: CommandJob & { kind: keyof typeof CALLERS },
  { paths, env, ...options }: CommandOptions,
  tools: Tools,
): Promise<CommandResult> {
  const { image, sandbox: settings } = job;
  const admitted = await admit(job, tools.sandbox.driver, tools.policy);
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
    workspace: tools.blobs.snapshot(job.folder),
    writable: false,
    caps: settings.caps,
    timeoutMs: Math.ceil(job.timeout_seconds * 1000),
    ...admitted,
    masks: job.masks,
    startAfter: tools.turn.begun,
    ...options,
  };
  const caller = { job: { kind: job.kind, key: job.key, execution: tools.execution }, by: CALLERS[job.kind] };
  const maxSilenceMs = Math.min(
    IDLE_TIMEOUT.maxMs,
    Math.max(IDLE_TIMEOUT.minMs, IDLE_TIMEOUT.timeouts * request.timeoutMs),
  );
  const requestedAt = performance.now();
  const result =
    settings.upstreams.length === 0
      ? { spent: null, log: null, ...(await tools.sandbox.run(request, tools.signal)) }
      : await runWithGateway(request, tools.gateway.open(settings.upstreams, caller, maxSilenceMs), tools);
  const { driver } = tools.sandbox;
  const startMs = result.startedAt - Math.max(requestedAt, tools.turn.begunAt ?? 0);
  tools.metrics.sandboxStart.observe({ driver }, startMs / 1000);
  tools.metrics.sandboxRun.observe({ driver }, result.durationMs / 1000);
  return result;
}

export function repeatVariables(job: CommandJob & { seed: number }): Record<string, string> {
  return { EVALFARM_REPEAT: String(job.key.repeat), EVALFARM_SEED: String(job.seed) };
}

/** The line that most likely names the cause: Node prints a stack and its version after it. */
export function tellingLine(printed: Buffer): string {
  const lines = decodeText(printed.subarray(-8000)).trim().split("\n");
  const line =
    lines.findLast((candidate) => /^[\w.]*(?:Error|Exception)\b/.test(candidate)) ?? lines.at(-1) ?? "";
  return line.trim().slice(0, QUOTED_CHARS);
}

/** How the command went wrong by itself, as words that follow its name. Null where it exited with 0. */
export function ownFailure(job: CommandJob, result: SandboxResult): CommandFailure | null {
  const { caps } = job.sandbox;
  switch (result.ending) {
    case "timed_out":
      return { status: "timed_out", message: `ran for more than ${job.timeout_seconds} s (timeout_seconds)` };
    case "out_of_memory":
      return { status: "out_of_memory", message: `used more than ${formatBytes(caps.memory)} (memory)` };
    case "output_too_large":
      return {
        status: "output_too_large",
        message: `printed more than ${formatBytes(caps.output_limit)} (output_limit), or left too much in files`,
      };
    case "exited": {
      if (result.exitCode === 0) return null;
      const line = tellingLine(result.stderr);
      return {
        status: "crashed",
        message: `exited with code ${result.exitCode}${line && `: ${line}`}${containerHint(decodeText(result.stderr.subarray(-8000)))}`,
      };
    }
  }
}

export async function finishedCommand(
  job: CommandJob,
  result: CommandResult,
  { blobs }: Tools,
): Promise<{ failure: CommandFailure | null; stdout: TextRef; stderr: TextRef; log: CallLog | null }> {
  return {
    log: result.log,
    failure: ownFailure(job, result),
    stdout: await toTextRef(decodeText(result.stdout), blobs),
    stderr: await toTextRef(decodeText(result.stderr), blobs),
  };
}
