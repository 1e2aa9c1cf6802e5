// Passes a service's reply on to the sandbox, or tells that the service has failed.
import type { IncomingHttpHeaders } from "node:http";
import { pipeline } from "node:stream";
import { buffer } from "node:stream/consumers";
import { createBrotliDecompress, createUnzip } from "node:zlib";
import { textIn } from "@evalfarm/providers";
import type { Dispatcher } from "undici";
import { traceable } from "./call-record.ts";
import type { ClientResponse } from "./client-response.ts";
import {
  type UpstreamFailure,
  connectionFailure,
  isIdempotent,
  keyRefusal,
  outage,
  quoted,
  retryAfterIn,
} from "./failures.ts";
import { endToEnd } from "./network/named-hosts.ts";
import { withSizeLimit } from "./relay.ts";
import type { Route } from "./routes.ts";
import { redact, redactChunks, secretsOf } from "./secrets.ts";
import { NOT_BILLED, type TryResult, lostReply } from "./try-result.ts";
import { sandboxUrlOf } from "./upstreams.ts";
import type { VettedRequest } from "./vetted-request.ts";
import { pathUnder } from "./service-urls.ts";

/** The statuses with which a server says that it did not carry the request out, and may later. */
const NOT_NOW = [408, 429, 503];
const NOT_IMPLEMENTED = 501;
const DECODERS = new Map([
  ["gzip", createUnzip],
  ["deflate", createUnzip],
  ["br", createBrotliDecompress],
]);

/** Where the sandbox finds a `Location`. Null if that is outside the base URL. */
function sandboxLocationOf({ upstream, url }: Route, location: string): string | null {
  const target = URL.parse(location, url.href);
  const path = target && pathUnder(upstream.url, target);
  return path === null ? null : sandboxUrlOf(upstream) + path + target?.search;
}

/** The failure that a status shows, given the start of the body. Undefined if the reply is the app's to handle. */
function failureOf(
  route: Route,
  { statusCode: status, headers }: Dispatcher.ResponseData,
): ((text: string) => UpstreamFailure) | undefined {
  const { upstream } = route;
  // Without a key of the operator's, the app may be logging in by itself.
  if (status === 401 && upstream.key) {
    return () => ({ kind: "account", status, message: keyRefusal(upstream) });
  }
  const location = textIn(headers["location"]);
  if (status >= 300 && status < 400 && location && sandboxLocationOf(route, location) === null) {
    const message = `answered ${status}, a redirect to outside its base URL, which was refused. Correct base_url in [upstreams.${upstream.name}]`;
    return () => ({ kind: "permanent", status, message });
  }
  if (!NOT_NOW.includes(status) && (status < 500 || status === NOT_IMPLEMENTED)) return undefined;
  return (text) => ({
    mayHaveActed: !NOT_NOW.includes(status) && !isIdempotent(route),
    ...outage(`answered ${status}${quoted(text)}`, status, retryAfterIn(headers)),
  });
}

function replyHeaders(route: Route, given: IncomingHttpHeaders, secrets: string[]): IncomingHttpHeaders {
  const { location, "content-encoding": _, "content-length": length, ...others } = endToEnd(given);
  const headers = {
    ...others,
    location: location && sandboxLocationOf(route, location),
    // Redaction may change a body's length.
    "content-length": route.method === "HEAD" && length,
  };
  return Object.fromEntries(
    Object.entries(headers).flatMap(([name, value]) =>
      value ? [[name, [value].flat().map((text) => redact(text, secrets))]] : [],
    ),
  );
}

/** @param onProgress is called for each chunk of the reply. */
export async function relayServiceReply(
  request: VettedRequest,
  received: Dispatcher.ResponseData,
  response: ClientResponse,
  onProgress: () => void,
): Promise<TryResult> {
  const { route } = request;
  const { statusCode, headers, body } = received;
  const secrets = secretsOf(route.upstream);
  // Some servers compress what they were asked not to.
  const encoding = textIn(headers["content-encoding"]).toLowerCase().replace("identity", "");
  const decoder = DECODERS.get(encoding)?.();
  if (encoding && !decoder) {
    await body.dump();
    return {
      ...NOT_BILLED,
      failure: { kind: "permanent", message: `sent an unknown encoding${quoted(encoding)}` },
    };
  }
  const chunks = redactChunks(withSizeLimit(decoder ? pipeline(body, decoder, () => {}) : body), secrets);
  const failure = failureOf(route, received);
  if (failure) {
    const bytes = await buffer(chunks).catch(() => Buffer.alloc(0));
    return { ...NOT_BILLED, failure: failure(bytes.toString()), traced: traceable(bytes) };
  }
  // The headers wait for the first chunk, so that a reply that breaks off before it can be retried unseen.
  const started = (): ClientResponse =>
    response.headersSent ? response : response.writeHead(statusCode, replyHeaders(route, headers, secrets));
  const kept: Buffer[] = [];
  try {
    for await (const chunk of chunks) {
      kept.push(chunk);
      onProgress();
      started().write(chunk);
    }
  } catch (error) {
    return lostReply(request, connectionFailure(error));
  }
  started().end();
  return { ...NOT_BILLED, failure: null, traced: traceable(Buffer.concat(kept)) };
}
