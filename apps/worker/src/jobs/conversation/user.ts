import { openingOf } from "@evalfarm/formats";
import type { Session } from "@evalfarm/gateway";
import {
  type CallLog,
  type Conversation,
  type JobOf,
  type ResultOf,
  type TextRef,
  conversationSchema,
  fromTextRef,
  toTextRef,
} from "@evalfarm/protocol";
import { type ChatMessage, connectModel } from "@evalfarm/providers";
import { type Json, messageOf } from "@evalfarm/util";
import type { JobServices } from "../command.ts";
import { connectionTo } from "../connection.ts";
import { CallFault, meteringOf } from "../metering.ts";
import { withinTime } from "../time-limit.ts";
import { DONE, simulatorPrompt } from "./simulator.ts";

const SIMULATOR_TIMEOUT_MS = 10 * 60_000;

/** The user's side of one attempt. */
export interface ConversationUser {
  /** The case's input, or the simulator's first message. */
  readonly opening: Json;
  /** The user's answer to a reply of the app. Undefined ends the conversation. */
  answer(reply: string): Promise<string | undefined>;
}

/** A script, and then a simulator, whose session is its own: its calls count toward no limit or cost of the app's. */
class ScriptedUser implements ConversationUser {
  opening: Json;
  /** Why the simulator could not go on. */
  failure: string | undefined;
  hasRunOutOfTurns = false;
  readonly #conversation: Conversation;
  readonly #session: Session;
  /** What a user would see: no system prompt, and no tool call. */
  readonly #dialogue: ChatMessage[] = [];
  #turns = 0;
  #isDone = false;

  constructor(conversation: Conversation, input: Json, session: Session) {
    this.opening = input;
    this.#conversation = conversation;
    this.#session = session;
  }

  async open(): Promise<void> {
    if (this.#conversation.simulator?.opens) {
      const message = await this.#simulate();
      if (message === undefined) this.failure ??= "it ended the conversation before its first message";
      this.opening = message ?? "";
    }
    for (const { role, content } of openingOf(this.opening)) {
      if (role === "user" || (role === "assistant" && content)) this.#dialogue.push({ role, content });
    }
  }

  async answer(reply: string): Promise<string | undefined> {
    this.#dialogue.push({ role: "assistant", content: reply });
    const content = this.#conversation.turns[this.#turns++] ?? (await this.#simulate());
    if (content !== undefined) this.#dialogue.push({ role: "user", content });
    return content;
  }

  async #simulate(): Promise<string | undefined> {
    const [{ simulator }, session] = [this.#conversation, this.#session];
    if (!simulator || this.#isDone) return undefined;
    this.hasRunOutOfTurns = this.#turns >= simulator.max_turns;
    if (this.hasRunOutOfTurns) return undefined;
    try {
      const model = connectModel(simulator.model, session.variables, () => connectionTo(session));
      const prompt = simulatorPrompt(simulator, this.#dialogue);
      const { text } = await withinTime(session, SIMULATOR_TIMEOUT_MS, () => model(prompt));
      if (text.trim() === "") {
        this.failure = "it wrote nothing. If it ran out of tokens, raise max_tokens in [user]";
      }
      this.#isDone = text.includes(DONE);
      // Last words may be the consent that the app was waiting for, so they are sent.
      return text.split(DONE)[0]?.trim() || undefined;
    } catch (error) {
      this.failure = messageOf(error);
      return undefined;
    }
  }
}

async function joinLogs(
  app: CallLog | null,
  user: CallLog | null,
  { blobs }: JobServices,
): Promise<CallLog | null> {
  if (!app || !user) return app ?? user;
  const read = async (ref: TextRef): Promise<Json[]> => JSON.parse(await fromTextRef(ref, blobs)) as Json[];
  const bodies = JSON.stringify([...(await read(app.bodies)), ...(await read(user.bodies))]);
  return { ...app, calls: [...app.calls, ...user.calls], bodies: await toTextRef(bodies, blobs) };
}

/**
 * Makes an attempt with the user of its job, who has nothing more to say unless it is a conversation.
 * @throws CallFault if the simulator failed, which is no failure of the app's.
 */
export async function withUser(
  job: JobOf<"run">,
  context: JobServices,
  attempt: (user: ConversationUser) => Promise<ResultOf<"run">>,
): Promise<ResultOf<"run">> {
  const { gateway, blobs, execution, signal, permit, waits } = context;
  const input = JSON.parse(await fromTextRef(job.input, blobs)) as Json;
  if (job.conversation === undefined) {
    return attempt({ opening: input, answer: () => Promise.resolve(undefined) });
  }
  const conversation = conversationSchema.parse(JSON.parse(await fromTextRef(job.conversation, blobs)));
  // A job that is only waiting its turn may yet be given back, and must have spent nothing.
  await permit.granted;
  signal.throwIfAborted();
  const caller = { job: { kind: "simulator", key: job.key, execution }, by: "simulator" } as const;
  const session = gateway.open(conversation.simulator ? [conversation.simulator.model.upstream] : [], caller);
  const close = (): Promise<void> => session.close(true);
  const onAbort = (): void => void close();
  signal.addEventListener("abort", onAbort);
  const user = new ScriptedUser(conversation, input, session);
  let result: ResultOf<"run"> | undefined;
  try {
    await user.open();
    if (user.failure === undefined) result = await attempt(user);
  } finally {
    await close();
    signal.removeEventListener("abort", onAbort);
  }
  signal.throwIfAborted();

  const log = await joinLogs(result?.log ?? null, (await meteringOf(session, blobs, waits)).log, context);
  if (!result || user.failure !== undefined) {
    const { outcome = "error", message = user.failure } = session.fault ?? {};
    throw new CallFault({ outcome, message: `the simulated user failed: ${message}` }, log);
  }
  const spend = user.hasRunOutOfTurns ? { ...result.spend, stop_reason: "turn_limit" } : result.spend;
  return { ...result, spend, log };
}
