import { createHash } from "node:crypto";
import { Readable } from "node:stream";
import { defaultProvider } from "@aws-sdk/credential-provider-node";
import { UserError, codeOf, messageOf, sum } from "@evalfarm/util";
import { Hash } from "@smithy/core/serde";
import { SignatureV4 } from "@smithy/signature-v4";
import pRetry from "p-retry";
import type { Logger } from "pino";
import { type Dispatcher, Pool } from "undici";

/** A request is tried again after this long with no byte sent or received. */
const SILENCE_MS = 30_000;
const WARNING_INTERVAL_MS = 30_000;
const PRESIGNED_SECONDS = 900;

/**
 * `transient`: the server asks for another try. `outage`: it does not answer. `refusal`: the operator must mend the key or
 * the bucket. `mistake`: the same request can never succeed.
 */
type FailureKind = "transient" | "outage" | "refusal" | "mistake";

export interface S3Options {
  /** The failures to wait out for as long as they last, besides transient ones. */
  waitsOut: readonly ("outage" | "refusal")[];
  logger: Pick<Logger, "warn">;
}

export interface S3Request {
  method: "GET" | "HEAD" | "PUT" | "POST" | "DELETE";
  /** Starts with a slash, and needs no escaping. */
  path: string;
  query?: Record<string, string>;
  headers?: Record<string, string>;
  body?: readonly Uint8Array[];
  /** Ends the retries, and not a try. */
  signal?: AbortSignal | undefined;
}

export class S3Error extends UserError {
  readonly kind: FailureKind;
  /** S3's name for the error, such as `NoSuchKey`. */
  readonly code: string | undefined;

  constructor(message: string, kind: FailureKind, code?: string) {
    super(message);
    this.kind = kind;
    this.code = code;
  }
}

export function xmlField(xml: string, name: string): string | undefined {
  return new RegExp(`<${name}>([^<]*)</${name}>`).exec(xml)?.[1];
}

function kindOf(status: number, code = ""): FailureKind {
  if (status >= 500 || [408, 409, 429].includes(status) || code === "RequestTimeout") return "transient";
  return [301, 401, 403].includes(status) || /^NoSuchBucket|Token|^Authorization/.test(code)
    ? "refusal"
    : "mistake";
}

/** The address of a bucket. Only AWS is asked by host name, and its certificate covers no name with a dot. */
export function bucketUrl(bucket: string, region: string, env: NodeJS.ProcessEnv): URL {
  const endpoint = env.AWS_ENDPOINT_URL_S3 || env.AWS_ENDPOINT_URL;
  const aws = `s3.${region}.amazonaws.com${region.startsWith("cn-") ? ".cn" : ""}`;
  const atAws = bucket.includes(".") ? `https://${aws}/${bucket}` : `https://${bucket}.${aws}`;
  const url = URL.parse(endpoint ? `${endpoint.replace(/\/$/, "")}/${bucket}` : atAws);
  if (url && /^https?:$/.test(url.protocol)) return url;
  throw new UserError(
    endpoint ? "AWS_ENDPOINT_URL must start with http:// or https://." : `"${region}" is not an AWS region.`,
  );
}

/**
 * Signs requests to one bucket with the AWS credential chain, sends them, and retries. Not @aws-sdk/client-s3, whose
 * retries do not cover a download that breaks halfway.
 */
export class S3Client {
  readonly #name: string;
  readonly #url: URL;
  readonly #options: S3Options;
  readonly #signer: SignatureV4;
  readonly #pool: Pool;
  #warnedAt = -Infinity;

  constructor(bucket: string, region: string, options: S3Options) {
    this.#url = bucketUrl(bucket, region, process.env);
    this.#name = `The S3 bucket ${bucket} at ${this.#url.origin}`;
    this.#options = options;
    const chain = defaultProvider({ parentClientConfig: { region } });
    const credentials = (): ReturnType<typeof chain> =>
      chain().catch((error: unknown) => {
        const fix = "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE.";
        throw new S3Error(`${this.#name} needs credentials (${messageOf(error)}). ${fix}`, "refusal");
      });
    const sha256 = Hash.bind(null, "sha256");
    this.#signer = new SignatureV4({ service: "s3", region, credentials, sha256, uriEscapePath: false });
    this.#pool = new Pool(this.#url.origin, { headersTimeout: SILENCE_MS, bodyTimeout: SILENCE_MS });
  }

