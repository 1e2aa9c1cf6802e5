import { createHash } from "node:crypto";
import type { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { type Blobs, type Hash, TICKET_HEADER, type TicketedJob } from "@evalfarm/protocol";
import type { Transport } from "./transport.ts";

/** A blob is read through a run that uses it, so knowing its hash grants nothing. Only a worker may write. */
export class RunBlobClient implements Blobs {
  readonly #http: Transport;
  readonly #path: string;
  readonly #job: TicketedJob | undefined;

  /** @param job without it, a worker's token is refused. */
  constructor(transport: Transport, run: string, job?: TicketedJob) {
    this.#job = job;
    this.#http = transport;
    this.#path = `/runs/${encodeURIComponent(run)}/blobs`;
  }

  download(hash: Hash): Promise<Readable> {
    return this.#http.stream("GET", `${this.#path}/${hash}`, { headers: this.#headers });
  }

  async read(hash: Hash): Promise<Buffer> {
    return buffer(await this.download(hash));
  }

  async write(content: Uint8Array | string): Promise<Hash> {
    const bytes = typeof content === "string" ? Buffer.from(content) : content;
    const hash = createHash("sha256").update(bytes).digest("hex");
    await this.upload(hash, () => bytes);
    return hash;
  }

  upload(hash: Hash, content: () => Readable | Uint8Array): Promise<void> {
    return this.#http.send("PUT", `${this.#path}/${hash}`, { content, headers: this.#headers });
  }

  get #headers(): Record<string, string> | undefined {
    return this.#job && { [TICKET_HEADER]: Buffer.from(JSON.stringify(this.#job)).toString("base64url") };
  }
}
