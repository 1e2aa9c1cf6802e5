import type { IncomingHttpHeaders } from "node:http";
import { PROVIDERS } from "@evalfarm/providers";
import { Agent, type Dispatcher, EnvHttpProxyAgent } from "undici";
import { serviceHeaders } from "./service-headers.ts";
import { pathUnder } from "./service-urls.ts";
import type { Upstream } from "./upstreams.ts";
import type { VettedRequest } from "./vetted-request.ts";

const MAX_REDIRECTS = 5;
/** A model may legitimately be silent for an hour, and a call is aborted anyway when its command ends. */
const NO_TIMEOUTS = { headersTimeout: 0, bodyTimeout: 0 };
/**
 * A sandbox's other headers are dropped: they could select an account, or another host behind a proxy.
 * Every provider's are forwarded, since a router may serve one provider's models through another's API.
 */
const FORWARDED_HEADERS = [...PROVIDERS.values()]
  .flatMap(({ forwardedHeaders = [] }) => forwardedHeaders)
  .concat("user-agent");

function modelHeaders(given: IncomingHttpHeaders, upstream: Upstream): IncomingHttpHeaders {
  return {
    ...upstream.provider.defaultHeaders,
    ...Object.fromEntries(FORWARDED_HEADERS.flatMap((name) => (given[name] ? [[name, given[name]]] : []))),
    "content-type": "application/json",
    "accept-encoding": "identity",
  };
}

function keyHeaders({ key, keyHeader }: Upstream): IncomingHttpHeaders {
  return key ? { [keyHeader]: keyHeader === "authorization" ? `Bearer ${key}` : key } : {};
}

/** Sends vetted requests to upstreams over pooled connections. */
export class UpstreamClient {
  readonly #direct = new Agent(NO_TIMEOUTS);
  #proxied: Dispatcher | undefined;

  async send(
    { route, headers: given, payload: body }: VettedRequest,
    signal: AbortSignal,
  ): Promise<Dispatcher.ResponseData> {
    const { upstream, method } = route;
    const common = route.isService ? serviceHeaders(given, upstream) : modelHeaders(given, upstream);
    for (let url = route.url, redirects = 0; ; redirects++) {
      // Credentials are never sent to another origin.
      const credentials = url.origin === route.url.origin && {
        ...upstream.headers,
        ...((await upstream.credentials?.headersFor({ method, url, body }, signal)) ?? keyHeaders(upstream)),
      };
      const headers = credentials ? { ...common, ...credentials } : common;
      const path = url.pathname + url.search;
      const request = { origin: url.origin, path, method, headers, body, signal };
      const reply = await this.#dispatcherFor(url).request(request);
      if ([401, 403].includes(reply.statusCode)) upstream.credentials?.reset();
      const { location } = reply.headers;
      const next = typeof location === "string" && URL.parse(location, url.href);
      if (!next) return reply;
      // It may be relative to an earlier redirect, of which the caller knows nothing.
      reply.headers["location"] = next.href;
      const isAllowed = route.isService ? pathUnder(upstream.url, next) !== null : upstream.follow_redirects;
      // Other redirect statuses turn a POST into a GET, which is not the call that was vetted.
      if (!isAllowed || ![307, 308].includes(reply.statusCode) || redirects === MAX_REDIRECTS) return reply;
      await reply.body.dump();
      url = next;
    }
  }

  async close(): Promise<void> {
    await Promise.all([this.#direct.destroy(), this.#proxied?.destroy()]);
  }

  /** Loopback addresses bypass HTTP_PROXY, where they would mean the proxy's own machine. */
  #dispatcherFor({ hostname }: URL): Dispatcher {
    if (/^(?:localhost|127\.[\d.]+|\[::1\])$/.test(hostname)) return this.#direct;
    return (this.#proxied ??= new EnvHttpProxyAgent(NO_TIMEOUTS));
  }
}
