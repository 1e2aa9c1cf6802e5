import { posix } from "node:path";
import type { Session } from "@evalfarm/gateway";
import {
  type Blobs,
  type CommandFailure,
  type DirectRunJob,
  type ResultOf,
  fillPrompt,
  fromTextRef,
  isPrompt,
  toTextRef,
} from "@evalfarm/protocol";
import { type Json, UserError, formatBytes } from "@evalfarm/util";
import { readTree } from "@evalfarm/workspace";
import { type JobServices, maxSilenceFor } from "./command.ts";
import { CallFault, meteringOf } from "./metering.ts";
import { promptResponder } from "./prompt/prompt.ts";
import type { Responder } from "./responder.ts";
import { serviceResponder } from "./service.ts";

/** Closes the session once its calls have taken `ms`, not counting their waits at the gateway. */
function timeLimit(session: Session, ms: number): { hasPassed: boolean; cancel(): void } {
  const elapsed = (): number => performance.now() - session.waitedMs();
  const deadline = elapsed() + ms;
  const limit = { hasPassed: false, cancel: () => clearTimeout(timer) };
  const check = (): void => {
    limit.hasPassed = elapsed() >= deadline;
    if (limit.hasPassed) void session.close(true);
    else timer = setTimeout(check, Math.max(20, deadline - elapsed()));
  };
  let timer = setTimeout(check, ms);
  return limit;
}

/** A server that cannot take a file seldom says which, and some report it as a fault of their own. */
async function withAttachments(
  message: string,
  { attachments }: DirectRunJob,
  blobs: Blobs,
): Promise<string> {
  if (!attachments) return message;
  const names = (await readTree(attachments, blobs)).map(({ path }) => posix.basename(path));
  return `${message.replace(/\.$/, "")}. Check that the model takes the case's attachments: ${names.join(", ")}`;
}

/** Makes one attempt with an app that has no code of the user's, and so needs no sandbox. */
export async function runDirectly(job: DirectRunJob, context: JobServices): Promise<ResultOf<"run">> {
  const { gateway, blobs, execution, signal, permit, waits } = context;
  const { kind, key, app, folder, attachments, sandbox, limits, timeout_seconds } = job;
  const input = JSON.parse(await fromTextRef(job.input, blobs)) as Json;
  await permit.granted;
  signal.throwIfAborted();
  const timeoutMs = timeout_seconds * 1000;
  const caller = { job: { kind, key, execution }, by: "app", limits } as const;
  const session = gateway.open(sandbox.upstreams, caller, maxSilenceFor(timeoutMs));
  const stop = (): void => {
    session.skipHangDetection();
    void session.close(true);
  };
  signal.addEventListener("abort", stop);

  let responder: Responder | undefined;
  let [output, durationMs] = ["", 0];
  let failure: CommandFailure | null = null;
  try {
    responder = isPrompt(app)
      ? await promptResponder(
          { prompt: fillPrompt(app, job.values), folder, input, attachments },
          session,
          context,
        )
      : serviceResponder(app, job, input, session, context);
    const [limit, startedAt] = [timeLimit(session, timeoutMs), performance.now()];
    output = await responder
      .respond()
      .catch((error: unknown) => {
        if (!limit.hasPassed) throw error;
        failure = {
          status: "timed_out",
          message: `ran for more than ${timeout_seconds} s (timeout_seconds)`,
        };
        return "";
      })
      .finally(() => {
        limit.cancel();
        durationMs = performance.now() - startedAt - session.waitedMs();
      });
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    failure = { status: "crashed", message: await withAttachments(error.message, job, blobs) };
  } finally {
    await session.close(true);
    signal.removeEventListener("abort", stop);
  }
  signal.throwIfAborted();

  const { spent, log, excess } = await meteringOf(session, blobs, waits);
  const { fault } = session;
  if (fault?.outcome === "error") fault.message = await withAttachments(fault.message, job, blobs);
  if (fault) throw new CallFault(fault, log);
  if (excess) failure = { status: "over_limit", message: excess };
  const { output_limit } = sandbox.caps;
  if (Buffer.byteLength(output) > output_limit) {
    const message = `answered with more than ${formatBytes(output_limit)} (output_limit)`;
    [output, failure] = ["", { status: "output_too_large", message }];
  }
  return {
    kind,
    failure,
    output: await toTextRef(output, blobs),
    stderr: await toTextRef([...(responder?.notes ?? [])].join("\n"), blobs),
    transcript: await toTextRef(JSON.stringify(responder?.transcript ?? null), blobs),
    artifacts: null,
    spend: { duration_ms: Math.max(0, Math.round(durationMs)), ...(spent ?? session.totals) },
    log,
  };
}
