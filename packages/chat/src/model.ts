import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import { text } from "node:stream/consumers";
import type { Duplex } from "node:stream";
import type { ModelChoice } from "@evalfarm/protocol";
import { parseJson } from "@evalfarm/util";
import * as z from "zod";
import { ANTHROPIC, OPENAI, type Prompt, type Reply } from "./apis.ts";

export type Model = (prompt: Prompt) => Promise<Reply>;

/** The prompt does not fit the model's context. */
export class ContextOverflow extends Error {
  override readonly name = "ContextOverflow";
}

/** The server finds fault with the request itself. */
class BadRequest extends Error {
  override readonly name = "BadRequest";
}

/** llama.cpp's 500 for an answer that stopped short of its schema. */
class UnfinishedAnswer extends Error {
  override readonly name = "UnfinishedAnswer";
}
const UNFINISHED_MESSAGE = /failed to parse input at pos|output that does not match/i;

/** Servers share no error code for it. */
const OVERFLOW_MESSAGE =
  /context[ _](?:length|size|window|limit)|(?:prompt|input) is too long|too many tokens|maximum number of tokens|max_new_tokens/i;
/** No server's context is smaller, so a lower count of tokens is no sign of a cut. */
const MIN_CONTEXT_TOKENS = 1024;

/** Upstreams and models that refused a schema and answered without it. Not asked again while this process lives. */
const takesNoSchema = new Set<string>();

const errorSchema = z.object({ error: z.object({ message: z.string().min(1) }) });

/** Not `fetch`, which gives up after five minutes: a long answer, or the gateway's limiter, may take more. */
async function post(url: string, body: object, createConnection?: () => Duplex): Promise<unknown> {
  const sending = request(url, {
    method: "POST",
    createConnection,
    headers: { "content-type": "application/json" },
  });
  const [response] = (await once(sending.end(JSON.stringify(body)), "response")) as [IncomingMessage];
  const [status, reply] = [response.statusCode, await text(response)];
  const json = parseJson(reply);
  const stated = errorSchema.safeParse(json).data?.error.message;
  // A router may put its error inside a 200.
  if (status === 200 && stated === undefined) return json;
  const cause = stated ?? reply.slice(0, 200);
  const message = `the model call was answered ${status}: ${cause}`;
  // The gateway answers 502 for a failure of the provider's. Any other error is about the request.
  if (status === 502) throw new Error(message);
  if (UNFINISHED_MESSAGE.test(cause)) throw new UnfinishedAnswer(message);
  throw status === 413 || OVERFLOW_MESSAGE.test(reply)
    ? new ContextOverflow(message)
    : new BadRequest(message);
}

/** Ollama cuts a long prompt and answers the rest. Its count gives that away, since a word is at least one token. */
function wasPromptCut({ system, messages }: Prompt, { inputTokens }: Reply): boolean {
  if (inputTokens < MIN_CONTEXT_TOKENS) return false;
  const whole = [system, ...messages.map(({ content }) => content)].join(" ");
  return inputTokens < (whole.match(/\w\s/g)?.length ?? 0);
}

/**
 * `env` has one upstream, and its variables tell which API that speaks. The gateway does the retrying.
 * @param connect reaches the gateway from outside a sandbox.
 */
export function connectModel(choice: ModelChoice, env: NodeJS.ProcessEnv, connect?: () => Duplex): Model {
  const url = env[`EVALFARM_UPSTREAM_${choice.upstream.toUpperCase()}_URL`];
  const api = url === env["ANTHROPIC_BASE_URL"] ? ANTHROPIC : OPENAI;
  const name = `${choice.upstream} ${choice.model}`;
  let contextTokens = Infinity;
  const send = async (prompt: Prompt): Promise<Reply> => {
    const reply = api.readReply(await post(`${url}${api.path}`, api.requestBody(choice, prompt), connect));
    if (reply.inputTokens < contextTokens && !wasPromptCut(prompt, reply)) return reply;
    contextTokens = reply.inputTokens;
    throw new ContextOverflow(
      `the server read only ${contextTokens} tokens of the prompt. Raise its context length`,
    );
  };
  return async (prompt) => {
    const plain = { ...prompt, schema: undefined };
    if (!prompt.schema || takesNoSchema.has(name)) return send(plain);
    try {
      return await send(prompt);
    } catch (error) {
      if (error instanceof UnfinishedAnswer) {
        return { text: "", wasCutOff: true, inputTokens: 0, outputTokens: 0 };
      }
      if (!(error instanceof BadRequest)) throw error;
      const reply = await send(plain);
      takesNoSchema.add(name);
      return reply;
    }
  };
}
