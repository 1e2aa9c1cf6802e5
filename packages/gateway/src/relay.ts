// Passes an upstream's reply on to the sandbox, whole or streamed, and meters it on the way.
import { type Api, type ReplySummary, recordsIn, textIn } from "@evalfarm/providers";
import { LIMITS, formatBytes, isRecord, parseJson } from "@evalfarm/util";
import type { Dispatcher } from "undici";
import type { ClientResponse } from "./client-response.ts";
import { type UpstreamFailure, blameError, connectionFailure } from "./failures.ts";
import { redact, secretsOf } from "./secrets.ts";
import { NOT_BILLED, type TryResult, billedFor, lostReply, unreadable } from "./try-result.ts";
import type { VettedRequest } from "./vetted-request.ts";

/** Other reply headers are dropped, because they describe the operator's account. */
const FORWARDED_HEADER = /^(?:content-type|(?:x-)?request-id|x-amzn-(?:requestid|errortype|bedrock-.*))$/;
const CUT_OFF: UpstreamFailure = { kind: "transient", message: "cut its stream off" };
const UTF8 = new TextDecoder();

type UpstreamReply = Dispatcher.ResponseData;

function startResponse(response: ClientResponse, { statusCode, headers }: UpstreamReply): ClientResponse {
  const names = Object.keys(headers).filter((name) => FORWARDED_HEADER.test(name));
  return response.writeHead(statusCode, Object.fromEntries(names.map((name) => [name, headers[name]])));
}

export async function* withSizeLimit(body: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  let bytes = 0;
  for await (const chunk of body) {
    bytes += chunk.length;
    if (bytes > LIMITS.replyBytes) throw new Error(`its reply is over ${formatBytes(LIMITS.replyBytes)}`);
    yield chunk;
  }
}

function readWhole(request: VettedRequest, body: unknown, { headers }: UpstreamReply): ReplySummary | null {
  const { endpoint } = request.route;
  if (isRecord(body)) return endpoint.readReply(body, request, headers);
  if (!Array.isArray(body)) return null;
  // Some servers list their models as a bare array.
  if (endpoint.isFree) return endpoint.readReply({}, request);
  // Unless asked for events, Gemini streams one JSON array of them.
  const reader = endpoint.readStream(request);
  for (const event of recordsIn(body)) reader.read(event);
  return reader.isComplete ? reader.summary() : null;
}

async function relayWhole(
  request: VettedRequest,
  received: UpstreamReply,
  response: ClientResponse,
): Promise<TryResult> {
  const { upstream } = request.route;
  const isError = received.statusCode >= 300;
  const chunks: Uint8Array[] = [];
  try {
    for await (const chunk of withSizeLimit(received.body)) chunks.push(chunk);
  } catch (error) {
    if (!isError) return lostReply(request, connectionFailure(error));
  }
  let text = redact(UTF8.decode(Buffer.concat(chunks)), secretsOf(upstream, isError));
  let body = parseJson(text);
  if (!isError && isRecord(body) && request.translateReply) {
    body = request.translateReply(body);
    text = JSON.stringify(body);
  }
  const reply = isError ? null : readWhole(request, body, received);
  if (!isError && !upstream.provider.isError(body)) {
    if (!reply) return lostReply(request, unreadable("reply", text));
    startResponse(response, received).end(text);
    return { billed: billedFor(request, reply, true), reply, failure: null };
  }
  const { blame, hasOutput } = blameError(request, received, body, text);
  if (!blame.failure) {
    const namesAlias = request.aliasFields.some((field) => text.includes(field));
    if (namesAlias && isError && received.statusCode < 500) {
      return { ...NOT_BILLED, failure: null, rejectedAlias: true };
    }
    startResponse(response, received).end(text);
  }
  if (!reply || !(reply.tokens ?? hasOutput)) return { ...NOT_BILLED, ...blame };
  return { billed: billedFor(request, reply, true), reply, ...blame };
}

/** Nothing is sent before the first event, so that a stream that starts with an error can be retried unseen. */
async function relayStream(
  request: VettedRequest,
  received: UpstreamReply,
  response: ClientResponse,
  onProgress: () => void,
): Promise<TryResult> {
  const { provider } = request.route.upstream;
  const reader = request.route.endpoint.readStream(request, received.headers);
  const secrets = secretsOf(request.route.upstream);
  // It may fail while the decoder loads, or after it has been read.
  received.body.on("error", () => {});
  const decode = await provider.framing.decoder((text) => redact(text, secrets));
  // Events that arrive in one chunk are sent in one write.
  const pending: Uint8Array[] = [];
  const send = (wire?: Uint8Array): void => {
    if (!response.headersSent) startResponse(response, received);
    if (wire) pending.push(wire);
  };
  const flush = (): void => {
    if (pending.length > 0) response.write(Buffer.concat(pending.splice(0)));
  };
  const finish = (failure: UpstreamFailure | null, last?: Uint8Array): TryResult => {
    if (failure) flush();
    else {
      send(last);
      response.end(Buffer.concat(pending));
    }
    const reply = reader.summary();
    return { billed: billedFor(request, reply, reader.hasFinalUsage), reply, failure };
  };
  try {
    for await (const chunk of withSizeLimit(received.body.iterator({ destroyOnReturn: false }))) {
      for (const frame of decode(chunk)) {
        if (frame.kind === "malformed") return finish(unreadable("event", frame.text));
        if (frame.kind === "done") return finish(reader.isComplete ? null : CUT_OFF, frame.wire);
        if (frame.kind !== "event") {
          // Comments keep the client's connection open during a slow call.
          if (response.headersSent) send(frame.wire);
          continue;
        }
        const role = reader.read(frame.data);
        if (provider.isError(frame.data)) {
          const { blame } = blameError(request, received, frame.data, "");
          const hasStarted = response.headersSent;
          if (blame.failure && !hasStarted) return { ...NOT_BILLED, ...blame };
          const { billed, reply } = finish(blame.failure, frame.wire);
          return { billed: hasStarted ? billed : null, reply, ...blame };
        }
        if (role === "end") return finish(null, frame.wire);
        if (!frame.isKeepAlive) onProgress();
        if (role === "more" || !request.hidesUsage) send(frame.wire);
      }
      flush();
    }
    return finish(reader.isComplete ? null : CUT_OFF);
  } catch (error) {
    return finish(connectionFailure(error));
  } finally {
    // Drain the body, so that the connection can be reused.
    received.body.resume();
  }
}

/** @param onProgress is called for each stream event that adds to the answer. */
export function relayReply(
  request: VettedRequest,
  received: UpstreamReply,
  response: ClientResponse,
  onProgress: () => void,
): Promise<TryResult> {
  const { contentType } = request.route.upstream.provider.framing;
  const isStream = textIn(received.headers["content-type"]).startsWith(contentType);
  if (received.statusCode < 300 && isStream) return relayStream(request, received, response, onProgress);
  return relayWhole(request, received, response);
}

/** Sends an error of the gateway's own, and tells SDKs not to retry it. */
export function sendError(
  response: ClientResponse,
  provider: Pick<Api, "errorBody">,
  status: number,
  message: string,
): void {
  if (response.headersSent) return void response.destroy();
  response
    .writeHead(status, { "content-type": "application/json", "x-should-retry": "false" })
    .end(JSON.stringify(provider.errorBody(status, message)));
}
