import type { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { ApiRefusal, FarmUnreachableError, apiErrorSchema } from "@evalfarm/protocol";
import { UserError, codeOf, messageOf, parseJson } from "@evalfarm/util";
import { type Dispatcher, Pool } from "undici";
import type * as z from "zod";

export interface FarmAddress {
  /** An `http://` or `https://` URL, or the path of a socket. */
  address: string;
  token: string;
  /** How long to wait for a coordinator that has answered before and is now away. */
  patienceMs: number;
}

export interface Call {
  method: "GET" | "PUT" | "POST" | "DELETE";
  path: string;
  json?: unknown;
  /** Called again for each try. */
  content?: () => Readable | Uint8Array;
  signal?: AbortSignal;
  /** For a call that must not be repeated as it is: how long to wait for its one answer. */
  onlyTryMs?: number;
}

/** A proxy's words for a coordinator that is away, and its own for a full disk. */
const PASSING_FAILURES: ReadonlySet<number> = new Set([502, 503, 504, 507]);
const TOO_LARGE = 413;
const TOO_MANY_REQUESTS = 429;
const LONGEST_THROTTLE_MS = 60_000;

/** Repeats a call until the coordinator answers it, within its patience. */
export class Transport {
  readonly #farm: FarmAddress;
  readonly #pool: Pool;
  readonly #prefix: string;
  #hasAnswered = false;

  constructor(farm: FarmAddress) {
    const onSocket = farm.address.startsWith("/");
    const url = URL.parse(onSocket ? "http://localhost" : farm.address);
    if (!url || !["http:", "https:"].includes(url.protocol)) {
      throw new UserError(
        `"${farm.address}" is not a farm's address. Give a URL such as http://localhost:7400.`,
      );
    }
    this.#farm = farm;
    this.#prefix = url.pathname.replace(/\/$/, "");
    this.#pool = new Pool(url.origin, { socketPath: onSocket ? farm.address : undefined });
  }

  send(call: Call): Promise<Readable> {
    return this.#answer(call);
  }

  async ask<Reply>(call: Call, schema: z.ZodType<Reply>): Promise<Reply> {
    return schema.parse(await (await this.#answer(call)).json());
  }

  async tell(call: Call): Promise<void> {
    await (await this.#answer(call)).dump();
  }

  close(): Promise<void> {
    return this.#pool.destroy();
  }

  async #answer(call: Call): Promise<Dispatcher.ResponseData["body"]> {
    const { statusCode, body } = await this.#patiently(call);
    this.#hasAnswered = true;
    if (statusCode < 300) return body;
    const refusal = apiErrorSchema.safeParse(parseJson(await body.text()));
    if (!refusal.success && statusCode === TOO_LARGE) {
      throw new ApiRefusal(
        statusCode,
        `A proxy in front of ${this.#farm.address} refused the request as too large. Have its limit on bodies raised.`,
      );
    }
    if (!refusal.success) {
      throw new (PASSING_FAILURES.has(statusCode) ? FarmUnreachableError : UserError)(
        `${this.#farm.address} answered ${statusCode}, and not as a farm does. Check the address.`,
      );
    }
    throw new ApiRefusal(
      statusCode,
      statusCode < 500 ? refusal.data.message : `The coordinator failed: ${refusal.data.message}`,
    );
  }

  async #patiently(call: Call): Promise<Dispatcher.ResponseData> {
    const since = Date.now();
    const deadline = since + (this.#hasAnswered && !call.onlyTryMs ? this.#farm.patienceMs : 0);
    for (let pauseMs = 100; ; pauseMs = Math.min(2 * pauseMs, 2000)) {
      const mayRetry = (): boolean => Date.now() < deadline && !this.#pool.destroyed;
      try {
        const response = await this.#once(call);
        const isThrottled =
          response.statusCode === TOO_MANY_REQUESTS && Date.now() < since + LONGEST_THROTTLE_MS;
        if (!isThrottled && !(PASSING_FAILURES.has(response.statusCode) && mayRetry())) return response;
        await response.body.dump();
      } catch (error) {
        call.signal?.throwIfAborted();
        const cause = messageOf(error) || String(codeOf(error));
        if (!mayRetry()) {
          const isTls = /SSL|TLS|certificate/i.test(cause);
          throw new (isTls ? UserError : FarmUnreachableError)(
            `Cannot reach the farm at ${this.#farm.address} (${cause}). ${isTls ? "Check that it serves https://, with a certificate that NODE_EXTRA_CA_CERTS covers." : "Check that its coordinator is running."}`,
          );
        }
      }
      await sleep(pauseMs);
    }
  }

  #once({ method, path, json, content, signal, onlyTryMs }: Call): Promise<Dispatcher.ResponseData> {
    const type = content ? "application/octet-stream" : json === undefined ? undefined : "application/json";
    return this.#pool.request({
      method,
      path: `${this.#prefix}/v1${path}`,
      headers: { authorization: `Bearer ${this.#farm.token}`, "content-type": type },
      body: content ? content() : JSON.stringify(json),
      signal,
      headersTimeout: onlyTryMs,
    });
  }
}
