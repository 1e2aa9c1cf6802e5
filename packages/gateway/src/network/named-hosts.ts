// Carries traffic to named hosts as it is. Their failures are the app's to handle, as on any network.
import type { IncomingHttpHeaders, ServerResponse } from "node:http";
import { type Duplex, PassThrough } from "node:stream";
import type { HostPattern } from "@evalfarm/protocol";
import type { NetworkClient } from "./client.ts";
import { type Exchange, headersWhere, sendChunk } from "./exchange.ts";

/** `host` is among them so that it always comes from the URL that was checked. */
const HOP_BY_HOP = /^(?:connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|expect|host)$/;

export function endToEnd(headers: IncomingHttpHeaders): IncomingHttpHeaders {
  return headersWhere(headers, (name) => !HOP_BY_HOP.test(name));
}

/** A redirect goes back to the sandbox, whose next request is checked like any other. */
export async function proxyRequest(
  client: NetworkClient,
  url: URL,
  exchange: Exchange,
  response: ServerResponse,
): Promise<void> {
  const { request, record, signal } = exchange;
  const hasBody = request.headers["transfer-encoding"] ?? request.headers["content-length"];
  const { statusCode, headers, body } = await client.direct.request({
    origin: url.origin,
    path: url.pathname + url.search,
    method: record.method,
    headers: endToEnd(request.headers),
    // undici destroys a body that it could not send, which must not close the connection that carries our answer.
    body: hasBody ? request.pipe(new PassThrough()) : null,
    headersTimeout: 0,
    bodyTimeout: 0,
    signal,
  });
  body.on("error", () => {});
  record.status = statusCode;
  response.writeHead(statusCode, endToEnd(headers));
  for await (const chunk of body as AsyncIterable<Buffer>) await sendChunk(response, chunk, exchange);
  response.end();
}

export async function openTunnel(
  client: NetworkClient,
  endpoint: HostPattern,
  exchange: Exchange,
  sandbox: Duplex,
): Promise<void> {
  const remote = await client.openSocket(endpoint, exchange.signal);
  exchange.record.status = 200;
  sandbox.write("HTTP/1.1 200 Connection Established\r\n\r\n");
  sandbox.pipe(remote);
  for await (const chunk of remote as AsyncIterable<Buffer>) await sendChunk(sandbox, chunk, exchange);
  sandbox.end();
}
