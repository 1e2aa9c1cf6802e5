import type { IncomingHttpHeaders } from "node:http";
import { Agent, type Dispatcher, EnvHttpProxyAgent } from "undici";
import { textIn } from "./dialects/dialect.ts";
import type { Route } from "./routes.ts";

const MAX_REDIRECTS = 5;

/** No other header of a sandbox's goes out: one could choose an account, or another host behind a proxy. */
const PASSED_HEADERS = ["anthropic-version", "anthropic-beta", "openai-beta", "user-agent"];

/** The worker's connections to its upstreams. */
export class ProviderClient {
  /** None: a model may rightly work in silence for an hour, and a call lasts only as long as its command. */
  readonly #timeouts = { headersTimeout: 0, bodyTimeout: 0 };
  readonly #direct = new Agent(this.#timeouts);
  #proxied: Dispatcher | undefined;

  async send(
    { upstream, method, url: first }: Route,
    given: IncomingHttpHeaders,
    body: string | null,
    signal: AbortSignal,
  ): Promise<Dispatcher.ResponseData> {
    const common = {
      ...(upstream.api === "anthropic" && { "anthropic-version": "2023-06-01" }),
      ...Object.fromEntries(PASSED_HEADERS.flatMap((name) => (given[name] ? [[name, given[name]]] : []))),
      "content-type": "application/json",
      "accept-encoding": "identity",
    };
    for (let url = first, redirects = 0; ; redirects++) {
      const reply = await this.#dispatcherFor(url).request({
        origin: url.origin,
        path: url.pathname + url.search,
        method,
        // The key stays with the origin that it was given for.
        headers: url.origin === first.origin ? { ...common, ...upstream.headers } : common,
        body,
        signal,
      });
      // The other redirects turn a POST into a GET, which is no model call.
      const isFollowed =
        upstream.follow_redirects && [307, 308].includes(reply.statusCode) && redirects < MAX_REDIRECTS;
      const next = isFollowed && URL.parse(textIn(reply.headers["location"]), url.href);
      if (!next) return reply;
      await reply.body.dump();
      url = next;
    }
  }

  async close(): Promise<void> {
    await Promise.all([this.#direct.destroy(), this.#proxied?.destroy()]);
  }

  /** A proxy's loopback is not ours. */
  #dispatcherFor({ hostname }: URL): Dispatcher {
    if (/^(?:localhost|127\.[\d.]+|\[::1\])$/.test(hostname)) return this.#direct;
    return (this.#proxied ??= new EnvHttpProxyAgent(this.#timeouts));
  }
}
