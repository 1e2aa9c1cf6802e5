import type { ServerResponse } from "node:http";
import { pipeline } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { createGunzip } from "node:zlib";
import { textIn } from "@evalfarm/providers";
import type { Dispatcher } from "undici";
import { type Fault, type UpstreamFailure, connectionFailure, retryAfterIn } from "../failures.ts";
import type { TimeSpan, WaitClock } from "../wait-clock.ts";
import { FetchRefusal } from "./addresses.ts";
import type { NetworkClient } from "./client.ts";
import { type Exchange, headersWhere, sendChunk, sendText } from "./exchange.ts";
import { withLinksRewritten } from "./index-links.ts";
import { type RegistryTarget, isRegistryHost, linkFor } from "./registry-urls.ts";

const MAX_REDIRECTS = 5;
const BACKOFF = { firstMs: 500, maxMs: 30_000 };
const TIMEOUTS = { headersTimeout: 60_000, bodyTimeout: 60_000 };
/** If the sandbox gives up after this long a silence, the registry is to blame. pip's own timeout is 15 s. */
const STALL_MS = 10_000;

/** The sandbox's other headers are dropped: they could select an account, or override the method. */
const REQUEST_HEADER = /^(?:accept|user-agent|range|if-range|if-none-match|if-modified-since)$/;
const FILE_HEADER = /^(?:content-(?:type|length|range|encoding)|accept-ranges|etag|last-modified)$/;

type Reply = Dispatcher.ResponseData & { url: URL };

/** One read from a registry, with its retries. */
export class RegistryFetch {
  readonly #client: NetworkClient;
  readonly #clock: WaitClock;
  readonly #target: RegistryTarget;
  readonly #exchange: Exchange;
  /** Since when the registry has owed us bytes. Null while it is the sandbox that is slow. */
  #silentSince: number | null = null;
  /** The latest failure, until a try succeeds. */
  #failure: UpstreamFailure | undefined;

  constructor(client: NetworkClient, clock: WaitClock, target: RegistryTarget, exchange: Exchange) {
    this.#client = client;
    this.#clock = clock;
    this.#target = target;
    this.#exchange = exchange;
  }

  /** @returns the fault, if the registry failed. Rejects if the sandbox hung up for reasons of its own. */
  async run(response: ServerResponse): Promise<Fault | undefined> {
    try {
      const reply = await this.#sendWithRetries();
      if (reply) await this.#relay(reply, response);
    } catch (error) {
      const isStalled = performance.now() - (this.#silentSince ?? Infinity) >= STALL_MS;
      if (!this.#exchange.signal.aborted) this.#failure = connectionFailure(error);
      else if (isStalled) this.#failure = { kind: "transient", message: "stopped answering" };
      else if (!this.#failure) throw error;
    }
    if (!this.#failure) return undefined;
    const { registry, url } = this.#target;
    const message = `the ${registry.name} registry (${url.host}) ${this.#failure.message}`;
    return { message, outcome: this.#failure.kind === "transient" ? "retry" : "error" };
  }

  /** Not p-retry, which retries only what throws: a failure here is a value, which the caller reports. */
  async #sendWithRetries(): Promise<Reply | undefined> {
    const { signal } = this.#exchange;
    let lost: TimeSpan | undefined;
    try {
      for (let tries = 1; ; tries++) {
        const startedAt = (this.#silentSince = performance.now());
        const result = await this.#send().catch((error: unknown): UpstreamFailure => {
          signal.throwIfAborted();
          if (!(error instanceof FetchRefusal)) return connectionFailure(error);
          return { kind: "permanent", message: `cannot be used: ${error.message}` };
        });
        if ("body" in result) {
          if (lost) lost.end = startedAt;
          this.#failure = undefined;
          return result;
        }
        this.#failure = result;
        lost ??= this.#clock.addSince(startedAt);
        lost.end = null;
        if (result.kind !== "transient" || tries > this.#target.registry.retries) return undefined;
        const backoffMs = Math.max(BACKOFF.firstMs * 2 ** (tries - 1), result.retryAfterMs ?? 0);
        await sleep(Math.min(BACKOFF.maxMs, backoffMs), undefined, { signal });
      }
    } finally {
      if (lost) lost.end ??= performance.now();
    }
  }

  /** Follows redirects itself, since the sandbox could not reach where they lead. */
  async #send(): Promise<Reply | UpstreamFailure> {
    const { request, record, signal } = this.#exchange;
    const { registry, mayBeIndex } = this.#target;
    const takesGzip = mayBeIndex && textIn(request.headers["accept-encoding"]).includes("gzip");
    const common = {
      "accept-encoding": takesGzip ? "gzip" : "identity",
      ...headersWhere(request.headers, (name) => REQUEST_HEADER.test(name)),
    };
    for (let { url } = this.#target, redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      const isOwn = url.origin === registry.url.origin;
      const dispatcher =
        isOwn || isRegistryHost(registry, url) ? this.#client.viaProxy(url) : this.#client.direct;
      const reply = await dispatcher.request({
        origin: url.origin,
        path: url.pathname + url.search,
        method: record.method,
        headers: { authorization: isOwn ? registry.authorization : undefined, ...common },
        signal,
        ...TIMEOUTS,
      });
      const { statusCode: status, headers, body } = reply;
      body.on("error", () => {});
      if (status < 300 || status === 304) return { url, ...reply };
      await body.dump();
      if (status >= 500 || status === 408 || status === 429) {
        return { kind: "transient", message: `answered ${status}`, retryAfterMs: retryAfterIn(headers) };
      }
      if (status === 401 && isOwn && registry.isMirror) {
        return { kind: "permanent", message: `answered 401. Check key_env in [registries.${registry.name}]` };
      }
      if (status >= 400) return { url, ...reply };
      const next = URL.parse(textIn(headers["location"]), url.href);
      if (!next || !/^https?:$/.test(next.protocol)) break;
      url = next;
    }
    return { kind: "permanent", message: "redirects in a loop, or to no HTTP URL" };
  }

  async #relay({ statusCode, headers, body, url }: Reply, response: ServerResponse): Promise<void> {
    const { registry, mayBeIndex } = this.#target;
    const { record } = this.#exchange;
    record.status = statusCode;
    // The registry's own text is left out, because it may quote the credentials.
    if (statusCode >= 400) return sendText(response, statusCode, `The registry answered ${statusCode}`);
    const type = textIn(headers["content-type"]);
    const format =
      mayBeIndex && statusCode === 200 && (/json/.test(type) ? "json" : /html/.test(type) && "html");
    let chunks: AsyncIterable<Buffer> = body;
    if (format && record.method === "GET") {
      if (headers["content-encoding"] === "gzip") chunks = pipeline(body, createGunzip(), () => {});
      chunks = withLinksRewritten(chunks, format, url, (link) => linkFor(registry, link));
    }
    // A rewritten index has another length, and must not be cached past its signatures.
    const sent = format ? { "content-type": type } : headersWhere(headers, (name) => FILE_HEADER.test(name));
    response.writeHead(statusCode, sent);
    for await (const chunk of chunks) {
      this.#silentSince = null;
      await sendChunk(response, chunk, this.#exchange);
      this.#silentSince = performance.now();
    }
    response.end();
  }
}
