import { type IncomingMessage, type Server, createServer } from "node:http";
import type { Duplex } from "node:stream";
import type { FetchRecord, MeteredCall, ModelCall } from "@evalfarm/protocol";
import { PROVIDER_DEFAULTS } from "@evalfarm/providers";
import { type Json, LIMITS, formatBytes, messageOf } from "@evalfarm/util";
import { Allowance } from "./allowance.ts";
import { NO_SPEND } from "./call-billing.ts";
import { CallRecord, traceable } from "./call-record.ts";
import { BufferedResponse, type ClientResponse } from "./client-response.ts";
import { answerMetadata } from "./clouds/google-metadata.ts";
import type { Fault } from "./failures.ts";
import { FaultTracker } from "./fault-tracker.ts";
import { byProtocol } from "./http2-bridge.ts";
import type { NetworkClient } from "./network/client.ts";
import { Fetcher } from "./network/fetcher.ts";
import type { AccessRequest } from "./network/policy.ts";
import { GATEWAY_ORIGIN } from "./network/registries.ts";
import type { Pricer } from "./pricing/prices.ts";
import { type CallContext, type CallResult, ProxiedCall } from "./proxied-call.ts";
import { sendError } from "./relay.ts";
import { type Rejection, type Route, routeOf, splitTarget } from "./routes.ts";
import { type Upstream, sandboxVariables } from "./upstreams.ts";
import { type VettedRequest, vetRequest } from "./vetted-request.ts";
import { WaitClock } from "./wait-clock.ts";

// These limits keep one sandbox from exhausting the worker.
const MAX_CONNECTIONS = 512;
const MAX_BUFFERED_BYTES = 8 * LIMITS.requestBytes;

/** What the trace says of a request that was never forwarded. */
const NOT_SENT = { settings: "", model: null, stop_reason: null, reasoned: false, ...NO_SPEND };
const NOT_TIMED = { tries: 0, duration_ms: 0, waited_ms: 0 };

type RequestHead = Pick<IncomingMessage, "method" | "url" | "headers">;

export interface SessionContext extends Omit<CallContext, "price" | "clock" | "claim"> {
  by: MeteredCall["by"];
  network: NetworkClient;
  pricerFor: (upstream: Upstream) => Promise<Pricer>;
}

/** One sandbox's HTTP server for model calls and fetches. It listens on no port, and serves only what `accept` and `send` are given. */
export class Session {
  /** Environment variables that point the sandbox's SDKs at the gateway. */
  readonly variables: Record<string, string>;
  /** Resolves when the calls pass a limit, so that the sandbox can be stopped. */
  readonly overLimit: Promise<void>;
  readonly #allowance: Allowance;
  readonly #upstreams: readonly Upstream[];
  readonly #context: SessionContext;
  readonly #waiting = new WaitClock();
  readonly #calling = new WaitClock();
  readonly #faults = new FaultTracker(this.#waiting);
  readonly #record = new CallRecord();
  readonly #fetcher: Fetcher;
  readonly #connections = new Set<Duplex | BufferedResponse>();
  readonly #serving = new Set<Promise<void>>();
  #server: Server | undefined;
  #bufferedBytes = 0;
  #isClosed = false;

  constructor(upstreams: readonly Upstream[], context: SessionContext) {
    this.variables = sandboxVariables(upstreams);
    this.#upstreams = upstreams;
    this.#context = context;
    this.#allowance = new Allowance(context.limits ?? {});
    this.overLimit = this.#allowance.exceeded;
    this.#fetcher = new Fetcher(context.network, this.#waiting);
  }

  /** Aborted when a fault has made the sandbox's result worthless, so that it can be stopped early. */
  get fatalFaultSignal(): AbortSignal {
    return this.#faults.signal;
  }

  /** `fault`, `excess`, `calls`, `fetches` and `totals` are final once `close` has resolved. */
  get fault(): Fault | undefined {
    return this.#faults.fault ?? this.#fetcher.fault;
  }

  /** Which limit the calls passed, if any. */
  get excess(): string | undefined {
    return this.#allowance.excess;
  }

  get calls(): readonly ModelCall[] {
    return this.#record.calls;
  }

  get fetches(): readonly FetchRecord[] {
    return this.#fetcher.records;
  }

