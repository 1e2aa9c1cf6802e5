import { type Duplex, duplexPair } from "node:stream";
import { askJudge } from "@evalfarm/graders";
import type { Session } from "@evalfarm/gateway";
import { type JobOf, type ResultOf, fromTextRef } from "@evalfarm/protocol";
import { type ChatModel, connectModel } from "@evalfarm/providers";
import { messageOf } from "@evalfarm/util";
import pMap from "p-map";
import * as z from "zod";
import type { JobContext } from "./command.ts";
import { CallFault, meteringOf } from "./metering.ts";

const CONCURRENCY = 4;
/** The judge has hung if it completes no call for this long, not counting time on the limiter. */
const MAX_IDLE_MINUTES = 10;

const questionsSchema = z.record(z.string(), z.string());

function connectionTo(session: Session): Duplex {
  const [ours, theirs] = duplexPair();
  // Unlike with a socket, closing one end of the pair does not close the other.
  theirs.once("close", () => ours.destroy());
  session.accept(theirs);
  return ours;
}

/** Runs a built-in model judge. Its calls go through the gateway, as a sandbox's do. */
export async function askModel(
  job: JobOf<"ask">,
  { gateway, blobs, execution, signal, permit, waits }: JobContext,
): Promise<ResultOf<"ask">> {
  const questions = questionsSchema.parse(JSON.parse(await fromTextRef(job.questions, blobs)));
  await permit.granted;
  const caller = { job: { kind: job.kind, key: job.key, execution }, by: "grader" } as const;
  const session = gateway.open([job.model.upstream], caller);
  const model = connectModel(job.model, session.variables, () => connectionTo(session));
  const [{ system, allowed }, maxTokens] = [job, job.model.max_tokens];
  const ownTimeMs = (): number => performance.now() - session.waitedMs();
  let lastReplyAt = ownTimeMs();
  const hasHung = (): boolean => ownTimeMs() - lastReplyAt > MAX_IDLE_MINUTES * 60_000;
  const watchedModel: ChatModel = async (prompt) => {
    const reply = await model(prompt);
    lastReplyAt = ownTimeMs();
    return reply;
  };
  const watchdog = setInterval(() => {
    if (signal.aborted || hasHung()) void session.close(true);
  }, 250);
  const asked = await pMap(
    Object.entries(questions),
    async ([name, question]) =>
      [name, await askJudge(watchedModel, { question, system, allowed, maxTokens })] as const,
    { concurrency: CONCURRENCY },
  ).catch((error: unknown) =>
    hasHung()
      ? `the upstream "${job.model.upstream}" sent no reply for ${MAX_IDLE_MINUTES} minutes`
      : messageOf(error),
  );
  clearInterval(watchdog);
  await session.close(true);
  signal.throwIfAborted();

  const { spent, log } = await meteringOf(session, blobs, waits);
  if (session.fault) throw new CallFault(session.fault, log);
  if (typeof asked === "string") {
    throw new CallFault({ outcome: "error", message: `the judge failed: ${asked}` }, log);
  }
  const [first] = asked;
  // With no verdict at all the job is an error, so that --resume runs it again.
  if (first && asked.every(([, { verdict }]) => verdict === null)) {
    throw new CallFault({ outcome: "error", message: first[1].reason }, log);
  }
  const answeredBy = spent?.model?.answered ?? job.model.model;
  return { kind: "ask", model: answeredBy, rulings: Object.fromEntries(asked), log };
}
