import { type IncomingMessage, type Server, type ServerResponse, createServer } from "node:http";
import type { Duplex } from "node:stream";
import type { ModelCall, MeteredCall, Spend } from "@evalfarm/protocol";
import { type Json, LIMITS, formatBytes, messageOf } from "@evalfarm/util";
import { CallRecord, type Fault } from "./call-record.ts";
import { type CallRequest, type Refusal, vetRequest } from "./call-request.ts";
import { Exchange, type Means } from "./exchange.ts";
import { type Fingerprint, fingerprintOf, isRetryOf } from "./fingerprint.ts";
import type { Pricer } from "./prices.ts";
import { sendError } from "./replies.ts";
import { type Route, routeOf } from "./routes.ts";
import { type Upstream, sandboxVariables } from "./upstreams.ts";
import { type Wait, WaitClock } from "./wait-clock.ts";

/** These two keep one sandbox from using up the worker. */
const MAX_CONNECTIONS = 512;
const MAX_HELD_BYTES = 8 * LIMITS.requestBytes;
/** So that a client which retries for ever still meets its command's timeout. */
const MAX_REFUNDS = 3;

/** When a call was sent. */
interface SentCall {
  start: number;
  /** Its time, where that was given back to the command. */
  refund?: Wait;
}

export type Caller = MeteredCall["by"];

export interface SessionMeans extends Omit<Means, "price" | "clock"> {
  by: Caller;
  pricerFor(upstream: Upstream): Promise<Pricer>;
}

/** The gateway as one sandbox has it. It listens nowhere: the sandbox's own connections are the only way in. */
export class Session {
  /** For the sandbox's environment. */
  readonly variables: Record<string, string>;
  readonly #upstreams: readonly Upstream[];
  readonly #means: SessionMeans;
  readonly #server: Server;
  readonly #clock = new WaitClock();
  readonly #calling = new WaitClock();
  readonly #record = new CallRecord();
  readonly #connections = new Set<Duplex>();
  readonly #serving = new Set<Promise<void>>();
  readonly #open = new Map<Exchange, { sent: SentCall; fingerprint: () => Fingerprint }>();
  /** The faults that the sandbox's own retry of the request can still make up for. */
  #unmended: { sent: SentCall; request: Fingerprint; fault: Fault }[] = [];
  #refunds = 0;
  readonly #doom = new AbortController();
  #final: Fault | undefined;
  #heldBytes = 0;
  #isClosed = false;
  #isListening = true;

