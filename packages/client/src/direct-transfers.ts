import { Readable } from "node:stream";
import type { UploadLink } from "@evalfarm/protocol";
import { KIB, codeOf, messageOf } from "@evalfarm/util";
import type { Agent, Dispatcher } from "undici";

/** A transfer is given up after this long with no byte sent or received. */
const SILENCE_MS = 20_000;
/** How long blobs go through the coordinator after a transfer has failed. */
const FALLBACK_MS = 60_000;
const PIECE_BYTES = 256 * KIB;

function* piecesOf(bytes: Uint8Array): Generator<Uint8Array> {
  for (let at = 0; at < bytes.length; at += PIECE_BYTES) yield bytes.subarray(at, at + PIECE_BYTES);
}

/**
 * A worker's requests to S3, by presigned URLs, which never carry the farm's token. Each is tried once. After a failure
 * the worker goes through the coordinator, which either can reach S3 or waits for it.
 */
export class DirectTransfers {
  readonly #onFailure: (reason: string) => void;
  #agent: Promise<Agent> | undefined;
  #failedAt = -Infinity;

  constructor(onFailure: (reason: string) => void) {
    this.#onFailure = onFailure;
  }

  get isUsable(): boolean {
    return Date.now() - this.#failedAt >= FALLBACK_MS;
  }

  /** Null if it failed. */
  async download(url: string): Promise<Readable | null> {
    const body = await this.#request(url, { method: "GET" });
    body?.on("error", (error) => {
      // A reader that stops early aborts the body.
      if (error.name !== "AbortError") this.#fail(url, error);
    });
    return body;
  }

  /** False if it failed. */
  async upload({ url, headers }: UploadLink, content: Readable | Uint8Array): Promise<boolean> {
    // Piece by piece, so that a slow upload does not count as silence.
    const pieces = content instanceof Uint8Array ? Readable.from(piecesOf(content)) : content;
    const body = await this.#request(url, { method: "PUT", headers, body: pieces });
    await body?.dump();
    return body !== null;
  }

  async close(): Promise<void> {
    await (await this.#agent)?.destroy();
  }

  async #request(
    url: string,
    options: Pick<Dispatcher.RequestOptions, "method" | "headers" | "body">,
  ): Promise<Dispatcher.ResponseData["body"] | null> {
    const timeouts = { headersTimeout: SILENCE_MS, bodyTimeout: SILENCE_MS };
    const agent = await (this.#agent ??= import("./pool.ts").then(({ Agent }) => new Agent(timeouts)));
    const { origin, pathname, search } = new URL(url);
    try {
      const { statusCode, body } = await agent.request({ origin, path: pathname + search, ...options });
      if (statusCode === 200) return body;
      await body.dump();
      this.#fail(url, `status ${statusCode}`);
    } catch (error) {
      this.#fail(url, error);
    }
    return null;
  }

  /** Names only the origin, since the rest of a presigned URL is a secret. */
  #fail(url: string, error: unknown): void {
    if (this.isUsable) {
      this.#onFailure(`${new URL(url).origin}: ${messageOf(error) || String(codeOf(error))}`);
    }
    this.#failedAt = Date.now();
  }
}
