import {
  type CommandFailure,
  type DirectRunJob,
  type ResultOf,
  fillPrompt,
  isPrompt,
  toTextRef,
} from "@evalfarm/protocol";
import { UserError, formatBytes } from "@evalfarm/util";
import { type JobServices, maxSilenceFor } from "./command.ts";
import { type ConversationUser, withUser } from "./conversation/user.ts";
import { CallFault, meteringOf } from "./metering.ts";
import { withAttachmentHint } from "./prompt/attachments.ts";
import { promptResponder } from "./prompt/prompt.ts";
import type { Responder } from "./responder.ts";
import { serviceResponder } from "./service.ts";
import { TimedOut, withinTime } from "./time-limit.ts";

/** Makes one attempt with an app that has no code of the user's, and so needs no sandbox. */
export function runDirectly(job: DirectRunJob, context: JobServices): Promise<ResultOf<"run">> {
  return withUser(job, context, (user) => attempt(job, user, context));
}

async function attempt(
  job: DirectRunJob,
  user: ConversationUser,
  context: JobServices,
): Promise<ResultOf<"run">> {
  const { gateway, blobs, execution, signal, permit, waits } = context;
  const { kind, key, app, folder, attachments, sandbox, limits, timeout_seconds } = job;
  const input = user.opening;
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
  let [output, turnsMs] = ["", 0];
  let failure: CommandFailure | null = null;
  let thrown: { error: unknown } | undefined;
  try {
    responder = isPrompt(app)
      ? await promptResponder(
          { prompt: fillPrompt(app, job.values), folder, input, attachments },
          session,
          context,
        )
      : serviceResponder(app, job, input, session, context);
    const { respond } = responder;
    let message: string | undefined;
    do {
      const startedAt = performance.now();
      output = await withinTime(session, timeoutMs, () => respond(message)).finally(() => {
        turnsMs += performance.now() - startedAt;
      });
      message = session.excess ? undefined : await user.answer(output);
    } while (message !== undefined);
  } catch (error) {
    if (error instanceof TimedOut) {
      failure = { status: "timed_out", message: `ran for more than ${timeout_seconds} s (timeout_seconds)` };
    } else if (error instanceof UserError) {
      failure = { status: "crashed", message: await withAttachmentHint(error.message, attachments, blobs) };
    } else thrown = { error };
  } finally {
    await session.close(true);
    signal.removeEventListener("abort", stop);
  }
  signal.throwIfAborted();

  const { log, excess } = await meteringOf(session, blobs, waits);
  const { fault } = session;
  if (fault?.outcome === "error") fault.message = await withAttachmentHint(fault.message, attachments, blobs);
  if (fault) throw new CallFault(fault, log);
  if (thrown) throw thrown.error instanceof CallFault ? new CallFault(thrown.error, log) : thrown.error;
  if (excess) failure = { status: "over_limit", message: excess };
  const { output_limit } = sandbox.caps;
  if (Buffer.byteLength(output) > output_limit) {
    const message = `answered with more than ${formatBytes(output_limit)} (output_limit)`;
    [output, failure] = ["", { status: "output_too_large", message }];
  }
  // What a service spends on models is not known here.
  const spent = isPrompt(app) ? session.totals : { ...session.totals, cost_usd: null };
  return {
    kind,
    failure,
    output: await toTextRef(output, blobs),
    stderr: await toTextRef([...(responder?.notes ?? [])].join("\n"), blobs),
    transcript: await toTextRef(JSON.stringify(responder?.transcript ?? null), blobs),
    artifacts: null,
    spend: {
      duration_ms: Math.max(0, Math.round(turnsMs - session.waitedMs())),
      ...spent,
    },
    log,
  };
}
