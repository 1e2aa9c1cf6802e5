import { createHash } from "node:crypto";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import {
  type Blobs,
  type Hash,
  TICKET_HEADER,
  type TicketedJob,
  uploadOfferSchema,
} from "@evalfarm/protocol";
import { LIMITS, resumable } from "@evalfarm/util";
import type { DirectTransfers } from "./direct-transfers.ts";
import { RedirectError, type Transport } from "./transport.ts";

type Content = () => Readable | Uint8Array;

async function* after(offset: number, content: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  for await (const chunk of content) {
    if (chunk.length > offset) yield chunk.subarray(offset);
    offset = Math.max(0, offset - chunk.length);
  }
}

/** A blob is read through a run that uses it, so knowing its hash grants nothing. Only a worker may write. */
export class RunBlobClient implements Blobs {
  readonly #http: Transport;
  readonly #path: string;
  readonly #job: TicketedJob | undefined;
  readonly #direct: DirectTransfers | undefined;

  /**
   * @param job without it, a worker's token is refused.
   * @param direct for a worker, whose large blobs bypass the coordinator if they are in S3.
   */
  constructor(transport: Transport, run: string, job?: TicketedJob, direct?: DirectTransfers) {
    this.#job = job;
    this.#http = transport;
    this.#path = `/runs/${encodeURIComponent(run)}/blobs`;
    this.#direct = direct;
  }

  /** The stream goes on if its connection breaks. */
  async download(hash: Hash): Promise<Readable> {
    const unread = [await this.#open(hash)];
    // Until the stream is read, nothing else listens.
    unread[0]?.on("error", () => undefined);
    const chunks = resumable(async (offset) => after(offset, unread.pop() ?? (await this.#open(hash))));
    return Readable.from(chunks, { objectMode: false }).once("close", () => unread.pop()?.destroy());
  }

  async read(hash: Hash): Promise<Buffer> {
    return buffer(await this.download(hash));
  }

  async write(content: Uint8Array | string): Promise<Hash> {
    const bytes = typeof content === "string" ? Buffer.from(content) : content;
    const hash = createHash("sha256").update(bytes).digest("hex");
    await this.upload(hash, () => bytes, bytes.length);
    return hash;
  }

  async upload(hash: Hash, content: Content, size = 0): Promise<void> {
    const [path, headers] = [`${this.#path}/${hash}`, this.#headers];
    if (size >= LIMITS.directBlobBytes && this.#direct?.isUsable) {
      const { link } = await this.#http.json("POST", `${path}/uploads`, uploadOfferSchema, {
        json: { size },
        headers,
      });
      if (link && (await this.#direct.upload(link, content()))) {
        return this.#http.send("PUT", `${path}/uploads/${link.id}`, { headers });
      }
    }
    return this.#http.send("PUT", path, { content, headers });
  }

  async #open(hash: Hash): Promise<Readable> {
    const [path, headers] = [`${this.#path}/${hash}`, this.#headers];
    if (this.#direct?.isUsable) {
      try {
        return await this.#http.stream("GET", `${path}?direct=1`, { headers });
      } catch (error) {
        if (!(error instanceof RedirectError)) throw error;
        const body = await this.#direct.download(error.location);
        if (body) return body;
      }
    }
    return this.#http.stream("GET", path, { headers });
  }

  get #headers(): Record<string, string> | undefined {
    return this.#job && { [TICKET_HEADER]: Buffer.from(JSON.stringify(this.#job)).toString("base64url") };
  }
}