  /** @param read is retried with the request, and so takes a body that may break halfway. */
  send<Result>(
    request: S3Request,
    read: (response: Dispatcher.ResponseData) => Result | Promise<Result>,
  ): Promise<Result> {
    const tryOnce = async (): Promise<Result> => {
      try {
        return await read(await this.#respond(request));
      } catch (error) {
        if (error instanceof S3Error) throw error;
        const cause = messageOf(error) || String(codeOf(error));
        throw new S3Error(`${this.#name} does not answer (${cause}).`, "outage");
      }
    };
    return pRetry(tryOnce, {
      retries: Infinity,
      minTimeout: 100,
      maxTimeout: 2000,
      onFailedAttempt: ({ error }) =>
        (error as S3Error).kind === "mistake" ? undefined : request.signal?.throwIfAborted(),
      shouldRetry: ({ error }) => !this.#pool.destroyed && this.#waitsOut(error),
    });
  }

  /** The request must carry exactly the `headers` that are signed here. */
  async presign(request: S3Request): Promise<string> {
    const signable = this.#signable(request, "UNSIGNED-PAYLOAD");
    const { path, query } = await this.#signer.presign(signable, { expiresIn: PRESIGNED_SECONDS });
    return `${this.#url.origin}${path}${queryString(query as Record<string, string>)}`;
  }

  close(): Promise<void> {
    return this.#pool.destroy();
  }

  #waitsOut(error: Error): boolean {
    if (!(error instanceof S3Error && ["transient", ...this.#options.waitsOut].includes(error.kind))) {
      return false;
    }
    if (Date.now() - this.#warnedAt >= WARNING_INTERVAL_MS) {
      this.#warnedAt = Date.now();
      this.#options.logger.warn({ reason: error.message }, "waiting for S3");
    }
    return true;
  }

  #signable(
    { method, path, query = {}, headers }: S3Request,
    payloadHash: string,
  ): Parameters<SignatureV4["presign"]>[0] {
    const { protocol, hostname, host, pathname } = this.#url;
    const all = { host, "x-amz-content-sha256": payloadHash, ...headers };
    return { method, protocol, hostname, path: pathname.replace(/\/$/, "") + path, query, headers: all };
  }

  async #respond(request: S3Request): Promise<Dispatcher.ResponseData> {
    const { method, query = {}, body } = request;
    const payloadHash = (body ?? []).reduce((hash, chunk) => hash.update(chunk), createHash("sha256"));
    const { path, headers } = await this.#signer.sign(this.#signable(request, payloadHash.digest("hex")));
    const response = await this.#pool.request({
      method,
      path: path + queryString(query),
      headers: { ...headers, ...(body && { "content-length": String(sum(body, ({ length }) => length)) }) },
      // Chunk by chunk, so that a slow upload does not count as silence.
      body: body && Readable.from(body),
    });
    const { statusCode: status } = response;
    if (status < 300) return response;
    const xml = await response.body.text();
    const code = xmlField(xml, "Code");
    const kind = kindOf(status, code);
    const region = response.headers["x-amz-bucket-region"];
    const said = code ? `${code} (${xmlField(xml, "Message")?.replace(/\.$/, "")})` : `with status ${status}`;
    const fix = `Check --blobs, the key and its permissions, and AWS_REGION${region ? `, which must be ${String(region)}` : ""}.`;
    throw new S3Error(
      `${this.#name} answered ${said}.${kind === "transient" ? "" : ` ${fix}`}`,
      kind,
      code ?? String(status),
    );
  }
}

function queryString(query: Record<string, string>): string {
  const pairs = Object.entries(query).map(([name, value]) => `${name}=${encodeURIComponent(value)}`);
  return pairs.length > 0 ? `?${pairs.join("&")}` : "";
}