  constructor(upstreams: readonly Upstream[], means: SessionMeans) {
    this.variables = sandboxVariables(upstreams);
    this.#upstreams = upstreams;
    this.#means = means;
    this.#server = createServer({ keepAliveTimeout: 0, requireHostHeader: false }, (request, response) => {
      const serving = this.#serve(request, response)
        .catch((error: unknown) => sendError(response, 500, `evalfarm: ${messageOf(error)}.`))
        .finally(() => this.#serving.delete(serving));
      this.#serving.add(serving);
    });
    this.#server.on("connect", (request, socket) => {
      const message = this.#recordRefusal(
        request,
        { status: 403, reason: "it opens no tunnel to other hosts" },
        null,
      );
      socket.end(`HTTP/1.1 403 Forbidden\r\ncontent-length: ${Buffer.byteLength(message)}\r\n\r\n${message}`);
    });
  }

  /** Aborted once nothing that the sandbox does can count any more. */
  get doomed(): AbortSignal {
    return this.#doom.signal;
  }

  /** These three are final once `close` has resolved. */
  get fault(): Fault | undefined {
    return this.#final ?? this.#unmended[0]?.fault;
  }

  get calls(): readonly ModelCall[] {
    return this.#record.calls;
  }

  get totals(): Omit<Spend, "duration_ms"> {
    return this.#record.totals;
  }

  waitedMs(): number {
    return this.#clock.totalMs();
  }

  /** How long at least one call has been open, waits included. */
  callingMs(): number {
    return this.#calling.totalMs();
  }

  accept(connection: Duplex): void {
    connection.on("error", () => {});
    if (this.#isClosed || this.#connections.size >= MAX_CONNECTIONS) return void connection.destroy();
    this.#connections.add(connection);
    connection.once("close", () => this.#connections.delete(connection));
    this.#server.emit("connection", connection);
  }

  /** For a command whose outcome no late answer can change: `close` then waits for none. */
  stopListening(): void {
    this.#isListening = false;
    for (const exchange of this.#open.keys()) exchange.stopListening();
  }

  /**
   * Ends the sandbox's access. Resolves when each of its calls is settled.
   * @param wasKilled whether a cap ended the command, so that no client of its gave up by itself.
   */
  async close(wasKilled = false): Promise<void> {
    this.#isClosed = true;
    for (const connection of this.#connections) connection.destroy();
    await Promise.all(this.#serving);
    if (wasKilled) this.#unmended = this.#unmended.filter(({ fault }) => !fault.isOfHangUp);
  }

  async #serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const isWebSocket = request.headers.upgrade?.toLowerCase() === "websocket";
    if (isWebSocket && typeof routeOf("POST", request.url ?? "", this.#upstreams) === "object") {
      // Codex falls back to HTTP at once on this status alone. It is no failed call.
      return sendError(response, 426, "The evalfarm gateway carries no WebSocket. Send the call by POST.");
    }
    // Claude Code opens its connection with one. It asks for no content, so no answer is lost.
    if (request.method === "HEAD") return sendError(response, 403, "");
    const route = routeOf(request.method ?? "", request.url ?? "", this.#upstreams);
    const chunks: Buffer[] = [];
    let bytes = 0;
    try {
      let excess: Refusal | undefined;
      // Read to its end even past the limit, for a client that is still sending does not hear a refusal.
      for await (const chunk of request as AsyncIterable<Buffer>) {
        excess ??= this.#excessOf(bytes, chunk.length);
        if (excess) continue;
        chunks.push(chunk);
        bytes += chunk.length;
        this.#heldBytes += chunk.length;
      }
      const text = Buffer.concat(chunks.splice(0)).toString();
      const vetted =
        typeof route === "string"
          ? { status: 403, reason: route }
          : (excess ?? vetRequest(route, request.headers, text));
      if ("reason" in vetted) {
        sendError(response, vetted.status, this.#recordRefusal(request, vetted, text, route));
      } else await this.#forward(vetted, response);
    } finally {
      this.#heldBytes -= bytes;
    }
  }

  #excessOf(bytes: number, more: number): Refusal | undefined {
    if (bytes + more > LIMITS.requestBytes) {
      return { status: 413, reason: `it is over ${formatBytes(LIMITS.requestBytes)}` };
    }
    if (this.#heldBytes + more <= MAX_HELD_BYTES) return undefined;
    return {
      status: 413,
      reason: `the sandbox's open calls are over ${formatBytes(MAX_HELD_BYTES)} together`,
    };
  }

  async #forward(request: CallRequest, response: ServerResponse): Promise<void> {
    const price = await this.#means.pricerFor(request.route.upstream);
    const exchange = new Exchange(request, response, { ...this.#means, price, clock: this.#clock });
    let known: Fingerprint | undefined;
    const fingerprint = (): Fingerprint => (known ??= fingerprintOf(request));
    const span = this.#calling.begin();
    const sent: SentCall = { start: span.start };
    this.#replaceEarlierTries(fingerprint);
    this.#open.set(exchange, { sent, fingerprint });
    if (!this.#isListening) exchange.stopListening();
    const {
      call,
      response: reply,
      fault,
      wasAnswered,
    } = await exchange.run().finally(() => {
      span.end = performance.now();
      this.#open.delete(exchange);
    });
    this.#record.add({ by: this.#means.by, ...call }, request.body as Json, reply);
    // The model was only slow.
    if (wasAnswered && sent.refund) sent.refund.end = sent.refund.start;

    if (fault?.isMendable) {
      this.#unmended.push({ sent, request: fingerprint(), fault });
    } else if (fault) {
      if (this.#final?.outcome !== "halt") this.#final = fault;
      this.#doom.abort(new Error(fault.message));
      this.stopListening();
    } else {
      this.#record.count(call);
      if (call.error !== null) return;
      this.#unmended = this.#unmended.filter((earlier) => !isRetryOf(fingerprint(), earlier.request));
    }
  }

  /** Where the client retries a call that hung or broke off, the time that it lost does not count against it. */
  #replaceEarlierTries(retry: () => Fingerprint): void {
    const lost = this.#unmended.filter(({ request }) => isRetryOf(retry(), request)).map(({ sent }) => sent);
    for (const [exchange, { sent, fingerprint }] of this.#open) {
      if (!exchange.hasHungUp || !isRetryOf(retry(), fingerprint())) continue;
      // The retry shows whether the provider answers, and must not queue behind the call that it replaces.
      exchange.stopListening();
      if (exchange.isStalled) lost.push(sent);
    }
    for (const earlier of lost) {
      if (!earlier.refund && this.#refunds++ < MAX_REFUNDS) {
        earlier.refund = this.#clock.addSince(earlier.start);
      }
    }
  }

  #recordRefusal(
    { url = "" }: IncomingMessage,
    { status, reason }: Refusal,
    body: Json,
    route?: Route | string,
  ): string {
    const error = `The evalfarm gateway refused this request: ${reason}.`;
    const target =
      typeof route === "object"
        ? { upstream: route.upstream.name, path: route.path }
        : { upstream: "", path: url.slice(0, 200) };
    const unsent = {
      model: null,
      usage: null,
      cost_usd: 0,
      stop_reason: null,
      estimated: false,
      reasoned: false,
    };
    const untimed = { tries: 0, duration_ms: 0, waited_ms: 0 };
    this.#record.add(
      { by: this.#means.by, ...target, status, error, settings: "", ...unsent, ...untimed },
      body,
      null,
    );
    return error;
  }
}
