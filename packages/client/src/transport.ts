import type { IncomingMessage } from "node:http";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { ApiRefusal, FarmUnreachableError, apiErrorSchema } from "@evalfarm/protocol";
import { UserError, codeOf, messageOf, parseJson } from "@evalfarm/util";
import pRetry, { type RetryContext } from "p-retry";
import type * as z from "zod";
import { HttpPool, NoResponseError } from "./http-pool.ts";

export interface FarmAddress {
  /** An `http://` or `https://` URL, those of several coordinators with commas between, or the path of a socket. */
  address: string;
  token: string;
  /** How long to retry when a coordinator that has answered before is down. */
  retryForMs: number;
}

type Method = "GET" | "PUT" | "POST" | "DELETE";

interface RequestOptions {
  json?: unknown;
  /** Called again for each try. */
  content?: () => Readable | Uint8Array;
  headers?: Record<string, string> | undefined;
  signal?: AbortSignal;
  /** For a request that must not be retried after a failure: the timeout of its one try. */
  singleTryMs?: number;
  /** For a request that is retried: how long a try may wait for its response. */
  timeoutMs?: number;
}

/** A proxy's statuses for a coordinator that is down, and the coordinator's own for a full disk. */
const TRANSIENT_STATUSES: ReadonlySet<number> = new Set([502, 503, 504, 507]);
/** How long to retry a request that is rate-limited. */
const RATE_LIMIT_RETRY_MS = 60_000;

/** No redirect is followed, since the token must go nowhere else. */
export class RedirectError extends UserError {
  readonly location: string;

  constructor(message: string, location: string) {
    super(message);
    this.location = location;
  }
}

function urlOf(address: string): URL {
  const url = URL.parse(address.startsWith("/") ? "http://localhost" : address);
  if (url && ["http:", "https:"].includes(url.protocol)) return url;
  throw new UserError(`"${address}" is not a farm's address. Give a URL such as http://localhost:7400.`);
}

/** Sends requests to a coordinator, and retries transient failures with backoff, at the next one if there are several. */
export class Transport {
  readonly #farm: FarmAddress;
  readonly #urls: URL[];
  #current = 0;
  #pool: HttpPool;
  #hasAnswered = false;
  #isClosed = false;

  constructor(farm: FarmAddress) {
    this.#farm = farm;
    this.#urls = (farm.address.startsWith("/") ? [farm.address] : farm.address.split(",")).map(urlOf);
    this.#pool = this.#newPool();
  }

  async json<Reply>(
    method: Method,
    path: string,
    schema: z.ZodType<Reply>,
    options?: RequestOptions,
  ): Promise<Reply> {
    return schema.parse(JSON.parse(await this.#request(method, path, text, options)));
  }

  /** Discards the response's body. */
  async send(method: Method, path: string, options?: RequestOptions): Promise<void> {
    await this.#request(method, path, text, options);
  }

  stream(method: Method, path: string, options?: RequestOptions): Promise<Readable> {
    return this.#request(method, path, async (body) => body, options);
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.#pool.destroy();
  }

  #request<Reply>(
    method: Method,
    path: string,
    read: (body: Readable) => Promise<Reply>,
    options: RequestOptions = {},
  ): Promise<Reply> {
    const start = Date.now();
    const outageRetryMs = this.#hasAnswered && !options.singleTryMs ? this.#farm.retryForMs : 0;
    const shouldRetry = ({ error, attemptNumber }: RetryContext): boolean => {
      if (this.#isClosed) return false;
      const status = error instanceof ApiRefusal ? error.status : 0;
      if (status === 429) return Date.now() - start < RATE_LIMIT_RETRY_MS;
      if (!(error instanceof FarmUnreachableError) && !TRANSIENT_STATUSES.has(status)) return false;
      // A coordinator's own 503 shows that the address is right, though this may be the first request.
      if (status === 503 && !options.singleTryMs) return Date.now() - start < this.#farm.retryForMs;
      return attemptNumber < this.#urls.length || Date.now() - start < outageRetryMs;
    };
    return pRetry(
      async () => {
        const outcome = await this.#requestOnce(method, path, options, async (response) => {
          const { statusCode = 0, headers } = response;
          return statusCode < 300
            ? { reply: await read(response) }
            : this.#errorFor(statusCode, await text(response), headers.location);
        });
        this.#hasAnswered = true;
        if (outcome instanceof Error) throw outcome;
        return outcome.reply;
      },
      {
        retries: Infinity,
        minTimeout: 100,
        maxTimeout: 2000,
        onFailedAttempt: () => options.signal?.throwIfAborted(),
        shouldRetry,
      },
    );
  }

  async #requestOnce<Outcome>(
    method: Method,
    path: string,
    { json, content, headers, signal, singleTryMs, timeoutMs }: RequestOptions,
    read: (response: IncomingMessage) => Promise<Outcome>,
  ): Promise<Outcome> {
    const { address, token } = this.#farm;
    const [{ pathname }, pool] = [this.#urls[this.#current] as URL, this.#pool];
    const type = content ? "application/octet-stream" : json !== undefined && "application/json";
    try {
      const response = await pool.request({
        method,
        path: `${pathname.replace(/\/$/, "")}/v1${path}`,
        headers: { authorization: `Bearer ${token}`, ...(type && { "content-type": type }), ...headers },
        body: content ? content() : JSON.stringify(json),
        signal,
        timeoutMs: singleTryMs ?? timeoutMs,
      });
      const outcome = await read(response);
      if (singleTryMs && response.statusCode === 503) this.#failOver(pool);
      return outcome;
    } catch (error) {
      const isSilent = error instanceof NoResponseError;
      if (!signal?.aborted && (isSilent || this.#urls.length > 1)) this.#failOver(pool);
      const cause = messageOf(error) || String(codeOf(error));
      const isTls = /SSL|TLS|certificate/i.test(cause) && codeOf(error) !== "ECONNRESET";
      throw new (isTls ? UserError : FarmUnreachableError)(
        `Cannot reach the farm at ${address} (${cause}). ${isTls ? "Check that it serves https://, with a certificate that NODE_EXTRA_CA_CERTS covers." : "Check that its coordinator is running."}`,
      );
    }
  }

  /** Also ends the other requests to that coordinator, which would wait for as long as it is paused. They are retried. */
  #failOver(failed: HttpPool): void {
    if (this.#pool !== failed || this.#isClosed) return;
    this.#current = (this.#current + 1) % this.#urls.length;
    this.#pool = this.#newPool();
    failed.destroy();
  }

  #newPool(): HttpPool {
    const { address } = this.#farm;
    return new HttpPool(this.#urls[this.#current] as URL, address.startsWith("/") ? address : undefined);
  }

  #errorFor(status: number, body: string, location: unknown): UserError {
    const { address } = this.#farm;
    const refusal = apiErrorSchema.safeParse(parseJson(body)).data;
    if (refusal) {
      return new ApiRefusal(status, `${status < 500 ? "" : "The coordinator failed: "}${refusal.message}`);
    }
    if (status === 413) {
      const message = `A proxy in front of ${address} refused the request as too large. Raise its body size limit.`;
      return new ApiRefusal(status, message);
    }
    const message = `${address} answered ${status}, and does not seem to be a farm. Check the address.`;
    if (status === 429) return new ApiRefusal(status, message);
    if (status === 307) return new RedirectError(message, String(location));
    return TRANSIENT_STATUSES.has(status) ? new FarmUnreachableError(message) : new UserError(message);
  }
}
