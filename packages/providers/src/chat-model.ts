import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import { text } from "node:stream/consumers";
import type { Duplex } from "node:stream";
import { type ModelChoice, wasTruncated } from "@evalfarm/protocol";
import { parseJson } from "@evalfarm/util";
import { type JsonObject, recordIn, textIn } from "./fields.ts";
import { findEndpoint } from "./find-endpoint.ts";
import type { ChatPrompt, Provider } from "./provider.ts";
import { PROVIDERS } from "./registry.ts";
import { NO_TOKENS, totalInput } from "./tokens.ts";

export interface ChatReply {
  text: string;
  wasCutOff: boolean;
  /** Both counts are 0 if the server reports no usage. */
  inputTokens: number;
  outputTokens: number;
}

export type ChatModel = (prompt: ChatPrompt) => Promise<ChatReply>;

/** The prompt does not fit the model's context. */
export class ContextOverflow extends Error {
  override readonly name = "ContextOverflow";
}

/** The server rejected the request. */
export class BadRequest extends Error {}

/** llama.cpp's 500 for output that ended before it satisfied the schema. */
class IncompleteOutput extends Error {}
const INCOMPLETE_MESSAGE = /failed to parse input at pos|output that does not match/i;

/** Servers have no common error code for a context overflow. */
const OVERFLOW_MESSAGE =
  /context[ _](?:length|size|window|limit)|(?:prompt|input) is too long|too many tokens|maximum number of tokens|max_new_tokens/i;
/** No server has a smaller context, so a lower input count cannot mean that the prompt was truncated. */
const MIN_CONTEXT_TOKENS = 1024;

/** Models, by upstream and name, that rejected a schema and answered without one. They are not sent one again. */
const schemaUnsupported = new Set<string>();

/** Not `fetch`, which gives up after five minutes: a long answer, or the gateway's limiter, may take more. */
export async function post(url: string, body: object, createConnection?: () => Duplex): Promise<JsonObject> {
  const headers = { "content-type": "application/json" };
  const sending = request(url, { method: "POST", createConnection, headers });
  const [response] = (await once(sending.end(JSON.stringify(body)), "response")) as [IncomingMessage];
  const [status, reply] = [response.statusCode, await text(response)];
  const json = recordIn(parseJson(reply));
  const stated = textIn(recordIn(json["error"])["message"]);
  // A router may put its error inside a 200.
  if (status === 200 && !stated) return json;
  const cause = stated || textIn(json["message"]) || reply.slice(0, 200);
  const message = `the model call was answered ${status}: ${cause}`;
  // The gateway answers 502 for a failure of the provider's. Any other error is about the request.
  if (status === 502) throw new Error(message);
  if (INCOMPLETE_MESSAGE.test(cause)) throw new IncompleteOutput(message);
  if (status === 413 || OVERFLOW_MESSAGE.test(reply)) throw new ContextOverflow(message);
  throw new BadRequest(message);
}

/** Ollama silently truncates a long prompt. Its input count shows that, since a word is at least one token. */
function wasPromptTruncated({ system, messages }: ChatPrompt, { inputTokens }: ChatReply): boolean {
  if (inputTokens < MIN_CONTEXT_TOKENS) return false;
  const whole = [system, ...messages.map(({ content }) => content)].join(" ");
  return inputTokens < (whole.match(/\w\s/g)?.length ?? 0);
}

/** The variable that gives a sandbox the gateway's URL for an upstream. */
export function urlVariableOf(upstream: string): string {
  return `EVALFARM_UPSTREAM_${upstream.toUpperCase()}_URL`;
}

/** @param env the gateway's variables for this one upstream. The SDK variable that holds its URL identifies its provider. */
export function upstreamIn(env: NodeJS.ProcessEnv, name: string): { url: string; provider: Provider } {
  const url = env[urlVariableOf(name)];
  const provider = [...PROVIDERS.values()].find(({ variables }) => env[variables.baseUrl] === url);
  if (!url) throw new Error(`this sandbox has no upstream "${name}"`);
  if (!provider) throw new Error(`the upstream "${name}" is a service, and has no models`);
  return { url, provider };
}

/**
 * A model behind the gateway, which retries the provider's failures.
 * @param connect opens a connection to the gateway, for callers outside a sandbox.
 */
export function connectModel(choice: ModelChoice, env: NodeJS.ProcessEnv, connect?: () => Duplex): ChatModel {
  const { url, provider } = upstreamIn(env, choice.upstream);
  const name = `${choice.upstream} ${choice.model}`;
  let contextTokens = Infinity;
  const send = async (prompt: ChatPrompt): Promise<ChatReply> => {
    const { path, body } = provider.ask.request(choice, prompt);
    const endpoint = findEndpoint(provider, path)?.endpoint;
    const json = await post(url + path, body, connect);
    const summary = endpoint?.readReply(json, endpoint.readRequest(body));
    if (!summary) throw new Error(`the reply from ${path} could not be read`);
    const tokens = summary.tokens ?? NO_TOKENS;
    const reply = {
      text: provider.ask.readText(json),
      wasCutOff: wasTruncated({ stop_reason: summary.stopReason }),
      inputTokens: totalInput(tokens),
      outputTokens: tokens.output,
    };
    if (reply.inputTokens < contextTokens && !wasPromptTruncated(prompt, reply)) return reply;
    contextTokens = reply.inputTokens;
    throw new ContextOverflow(
      `the server read only ${contextTokens} tokens of the prompt. Raise its context length`,
    );
  };
  return async (prompt) => {
    const plain = { ...prompt, schema: undefined };
    if (!prompt.schema || schemaUnsupported.has(name)) return send(plain);
    try {
      return await send(prompt);
    } catch (error) {
      if (error instanceof IncompleteOutput) {
        return { text: "", wasCutOff: true, inputTokens: 0, outputTokens: 0 };
      }
      if (!(error instanceof BadRequest)) throw error;
      const reply = await send(plain);
      schemaUnsupported.add(name);
      return reply;
    }
  };
}