  get hasUpstreams(): boolean {
    return this.#upstreams.length > 0;
  }

  get totals(): CallRecord["totals"] {
    return this.#record.totals;
  }

  /**
   * Replaces what the sandbox may fetch, and ends the tunnels and downloads that this no longer allows.
   * @returns the variables for the commands of this phase, to add to `variables`.
   * @throws UserError if the operator does not allow it. Nothing changes then.
   */
  allow(access: AccessRequest & { phase: string }): Record<string, string> {
    return this.#fetcher.allow(access);
  }

  /** Time on the limiter and on failed tries, which counts against neither the command's timeout nor its duration. */
  waitedMs(): number {
    return this.#waiting.totalMs();
  }

  /** Time with at least one call in flight, including waits. */
  callingMs(): number {
    return this.#calling.totalMs();
  }

  accept(connection: Duplex): void {
    connection.on("error", () => {});
    if (this.#isClosed || this.#connections.size >= MAX_CONNECTIONS) return void connection.destroy();
    this.#connections.add(connection);
    connection.once("close", () => this.#connections.delete(connection));
    const serve = (): void => void (this.#server ??= this.#createServer()).emit("connection", connection);
    if (!this.#upstreams.some(({ api }) => api === "bedrock")) return serve();
    byProtocol(connection, serve, (bridged) => this.accept(bridged));
  }

  /**
   * Makes one call from this process, and rejects if the session is closed meanwhile.
   * @param request has the upstream's name first in its `url`, and its headers in lower case.
   */
  send(request: RequestHead, body = ""): Promise<{ status: number; body: Buffer }> {
    return new Promise((resolve, reject) => {
      const response = new BufferedResponse().once("close", () => {
        this.#connections.delete(response);
        if (response.writableEnded) resolve({ status: response.statusCode, body: response.body });
        else reject(new Error("the call was cut off"));
      });
      if (this.#isClosed) return response.destroy();
      this.#connections.add(response);
      const serving = this.#serve(request, [Buffer.from(body)], response);
      this.#track(serving.catch((error: unknown) => this.#sendFailure(request, response, error)));
    });
  }

  /** Resolves when the calls made so far are in `calls`. */
  async settled(): Promise<void> {
    await Promise.all(this.#serving);
  }

  /** Makes `close` wait for no late replies. Use it when none could change the command's outcome. */
  skipHangDetection(): void {
    this.#faults.skipHangDetection();
  }

  /**
   * Ends the sandbox's access, and resolves when all its calls are settled.
   * @param wasKilled whether a resource limit killed the command, in which case its client did not give up by itself.
   */
  async close(wasKilled = false): Promise<void> {
    this.#isClosed = true;
    for (const connection of this.#connections) connection.destroy();
    await this.settled();
    if (wasKilled) this.#faults.ignoreHangUps();
  }

  #createServer(): Server {
    const server = createServer({ keepAliveTimeout: 0, requireHostHeader: false }, (request, response) => {
      // A client that ignores no_proxy asks the gateway for the gateway.
      if (request.url?.startsWith(`${GATEWAY_ORIGIN}/`)) {
        request.url = request.url.slice(GATEWAY_ORIGIN.length);
      }
      const isFetch = this.#fetcher.handles(request);
      if (!isFetch && request.headers["metadata-flavor"] && this.variables["GCE_METADATA_HOST"]) {
        return answerMetadata(request.url ?? "", response);
      }
      const serving = isFetch
        ? this.#fetcher.serve(request, response)
        : this.#serve(request, request, response);
      this.#track(serving.catch((error: unknown) => this.#sendFailure(request, response, error)));
    });
    server.on("connect", (request, socket, head) => {
      if (this.#fetcher.handles(request)) {
        socket.unshift(head);
        return this.#track(this.#fetcher.serve(request, socket));
      }
      const rejection = { status: 403, reason: "it opens no tunnel to other hosts" };
      const message = this.#recordRejection(request, rejection);
      socket.end(`HTTP/1.1 403 Forbidden\r\ncontent-length: ${Buffer.byteLength(message)}\r\n\r\n${message}`);
    });
    return server;
  }

  #track(serving: Promise<void>): void {
    const tracked = serving.finally(() => this.#serving.delete(tracked));
    this.#serving.add(tracked);
  }

  async #serve(
    request: RequestHead,
    body: AsyncIterable<Buffer> | Buffer[],
    response: ClientResponse,
  ): Promise<void> {
    const { method = "", url = "", headers } = request;
    const route = routeOf(method, url, this.#upstreams);
    // Codex falls back to HTTP at once only on a 426. It is not recorded as a failed call.
    const isWebSocket = headers.upgrade?.toLowerCase() === "websocket";
    if (isWebSocket && "endpoint" in routeOf("POST", url, this.#upstreams)) {
      const message = "The evalfarm gateway carries no WebSocket. Send the call by POST.";
      return this.#sendError(request, response, 426, message);
    }
    // Claude Code opens its connection with a HEAD request. That asks for no content, so it is not recorded either.
    if (method === "HEAD" && "reason" in route) return this.#sendError(request, response, 403, "");
    const chunks: Buffer[] = [];
    let bytes = 0;
    try {
      let tooLarge: Rejection | undefined;
      // Read to the end even past the limit, because a client that is still sending does not read the rejection.
      for await (const chunk of body) {
        tooLarge ??= this.#checkSize(bytes, chunk.length);
        if (tooLarge) continue;
        chunks.push(chunk);
        bytes += chunk.length;
        this.#bufferedBytes += chunk.length;
      }
      const sent = Buffer.concat(chunks.splice(0));
      const vetted = "reason" in route ? route : (tooLarge ?? vetRequest(route, headers, sent));
      const rejection = "reason" in vetted ? vetted : await this.#forward(vetted, response);
      if (!rejection) return;
      const message = this.#recordRejection(request, rejection, sent.toString(), route);
      this.#sendError(request, response, rejection.status, message);
    } finally {
      this.#bufferedBytes -= bytes;
    }
  }

  #checkSize(bytes: number, more: number): Rejection | undefined {
    if (bytes + more > LIMITS.requestBytes) {
      return { status: 413, reason: `it is over ${formatBytes(LIMITS.requestBytes)}` };
    }
    const reason = `the sandbox's open calls are over ${formatBytes(MAX_BUFFERED_BYTES)} together`;
    return this.#bufferedBytes + more > MAX_BUFFERED_BYTES ? { status: 413, reason } : undefined;
  }

  async #forward(request: VettedRequest, response: ClientResponse): Promise<Rejection | null> {
    const { upstream, endpoint, isService } = request.route;
    const price = await this.#context.pricerFor(upstream);
    const claim = endpoint.isFree || isService ? undefined : await this.#allowance.admit();
    if (claim === null) return { status: 403, reason: `the attempt ${this.excess}` };
    const proxied = new ProxiedCall(request, response, {
      price,
      claim,
      clock: this.#waiting,
      ...this.#context,
    });
    const span = this.#calling.begin();
    let result: CallResult | undefined;
    try {
      result = await this.#faults.run(proxied, request);
    } finally {
      span.end = performance.now();
      claim?.end(result?.fault === null && result.call.tries > 0);
    }
    const body = (request.body as Json) ?? (request.payload ? traceable(Buffer.from(request.payload)) : null);
    this.#record.trace({ by: this.#context.by, ...result.call }, body, result.response);
    if (!result.fault) this.#record.addToTotals(result.call);
    return null;
  }

  #sendFailure(request: RequestHead, response: ClientResponse, error: unknown): void {
    this.#sendError(request, response, 500, `evalfarm: ${messageOf(error)}.`);
  }

  #sendError({ url = "" }: RequestHead, response: ClientResponse, status: number, message: string): void {
    const [name] = splitTarget(url);
    const provider = this.#upstreams.find((upstream) => upstream.name === name)?.provider;
    sendError(response, provider ?? PROVIDER_DEFAULTS, status, message);
  }

  /** @returns the message for the client. */
  #recordRejection(
    { url = "" }: RequestHead,
    { status, reason }: Rejection,
    body: Json = null,
    route?: Route | Rejection,
  ): string {
    const error = `The evalfarm gateway refused this request: ${reason}.`;
    const [upstream, path] =
      route && "path" in route ? [route.upstream.name, route.path] : ["", url.slice(0, 200)];
    const call = { by: this.#context.by, upstream, path, status, error, ...NOT_SENT, ...NOT_TIMED };
    this.#record.trace(call, body, null);
    return error;
  }
}
