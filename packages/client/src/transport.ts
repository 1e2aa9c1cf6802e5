import type { Readable } from "node:stream";
import { ApiRefusal, FarmUnreachableError, apiErrorSchema } from "@evalfarm/protocol";
import { UserError, codeOf, messageOf, parseJson } from "@evalfarm/util";
import pRetry from "p-retry";
import type { Dispatcher, Pool } from "undici";
import type * as z from "zod";

export interface FarmAddress {
  /** An `http://` or `https://` URL, or the path of a socket. */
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
  signal?: AbortSignal;
  /** For a request that must not be retried after a failure: the timeout of its one try. */
  singleTryMs?: number;
}

/** A proxy's statuses for a coordinator that is down, and the coordinator's own for a full disk. */
const TRANSIENT_STATUSES: ReadonlySet<number> = new Set([502, 503, 504, 507]);
/** How long to retry a request that is rate-limited. */
const RATE_LIMIT_RETRY_MS = 60_000;

/** Sends requests to the coordinator, and retries transient failures with backoff. */
export class Transport {
  readonly #farm: FarmAddress;
  readonly #openPool: () => Promise<Pool>;
  #pool: Promise<Pool> | undefined;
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
    const socketPath = onSocket ? farm.address : undefined;
    this.#openPool = () => import("./pool.ts").then(({ Pool }) => new Pool(url.origin, { socketPath }));
  }

  async json<Reply>(
    method: Method,
    path: string,
    schema: z.ZodType<Reply>,
    options?: RequestOptions,
  ): Promise<Reply> {
    return schema.parse(await (await this.#body(method, path, options)).json());
  }

  /** Discards the response's body. */
  async send(method: Method, path: string, options?: RequestOptions): Promise<void> {
    await (await this.#body(method, path, options)).dump();
  }

  /** Typed as a plain stream, since the library's published types must not need undici's. */
  stream(method: Method, path: string): Promise<Readable> {
    return this.#body(method, path);
  }

  async #body(
    method: Method,
    path: string,
    options: RequestOptions = {},
  ): Promise<Dispatcher.ResponseData["body"]> {
    const start = Date.now();
    const outageRetryMs = this.#hasAnswered && !options.singleTryMs ? this.#farm.retryForMs : 0;
    let retryForMs = 0;
    const pool = await (this.#pool ??= this.#openPool());
    return pRetry(
      async () => {
        retryForMs = outageRetryMs;
        const { statusCode, body } = await this.#requestOnce(pool, method, path, options);
        this.#hasAnswered = true;
        if (statusCode < 300) return body;
        if (!TRANSIENT_STATUSES.has(statusCode)) retryForMs = statusCode === 429 ? RATE_LIMIT_RETRY_MS : 0;
        throw this.#errorFor(statusCode, await body.text());
      },
      {
        retries: Infinity,
        minTimeout: 100,
        maxTimeout: 2000,
        onFailedAttempt: () => options.signal?.throwIfAborted(),
        shouldRetry: () => retryForMs > Math.max(0, Date.now() - start) && !pool.destroyed,
      },
    );
  }

  async close(): Promise<void> {
    await (await this.#pool)?.destroy();
  }

  async #requestOnce(
    pool: Pool,
    method: Method,
    path: string,
    options: RequestOptions,
  ): Promise<Dispatcher.ResponseData> {
    const { json, content, signal, singleTryMs } = options;
    const type = content ? "application/octet-stream" : json === undefined ? undefined : "application/json";
    try {
      return await pool.request({
        method,
        path: `${this.#prefix}/v1${path}`,
        headers: { authorization: `Bearer ${this.#farm.token}`, "content-type": type },
        body: content ? content() : JSON.stringify(json),
        signal,
        headersTimeout: singleTryMs,
      });
    } catch (error) {
      const cause = messageOf(error) || String(codeOf(error));
      const isTls = /SSL|TLS|certificate/i.test(cause);
      throw new (isTls ? UserError : FarmUnreachableError)(
        `Cannot reach the farm at ${this.#farm.address} (${cause}). ${isTls ? "Check that it serves https://, with a certificate that NODE_EXTRA_CA_CERTS covers." : "Check that its coordinator is running."}`,
      );
    }
  }

  #errorFor(status: number, body: string): UserError {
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
    return TRANSIENT_STATUSES.has(status) ? new FarmUnreachableError(message) : new UserError(message);
  }
}
