import * as http from "node:http";
import * as https from "node:https";
import { type Readable, pipeline } from "node:stream";

/** How long a connection may take to open, and may then stay unused. */
const CONNECTION_MS = 10_000;
/** How long a response may be silent. */
const SILENCE_MS = 300_000;

export interface HttpRequest {
  method: string;
  path: string;
  headers: Record<string, string>;
  body: Readable | Uint8Array | string | undefined;
  signal: AbortSignal | undefined;
  /** How long to wait for the response to begin. */
  timeoutMs: number | undefined;
}

export class NoResponseError extends Error {}

/** Connections to one server. It is not undici's pool, whose parser takes a quarter of a CPU second to compile. */
export class HttpPool {
  readonly #scheme: typeof http | typeof https;
  readonly #agent: http.Agent;
  readonly #server: http.RequestOptions;
  #isDestroyed = false;

  constructor({ protocol, hostname, port }: URL, socketPath: string | undefined) {
    this.#scheme = protocol === "https:" ? https : http;
    this.#agent = new this.#scheme.Agent({ keepAlive: true, timeout: CONNECTION_MS });
    this.#server = { agent: this.#agent, host: hostname.replace(/^\[|\]$/g, ""), port, socketPath };
  }

  request({ body, timeoutMs = SILENCE_MS, ...options }: HttpRequest): Promise<http.IncomingMessage> {
    return new Promise((resolve, reject) => {
      if (this.#isDestroyed) throw new Error("the client is closed");
      const request = this.#scheme.request(Object.assign(options, this.#server));
      const giveUp = (): void => void request.destroy(new NoResponseError("no response in time"));
      request.setTimeout(timeoutMs, giveUp).on("error", reject);
      // The agent's timeout ends before a TLS handshake begins.
      if (this.#scheme === https && !request.reusedSocket) {
        const handshake = setTimeout(giveUp, CONNECTION_MS).unref();
        request.once("socket", (socket) => socket.once("secureConnect", () => clearTimeout(handshake)));
      }
      request.on("response", (response) => {
        request.off("timeout", giveUp);
        // An upload that was refused early would keep its socket and its file.
        response.once("end", () => request.writableEnded || request.destroy());
        // A complete or paused response is waiting for its reader.
        response.setTimeout(SILENCE_MS, () => response.complete || response.socket.isPaused() || giveUp());
        resolve(response);
      });
      if (typeof body === "object" && !(body instanceof Uint8Array)) {
        pipeline(body, request, (error) => error && reject(error));
      } else request.end(body);
    });
  }

  /** Fails the requests in flight, and all later ones. */
  destroy(): void {
    this.#isDestroyed = true;
    this.#agent.destroy();
  }
}
