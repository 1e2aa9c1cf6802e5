import { once } from "node:events";
import { type IncomingHttpHeaders, type IncomingMessage, type ServerResponse, createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { isRecord, parseJson } from "@evalfarm/util";
import { type MockAnswer, type MockApi, type MockUsage, WIRES } from "./wire.ts";

const APIS: Readonly<Record<string, MockApi>> = {
  "/v1/messages": "messages",
  "/v1/chat/completions": "chat",
  "/v1/responses": "responses",
};

export interface MockCall {
  /** The call's position in `calls`. */
  index: number;
  url: string;
  headers: IncomingHttpHeaders;
  sent: string;
  body: Record<string, unknown>;
  /** The text of the last message. */
  prompt: string;
}

/**
 * Either an answer, which is formatted for the API that was called
 * and truncated at the request's limit unless it sets `isTruncated`, or a raw HTTP reply.
 */
export type MockReply =
  | (Partial<Omit<MockAnswer, "usage">> & {
      usage?: Partial<MockUsage>;
      /** Called before each event of a stream. Returning false drops the connection. */
      beforeEvent?: (index: number) => boolean | Promise<boolean>;
    })
  | { status: number; headers?: Record<string, string>; body?: string };

export interface MockProvider {
  url: string;
  calls: MockCall[];
  /** Every answer that the mock started to send, which a real provider would charge for. */
  billed: MockAnswer[];
  /** Environment variables that point the built-in upstreams at the mock. */
  env: Record<string, string>;
  close(): Promise<void>;
}

function textOf(content: unknown): string {
  if (Array.isArray(content)) return textOf(content.at(-1));
  return isRecord(content)
    ? textOf(content["content"] ?? content["text"])
    : typeof content === "string"
      ? content
      : "";
}

/** Truncates an answer at the request's token limit, as a real server would. */
function withinLimit(answer: MockAnswer, body: Record<string, unknown>): MockAnswer {
  const limit = body["max_tokens"] ?? body["max_completion_tokens"] ?? body["max_output_tokens"];
  const { output, reasoning } = answer.usage;
  if (typeof limit !== "number" || output <= limit) return answer;
  const share = Math.max(0, limit - reasoning) / Math.max(1, output - reasoning);
  return {
    ...answer,
    text: answer.text.slice(0, share * answer.text.length),
    usage: { ...answer.usage, output: limit, reasoning: Math.min(reasoning, limit) },
    isTruncated: true,
  };
}

/** Starts a local server that speaks the Anthropic and OpenAI APIs. `script` decides each reply. */
export async function startMockProvider(
  script: (call: MockCall) => MockReply | Promise<MockReply>,
  { key = "mock-provider-key", host = "127.0.0.1" }: { key?: string; host?: string } = {},
): Promise<MockProvider> {
  const calls: MockCall[] = [];
  const billed: MockAnswer[] = [];

  async function serve(request: IncomingMessage, response: ServerResponse): Promise<unknown> {
    const { url = "", headers } = request;
    const sent = await text(request);
    const parsed = parseJson(sent);
    const body = isRecord(parsed) ? parsed : {};
    const call = {
      index: calls.length,
      url,
      headers,
      sent,
      body,
      prompt: textOf(body["messages"] ?? body["input"]),
    };
    calls.push(call);
    const hasKey = headers["x-api-key"] === key || headers.authorization === `Bearer ${key}`;
    const reply = hasKey ? await script(call) : { status: 401, body: '{"error": {"message": "wrong key"}}' };
    const json = { "content-type": "application/json" };
    if ("status" in reply) {
      return response.writeHead(reply.status, { ...json, ...reply.headers }).end(reply.body);
    }
    const api = APIS[url.replace(/\?.*/, "")];
    if (!api) return response.writeHead(404).end();

    const { beforeEvent, ...given } = reply;
    const usage = { input: 10, output: 5, cacheRead: 0, cacheWrite: 0, reasoning: 0, ...given.usage };
    const whole = { model: String(body["model"]), text: call.prompt, isTruncated: false, ...given, usage };
    const answer = given.isTruncated === undefined ? withinLimit(whole, body) : whole;
    billed.push(answer);
    if (!body["stream"]) return response.writeHead(200, json).end(JSON.stringify(WIRES[api].whole(answer)));
    response.writeHead(200, { "content-type": "text/event-stream" });
    const withUsage = isRecord(body["stream_options"]) && body["stream_options"]["include_usage"] === true;
    for (const [index, event] of WIRES[api].events(answer, withUsage).entries()) {
      if ((await beforeEvent?.(index)) === false) return response.socket?.destroySoon();
      await new Promise((resolve) => response.write(event, resolve));
    }
    return response.end();
  }

  const server = createServer({ keepAliveTimeout: 60_000 }, (request, response) => {
    serve(request, response).catch(() => response.destroy());
  });
  await once(server.listen(0, host), "listening");
  const url = `http://${host}:${(server.address() as AddressInfo).port}`;
  return {
    url,
    calls,
    billed,
    env: {
      ANTHROPIC_BASE_URL: url,
      ANTHROPIC_API_KEY: key,
      OPENAI_BASE_URL: `${url}/v1`,
      OPENAI_API_KEY: key,
    },
    async close(): Promise<void> {
      server.close().closeAllConnections();
      await once(server, "close");
    },
  };
}
