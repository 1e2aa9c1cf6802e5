import { once } from "node:events";
import { type IncomingHttpHeaders, type IncomingMessage, type ServerResponse, createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { isRecord, parseJson } from "@evalfarm/util";
import { CLOUD_WIRES } from "./cloud-wire.ts";
import { type MockAnswer, type MockUsage, WIRES, type WireFormat } from "./wire.ts";

/** A pattern's group is the model, where the path names it. */
const ROUTES: readonly [RegExp, WireFormat][] = [
  [/^\/v1\/messages$|\/models\/(.+):(?:streamR|r)awPredict$/, WIRES.messages],
  [/^(?:\/v1|\/openai\/(?:v1|deployments\/[^/]+))\/chat\/completions$/, WIRES.chat],
  [/^(?:\/v1|\/openai(?:\/v1)?)\/responses$/, WIRES.responses],
  [/\/models\/(.+):(?:streamG|g)enerateContent$/, CLOUD_WIRES.gemini],
  [/^\/model\/(.+)\/converse(?:-stream)?$/, CLOUD_WIRES.converse],
  [/^\/model\/(.+)\/invoke(?:-with-response-stream)?$/, CLOUD_WIRES.invoke],
];
const STREAMING_PATH = /:streamGenerateContent$|-stream$/;
const KEY_HEADERS = ["x-api-key", "api-key", "x-goog-api-key"];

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

export function textOf(content: unknown): string {
  if (Array.isArray(content)) return textOf(content.at(-1));
  return isRecord(content)
    ? textOf(content["content"] ?? content["parts"] ?? content["text"])
    : typeof content === "string"
      ? content
      : "";
}

/** Truncates an answer at the request's token limit, as a real server would. */
function withinLimit(answer: MockAnswer, body: Record<string, unknown>): MockAnswer {
  const config = [body["generationConfig"], body["inferenceConfig"]].find(isRecord) ?? {};
  const limit =
    config["maxOutputTokens"] ??
    config["maxTokens"] ??
    body["max_tokens"] ??
    body["max_completion_tokens"] ??
    body["max_output_tokens"];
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

/** Starts a local server that speaks every provider's API. `script` decides each reply. */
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
      prompt: textOf(body["messages"] ?? body["contents"] ?? body["input"]),
    };
    calls.push(call);
    const hasKey =
      KEY_HEADERS.some((name) => headers[name] === key) ||
      // An AWS signature is not checked, only its key's id.
      /^(?:Bearer |AWS4-HMAC-SHA256 Credential=)([^/]*)/.exec(headers.authorization ?? "")?.[1] === key;
    const reply = hasKey ? await script(call) : { status: 401, body: '{"error": {"message": "wrong key"}}' };
    const json = { "content-type": "application/json" };
    if ("status" in reply) {
      return response.writeHead(reply.status, { ...json, ...reply.headers }).end(reply.body);
    }
    const path = url.replace(/\?.*/, "");
    const [pattern, wire] = ROUTES.find(([known]) => known.test(path)) ?? [];
    if (!wire) return response.writeHead(404).end();
    const model = decodeURIComponent(pattern?.exec(path)?.[1] ?? "") || String(body["model"]);

    const { beforeEvent, ...given } = reply;
    const usage = { input: 10, output: 5, cacheRead: 0, cacheWrite: 0, reasoning: 0, ...given.usage };
    const whole = { model, text: call.prompt, isTruncated: false, ...given, usage };
    const answer = given.isTruncated === undefined ? withinLimit(whole, body) : whole;
    billed.push(answer);
    if (!body["stream"] && !STREAMING_PATH.test(path)) {
      return response.writeHead(200, json).end(JSON.stringify(wire.whole(answer)));
    }
    response.writeHead(200, { "content-type": wire.streamType ?? "text/event-stream" });
    const withUsage = isRecord(body["stream_options"]) && body["stream_options"]["include_usage"] === true;
    for (const [index, event] of wire.events(answer, withUsage).entries()) {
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
      AZURE_OPENAI_ENDPOINT: url,
      AZURE_OPENAI_API_KEY: key,
      GOOGLE_GEMINI_BASE_URL: url,
      GEMINI_API_KEY: key,
      AWS_ENDPOINT_URL_BEDROCK_RUNTIME: url,
      AWS_BEARER_TOKEN_BEDROCK: key,
    },
    async close(): Promise<void> {
      server.close().closeAllConnections();
      await once(server, "close");
    },
  };
}
